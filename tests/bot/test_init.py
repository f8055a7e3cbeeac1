import asyncio
import contextlib
import io
import os
import pty
import re
import stat
import tomllib
from pathlib import Path

import pytest
from dotenv import dotenv_values
from hypothesis import given, settings
from hypothesis import strategies as st

from bot import cli, wiring
from bot.app import App
from bot.config import load_config
from bot.doctor.round_trip import CALL
from bot.setup import admin_pairing, connection_checks
from bot.setup.answers import Answers
from bot.setup.config_files import with_values
from tests.fakes.chat import until
from tests.fakes.model import PREFIXES, FakeModel, Reply
from tests.fakes.slack import FakeSlack
from tests.fakes.telegram import FakeTelegram
from tests.stage import ASKS, SAYSO, unpaced


@pytest.fixture
async def slack():
    async with FakeSlack() as fake:
        yield fake


@pytest.fixture
async def telegram():
    async with FakeTelegram() as fake:
        yield fake


@pytest.fixture(params=["slack", "telegram"])
async def chat(request):
    async with {"slack": FakeSlack, "telegram": FakeTelegram}[request.param]() as fake:
        yield fake


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "bot").mkdir()
    monkeypatch.chdir(tmp_path / "bot")
    return tmp_path / "bot"


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


class Terminal:
    def __init__(self, master):
        self.master, self.screen, self.read_to = master, "", 0

    def drain(self):
        with contextlib.suppress(OSError):
            self.screen += os.read(self.master, 65536).decode().replace("\r", "")

    async def shows(self, pattern):
        def found():
            self.drain()
            return re.compile(pattern).search(self.screen, self.read_to)

        match = await until(found, why=lambda: f"{pattern!r} in {self.screen}")
        self.read_to = match.end()
        return match

    async def answer(self, pattern, keys):
        await self.shows(pattern + r".*[:\]] $")
        os.write(self.master, f"{keys}\n".encode())

    async def code(self):
        return (await self.shows(r"\n    (\d{4} \d{4})\n"))[1]


@contextlib.asynccontextmanager
async def terminal(*flags):
    master, slave = pty.openpty()
    os.set_blocking(master, False)
    # A session leader that opens a terminal gets it as its own, so Ctrl-C is a real signal.
    command = ["sh", "-c", 'exec "$@" <>"$0" >&0 2>&0', os.ttyname(slave), *SAYSO, "init", *flags]
    screen = Terminal(master)
    screen.process = await asyncio.create_subprocess_exec(*command, start_new_session=True)
    try:
        yield screen
    finally:
        if screen.process.returncode is None:
            screen.process.kill()
        await screen.process.wait()
        os.close(master)
        os.close(slave)


async def test_a_newcomer_ends_with_a_bot_that_answers_them(home, slack, telegram):
    (home / ".env").write_text("# mine\nKUBECONFIG=/etc/kube")
    urls = ["--slack-api-url", slack.config()["api_url"], "--telegram-api-url", telegram.url]
    async with terminal(*urls) as screen:
        await screen.answer("Choose", "7")
        await screen.answer("from 1 to 4.\nChoose", "both")
        await screen.shows(r"https://api.slack.com/apps\?\S*manifest")
        await screen.answer("Bot token", slack.app_token)
        await screen.answer("starts with xoxb-.\nBot token", "xoxb-revoked")
        await screen.answer("invalid_auth.*\nBot token", f" {slack.bot_token} ")
        await screen.answer("App token", f'SLACK_APP_TOKEN="{slack.app_token}"')
        await screen.answer("BotFather.*\nBot token", "123:revoked")
        await screen.answer("rejected.*\nBot token", telegram.token)
        await screen.answer("Choose", "none")
        for chat in (slack, telegram):
            code = await screen.code()
            await chat.say(chat.direct("ben"), "ben", "anyone there?")
            said = await chat.say(chat.direct("dee"), "dee", code)
            await chat.wait(said.place, "Code accepted")
            await chat.say(chat.direct("ana"), "ana", "and now?")
            await screen.shows(f"the admin is Dee .{chat.account('dee')}")
            assert said.acked
        await screen.shows("sayso run\n")
        assert await screen.process.wait() == 0
        slack.violations.remove("auth.test: invalid_auth")
        telegram.violations.remove("getMe: Unauthorized")
        secrets = [*slack.secrets, *telegram.secrets]
        assert not [each for each in secrets if each in screen.screen + (home / "config.toml").read_text()]
        assert not re.search("Traceback|LeftWaiting|Bolt|failed", screen.screen)
        assert sorted(contents(home)) == [".env", "config.toml"]
        assert (home / ".env").read_text().startswith("# mine\nKUBECONFIG=/etc/kube\nSLACK_BOT_TOKEN=")
        assert stat.S_IMODE((home / ".env").stat().st_mode) == 0o600

        config, stop = load_config(None, os.environ), asyncio.Event()
        slack.enforce_rates = telegram.enforce_rates = False
        app = App(config, list(map(unpaced, wiring.platform_hosts(config.settings))), "run")
        serving = asyncio.create_task(app.serve(stop, 0))
        try:
            for chat in (slack, telegram):
                await chat.wait(chat.direct("ana"), "You do not have access")  # her message had waited
                await chat.say(chat.direct("dee"), "dee", "!sh uptime")
                await chat.wait(chat.direct("dee"), ASKS)
                assert not chat.violations
        finally:
            stop.set()
            await serving


