import subprocess
import sys

import pytest
from pydantic_ai.usage import RequestUsage

from runtime.model import providers
from runtime.model.client import open_model
from runtime.model.client_pool import ModelPool
from runtime.protocol import StartupError
from runtime.settings import Endpoint, ModelSettings
from tests.fakes.model import FakeModel

LOCAL = {"name": "openai:qwen3", "base_url": "http://127.0.0.1:11434/v1"}
PRICED = LOCAL | {"price": {"input": 0, "output": 0}}


@pytest.mark.parametrize(
    ("config", "key", "fix"),
    [
        ({"name": "qwen3"}, "model.name", "openai:MODEL"),
        ({"name": "mistral:large"}, "model.name", "base_url"),
        ({"name": "azure:prod", "api_key": "k"}, "model.base_url", "/openai/v1"),
        ({"name": "bedrock:some-model"}, "model.region", "AWS_REGION"),
        ({"name": "openrouter:gpt", "api_key": "k"}, "model.name", "VENDOR/MODEL"),
        (LOCAL | {"name": "vertex:gemini"}, "model.api_key", "go only to Google"),
        (LOCAL | {"settings": {"temprature": 0}}, "model.settings.temprature", "Did you mean temperature"),
        ({"name": "openai:"}, "model.name", "openai:MODEL"),
        ({"name": "openai:gpt-4o"}, "model.api_key", "OPENAI_API_KEY"),
        (LOCAL | {"api_key": "sk-one\ntwo"}, "model.api_key", "Copy it again"),
        (LOCAL | {"base_url": "localhost:11434"}, "model.base_url", "http://"),
        (PRICED | {"fallbacks": [{"name": "anthropic:x"}]}, "model.fallbacks.0.api_key", "ANTHROPIC_API_KEY"),
        (LOCAL | {"name": "openai:gpt-4o"}, "model.price", "price = {"),
        (PRICED | {"fallbacks": [PRICED, LOCAL]}, "model.fallbacks.1.price", "price = {"),
    ],
)
def test_a_bad_setting_names_its_key_and_the_fix(monkeypatch, config, key, fix):
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-the-sdk")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "not-for-the-sdk")
    with pytest.raises(StartupError) as caught:
        open_model(ModelSettings.model_validate(config), {}, needs_price=True)
    assert caught.value.key == key
    assert fix in str(caught.value)


@pytest.mark.parametrize("name", ["anthropic:claude-sonnet-4-6", "openai:gpt-4o"])
def test_a_hosted_models_price_is_known(name):
    provider = providers.connect(Endpoint.model_validate({"name": name, "api_key": "k"}), {}, "model", True)
    assert 0 < provider.usd(RequestUsage(input_tokens=1000)) < provider.usd(RequestUsage(output_tokens=1000))


async def test_a_local_server_gets_no_key_from_the_environment(monkeypatch, connect):
    monkeypatch.setenv("OPENAI_API_KEY", "not-for-this-server")
    monkeypatch.setenv("OPENAI_ADMIN_KEY", "not-for-this-server")
    async with FakeModel("openai") as fake:
        fake.api_key = None
        await connect(fake.config()).ask()
    assert "not-for-this-server" not in str(fake.requests[0].headers)


async def test_a_key_pasted_with_a_line_end_works(fake, connect):
    asker = connect(fake.config(api_key=f" {fake.api_key}\n"))
    assert (await asker.ask()).text == "You said: hello"


@pytest.mark.parametrize(
    ("prefix", "module"), [("google", "google"), ("vertex", "google"), ("bedrock", "bedrock")]
)
def test_a_missing_extra_names_the_install_command(monkeypatch, prefix, module):
    monkeypatch.delitem(sys.modules, f"runtime.model.providers.{module}", raising=False)
    for sdk in ("boto3", "google.genai"):
        monkeypatch.setitem(sys.modules, sdk, None)
    with pytest.raises(StartupError, match=f"uvw run --extra {module} sayso"):
        open_model(ModelSettings(name=f"{prefix}:some-model"), {})


def test_only_the_configured_sdk_is_imported():
    script = f"""
import sys
from runtime.model.client import open_model
from runtime.settings import ModelSettings
sdks = lambda: print(sorted({{"openai", "anthropic", "boto3", "google.genai"}} & set(sys.modules)))
sdks()
open_model(ModelSettings(**{LOCAL}), {{}})
sdks()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("[]\n['openai']\n", "")


async def test_a_daily_limit_added_later_still_needs_the_price_of_an_open_model():
    pool, table = ModelPool({}), ModelSettings(**LOCAL)
    assert pool.client(table) is pool.client(table)
    with pytest.raises(StartupError, match="daily_usd"):
        pool.client(table, needs_price=True)
    await pool.close()


async def test_deepseek_on_a_local_server_is_not_given_the_hosted_window():
    async with FakeModel("deepseek") as fake:
        provider = providers.connect(Endpoint.model_validate(fake.config()), {}, "model", False)
        assert (await provider.own_window()).tokens <= 8192
        await provider.close()
