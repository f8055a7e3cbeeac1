"""What a start must not spend time or memory on."""

import re
import signal

import pytest

from runtime.service import reloads
from tests.fakes.model import Reply

pytestmark = pytest.mark.only_on("sqlite")

# A Telegram bot with one model and an up-to-date SQLite file needs none of these.
HEAVY = {
    *("anthropic", "boto3", "google.genai"),
    *("aiohttp", "slack_sdk", "acp", "mcp", "jsonschema", "pypdf", "yaml"),
    *("alembic", "psycopg", "procrastinate", "sqlalchemy.dialects.postgresql.base"),
    *("opentelemetry.sdk", "prometheus_client", "bot.api", "bot.doctor", "bot.setup", "runtime.evals"),
    *("rich", "click", "pygments", "prompt_toolkit"),
}


async def test_a_small_bot_answers_without_importing_what_it_does_not_use(telegram, monkeypatch):
    s = telegram
    await s.start()  # This brings the database up to date.
    await s.stop()
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    s.model.on("hello", Reply("Hello, **Ana**."))
    await s.spawn()
    await s.ask("hello")
    await s.sees("Hello, Ana.", timeout=90)
    assert await s.kill(signal.SIGTERM) == 0
    imported = set(re.findall(r"(?m)^import time:.*\| +([\w.]+)$", s.log))
    assert {"telegram", "openai"} <= imported
    assert sorted(HEAVY & imported) == []


async def test_a_long_config_takes_few_attempts_to_record_at_a_start_and_at_a_reload(telegram, monkeypatch):
    s, attempts, rules_of = telegram, [], reloads.rules_of
    monkeypatch.setattr(reloads, "rules_of", lambda *given: attempts.append(1) or rules_of(*given))
    s.config["access"]["members"] += [f"telegram:{number}" for number in range(10_000, 12_000)]
    s.config["redact"] = {"patterns": ["acme_[0-9a-f]{32}"]}
    await s.start()
    assert len(attempts) <= 3  # The transaction starts again for each long text that it masks.
    s.config["access"]["members"].pop()
    s.write_config()
    await s.app.reload()
    assert len(attempts) <= 6 and len(s.audit("policy.loaded")) == 2