async def test_ctrl_c_while_it_waits_for_the_code_changes_nothing(home, telegram):
    (home / "config.toml").write_text("# mine")
    async with terminal("--telegram-api-url", telegram.url, "--model", "none") as screen:
        await screen.answer("exists. Replace it", "y")
        await screen.answer("Choose", "2")
        await screen.answer("Bot token", telegram.token)
        await screen.code()
        os.write(screen.master, b"\x03")
        await screen.shows("Nothing was written")
        assert await screen.process.wait() == 130
    assert contents(home) == {"config.toml": "# mine"}


@pytest.mark.parametrize("typed", [b"\n", b"y\n4\n\x04"], ids=["declined", "end of input"])
async def test_backing_out_changes_nothing(home, sayso_init, monkeypatch, typed):
    (home / "config.toml").write_text("# mine")
    master, slave = pty.openpty()
    with open(master, "wb", buffering=0) as keyboard, open(slave) as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        keyboard.write(typed)
        status, said = await sayso_init()
    assert (status, contents(home)) == (1, {"config.toml": "# mine"})
    assert "Nothing was" in said


async def test_a_model_that_fails_is_asked_for_again(home, sayso_init, monkeypatch):
    master, slave = pty.openpty()
    async with FakeModel() as model:
        keys = iter(["", model.api_key])
        monkeypatch.setattr("getpass.getpass", lambda prompt: next(keys))
        with open(master, "wb", buffering=0) as keyboard, open(slave) as stdin:
            monkeypatch.setattr("sys.stdin", stdin)
            keyboard.write(f"4\nanother\nnowhere\n{model.url}\nfake-model\n\n\n\n".encode())
            status, said = await sayso_init(TELEGRAM_BOT_TOKEN="")
    assert status == 0
    assert re.search("write a whole URL.*refused the API key.*OK: openai:fake-model.*sayso chat", said, re.S)
    made = load_config(None, {}).settings.model
    assert (made.base_url, made.api_key.get_secret_value()) == (model.url, model.api_key)


@pytest.fixture
async def waiting(chat, monkeypatch):
    """A pairing that is ready to wait, and what it tells the terminal."""
    monkeypatch.setattr(admin_pairing, "LINGER", 0)
    table = chat.config()
    names = {"bot_token": "SLACK_BOT_TOKEN", "app_token": "SLACK_APP_TOKEN", "token": "TELEGRAM_BOT_TOKEN"}
    plan = Answers(
        {chat.name: table["api_url"]}, secrets={v: table[k] for k, v in names.items() if k in table}
    )
    async with connection_checks.connected(plan, chat.name) as host:
        told = []
        pair = admin_pairing.Pairing(host, told.append)
        yield pair, told


async def test_only_the_code_typed_in_a_direct_chat_counts_and_only_once(chat, waiting):
    pair, told = waiting
    eve = chat.direct("eve")
    await chat.say(eve, "eve", pair.code, forwarded=True)
    await chat.say(chat.group(), "eve", pair.code, mention=True)
    for _ in range(admin_pairing.TRIES_EACH):
        await chat.say(eve, "eve", "123 456")
    await chat.say(eve, "eve", pair.code)
    other = await chat.say(chat.direct("ben"), "ben", "is it up?")
    await chat.say(chat.direct("dee"), "dee", f"`{pair.code.replace(' ', '-')}`")
    late = await chat.say(chat.direct("ana"), "ana", pair.code)
    assert (await pair.wait()).account == chat.account("dee")
    assert [post.place for post in chat.posts] == [chat.direct("dee")]
    # Slack gives a forward as a quotation, so its code is not even seen.
    assert sum("direct chat" in line for line in told) == (1 if chat.name == "slack" else 2)
    assert "no tries left" in told[-1]
    assert not late.acked
    assert pair.dropped == 1 if chat.name == "telegram" else not other.acked


async def test_many_wrong_codes_void_the_right_one(chat, waiting, monkeypatch):
    monkeypatch.setattr(admin_pairing, "TRIES_IN_ALL", 2)
    pair, _ = waiting
    for user, text in (("eve", "123456"), ("ben", "654321"), ("ana", pair.code)):
        await chat.say(chat.direct(user), user, text)
    with pytest.raises(admin_pairing.NotPaired, match="Too many"):
        await pair.wait()


async def test_the_code_has_a_deadline(waiting, monkeypatch):
    monkeypatch.setattr(admin_pairing, "DEADLINE", 0.05)
    with pytest.raises(admin_pairing.NotPaired, match="did not arrive"):
        await waiting[0].wait()


@pytest.fixture
def sayso_init(home, telegram, monkeypatch, capsys):
    async def run(*flags, **variables):
        with monkeypatch.context() as patch:
            for name, value in ({"TELEGRAM_BOT_TOKEN": telegram.token} | variables).items():
                patch.setenv(name, value)
            patch.setattr("logging.basicConfig", lambda **_: None)
            patch.setattr("sys.argv", ["sayso", "init", "--telegram-api-url", telegram.url, *flags])
            return await asyncio.to_thread(cli.main), "".join(capsys.readouterr())

    return run


async def test_flags_and_variables_are_enough(home, sayso_init, telegram):
    async with FakeModel() as model:
        flags = ["--admin", "Telegram: 7", "--model", "openai:fake-model", "--base-url", model.url]
        status, said = await sayso_init(*flags, "--config", "new/bot.toml", OPENAI_API_KEY=model.api_key)
        assert (status, contents(home)) == (2, {})
        assert "MODEL_API_KEY" in said and model.api_key not in model.keys_seen
        status, said = await sayso_init(*flags, "--config", "new/bot.toml", MODEL_API_KEY=model.api_key)
    assert status == 0
    assert "Warning: openai:fake-model did not call a tool" in said
    assert f"sayso run --config {home}/new/bot.toml" in said
    made = load_config(Path("new/bot.toml"), {}).settings
    assert made.access.admins == ["telegram:7"]
    assert made.telegram.token.get_secret_value() == telegram.token
    assert made.model.api_key.get_secret_value() == model.api_key


ADMIN = ["--admin", "telegram:7"]


@pytest.mark.parametrize("prefix", PREFIXES)
async def test_each_provider_is_set_up_from_flags(home, sayso_init, prefix):
    async with FakeModel(prefix, model=PREFIXES[prefix]) as model:
        model.on(CALL, Reply(calls=[("ping", {"word": "hello"})]), Reply("It said pong."))
        flags = ["--model", model.config()["name"], "--base-url", model.url]
        if prefix == "vertex":
            flags += ["--credentials", os.path.relpath(model.account.file)]
        key = {"MODEL_API_KEY": model.api_key} if model.api_key else {}
        status, said = await sayso_init(
            *flags, "--config", "new/bot.toml", TELEGRAM_BOT_TOKEN="", **key, **model.env
        )
    assert (status, len(model.requests), model.violations) == (0, 3, []), said
    assert "Warning" not in said
    made = load_config(Path("new/bot.toml"), {}).settings.model
    assert (made.name, made.base_url) == (model.config()["name"], model.url)
    assert (made.api_key and made.api_key.get_secret_value()) == model.api_key
    assert made.credentials == (model.account.file if prefix == "vertex" else None)


AZURE = "https://acme.openai.azure.com/openai/v1"


@pytest.mark.parametrize(
    ("typed", "variable", "expected"),
    [
        ("\n\n", "ANTHROPIC_API_KEY", {"name": "anthropic:claude-sonnet-5-6"}),
        ("openai\n\n", "OPENAI_API_KEY", {"name": "openai:gpt-6.1-terra"}),
        ("google\n\n", "GOOGLE_API_KEY", {"name": "google:gemini-3.8-flash"}),
        (f"azure\n{AZURE}\nops\n", "AZURE_OPENAI_API_KEY", {"name": "azure:ops", "base_url": AZURE}),
        ("5\nx\neu-west-1\n", "AWS_BEARER_TOKEN_BEDROCK", {"name": "bedrock:x", "region": "eu-west-1"}),
        ("6\nx\nacme\n\n\n", None, {"name": "vertex:x", "project": "acme", "region": "global"}),
        ("openrouter\na/b\n", "OPENROUTER_API_KEY", {"name": "openrouter:a/b"}),
        ("deepseek\n\n", "DEEPSEEK_API_KEY", {"name": "deepseek:deepseek-v4-pro"}),
        ("ollama\n\n\n", None, {"name": "ollama:qwen3:8b"}),
    ],
)
async def test_each_provider_is_asked_only_what_it_needs(
    home, sayso_init, monkeypatch, typed, variable, expected
):
    async def no_request(*_):  # These are the providers' real addresses.
        return []

    monkeypatch.setattr(connection_checks, "model", no_request)
    monkeypatch.setattr("getpass.getpass", lambda prompt: "pasted-key")
    master, slave = pty.openpty()
    with open(master, "wb", buffering=0) as keyboard, open(slave) as stdin:
        monkeypatch.setattr("sys.stdin", stdin)
        keyboard.write(f"4\n{typed}\x04".encode())
        status, said = await sayso_init(TELEGRAM_BOT_TOKEN="")
    assert status == 0, said
    key = {"api_key": f"${{{variable}}}"} if variable else {}
    assert tomllib.loads((home / "config.toml").read_text())["model"] == expected | key
    assert dotenv_values(home / ".env") == ({variable: "pasted-key"} if variable else {})


@pytest.mark.parametrize(
    ("flags", "variables", "files", "cause"),
    [
        (ADMIN, {}, {"config.toml": "# mine"}, "give --force"),
        (ADMIN, {}, {".env": "TELEGRAM_BOT_TOKEN=1:older"}, "has another TELEGRAM_BOT_TOKEN"),
        (ADMIN, {}, {".env": "A='open"}, ".env: line 1"),
        ([*ADMIN, "--force"], {"TELEGRAM_BOT_TOKEN": "1:revoked"}, {"config.toml": "# mine"}, "rejected"),
        (ADMIN, {"DATABASE_URL": "mysql://db"}, {}, "DATABASE_URL"),
        (ADMIN, {"TELEGRAM_WEBHOOK_SECRET": "alone"}, {}, "bot/config.toml: telegram.webhook_url"),
        (["--unattended"], {}, {}, "Give --admin"),
        ([], {"TELEGRAM_BOT_TOKEN": ""}, {}, "in a terminal"),
        (["--admin", "7"], {}, {}, 'write "telegram:7"'),
        (["--admin", "slack:U01"], {}, {}, "Slack needs SLACK_BOT_TOKEN"),
        ([*ADMIN, "--model", "anthropic:x"], {}, {}, "needs ANTHROPIC_API_KEY"),
        ([*ADMIN, "--base-url", "http://127.0.0.1:1/v1"], {}, {}, "--model"),
        ([*ADMIN, "--model", "azure:ops"], {}, {}, "needs --base-url"),
        ([*ADMIN, "--model", "ollama:x", "--region", "eu"], {}, {}, "only for a bedrock or vertex model"),
        ([*ADMIN, "--config", "."], {}, {}, "cannot be written as a file"),
    ],
)
async def test_a_fault_is_named_and_nothing_is_written(home, sayso_init, flags, variables, files, cause):
    for name, text in files.items():
        (home / name).write_text(text)
    status, said = await sayso_init(*flags, **variables)
    assert (status, contents(home)) == (2, files)
    assert cause in said


async def test_force_replaces_the_config_and_only_our_lines_of_the_env(home, sayso_init, telegram):
    (home / "config.toml").write_text("not even TOML")
    (home / "real.env").write_bytes(b"\xef\xbb\xbfA=1\r\n\r\nexport TELEGRAM_BOT_TOKEN=1:older\r\n# end")
    (home / ".env").symlink_to("real.env")
    assert (await sayso_init(*ADMIN, "--force"))[0] == 0
    expected = f"A=1\r\n\r\nexport TELEGRAM_BOT_TOKEN={telegram.token}\r\n# end"
    assert (home / "real.env").read_bytes() == expected.encode()
    assert stat.S_IMODE((home / ".env").stat().st_mode) == 0o600
    assert load_config(None, {}).settings.access.admins == ["telegram:7"]


@settings(max_examples=40)
@given(
    st.lists(st.sampled_from(["A=1", "KEY=old", "export KEY = 'x' # y", "# KEY=no", "", 'B="a\nKEY=b"'])),
    st.from_regex(r"[!-~]+", fullmatch=True),
)
def test_a_saved_token_reads_back_and_the_rest_is_kept(lines, token):
    def read(text):
        return dotenv_values(stream=io.StringIO(text), interpolate=False)

    before = "\n".join(lines)
    after = with_values(before, {"KEY": token})
    assert read(after) == read(before) | {"KEY": token}
    assert after.count("# KEY=no") == before.count("# KEY=no")
