import json

import pytest

from bot import wiring
from bot.config.models import AWS_SECRETS, KEY_VARIABLES, all_endpoints
from runtime.model.catalog import PROVIDERS
from runtime.protocol import StartupError

KEYS = {name: f"made-up-{name.lower()}" for name in (*KEY_VARIABLES, *AWS_SECRETS)}
CHANNEL = 'channels."slack:C1".model'
ELSEWHERE = "http://127.0.0.1:1/v1"


def everywhere(keys):
    """The same endpoint as the main model and as a fallback, in [model] and in a channel."""
    body = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    return "".join(f"[{table}]\n{body}[[{table}.fallbacks]]\n{body}" for table in ("model", CHANNEL))


def keys_given(config):
    return [e.api_key and e.api_key.get_secret_value() for _, e in all_endpoints(config.settings)]


@pytest.mark.parametrize("prefix", PROVIDERS)
def test_a_usual_key_goes_only_to_the_providers_own_address(load, prefix):
    facts, name = PROVIDERS[prefix], f" {prefix.title()}: a/b:c"
    usual = KEYS[facts.key_variables[0]] if facts.key_variables else None
    url = "https://acme.openai.azure.com/openai/v1" if prefix == "azure" else facts.default_url
    config = load(everywhere({"name": name} | ({"base_url": url} if url else {})), **KEYS)
    assert {endpoint.name for _, endpoint in all_endpoints(config.settings)} == {f"{prefix}:a/b:c"}
    assert keys_given(config) == [usual] * 4
    lookalikes = [url.replace("https:", "http:"), url.replace(".com", ".com.example.org")]
    for other in {ELSEWHERE, *lookalikes} - {url}:
        assert keys_given(load(everywhere({"name": name, "base_url": other}), **KEYS)) == [None] * 4
    own = {"name": name, "base_url": ELSEWHERE, "api_key": "its-own-key"}
    assert keys_given(load(everywhere(own), **KEYS)) == ["its-own-key"] * 4


def test_google_takes_either_of_its_variables(load):
    assert keys_given(load('model.name = "google:x"', GEMINI_API_KEY="second")) == ["second"]


def test_every_credential_is_masked_and_kept_from_commands(load):
    text = f"""
        [{CHANNEL}]
        name = "openai:x"
        api_key = "the-channels-key"
        [{CHANNEL}.settings.extra_headers]
        Helicone-Auth = "Bearer written-token"
        X-Gate = "${{GATE}}"
        X-Team = "reliability"
        [[{CHANNEL}.fallbacks]]
        name = "bedrock:x"
        [[{CHANNEL}.fallbacks]]
        name = "google:x"
    """
    environ = KEYS | {"GATE": "from-a-variable"}
    secrets = load(text, **environ).secrets
    assert {secrets.mask(v) for v in (*environ.values(), "written-token", "the-channels-key")} == {"[secret]"}
    assert secrets.mask("reliability") == "reliability"
    for name in environ:
        with pytest.raises(StartupError, match="no command may see"):
            load(f'workspace.env = ["{name}"]\n{text}', **environ)


def test_commands_can_be_given_cloud_keys_that_no_model_uses(load):
    names = [*AWS_SECRETS, "GOOGLE_API_KEY"]
    assert load(f"workspace.env = {json.dumps(names)}", **KEYS).settings.workspace.env


def test_an_agent_cannot_be_given_the_aws_secret_that_the_model_signs_with(load):
    agent = '[agents.coder]\ncommand = ["/bin/true"]\nenv.SECRET = "${AWS_SECRET_ACCESS_KEY}"'
    assert load(agent, **KEYS).settings.agents
    with pytest.raises(StartupError, match="no agent may see"):
        load(f'model.name = "bedrock:x"\n{agent}', **KEYS)


def test_key_files_start_at_the_config_and_are_hidden_from_tools(load, tmp_path):
    (tmp_path / ".env").write_text("GOOGLE_APPLICATION_CREDENTIALS=usual.json")
    text = f'model.name = "vertex:x"\n{CHANNEL} = {{ name = "vertex:x", credentials = "keys/own.json" }}'
    config = load(f'workspace.sandbox = "off"\n{text}')
    assert config.settings.model_for("slack:C1").credentials == tmp_path / "keys/own.json"
    hidden = wiring.app_context_of(config, ["slack"]).workspaces.of("slack:C2").hidden
    assert {tmp_path / "usual.json", tmp_path / "keys/own.json"} <= set(hidden)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ('name = "mistral:large"', r"\.name: .* one of anthropic, openai, google, azure, bedrock"),
        ('name = "ollama"', 'such as "ollama:qwen3:8b"'),
        ('name = "azure:ops"', r"\.base_url: an Azure model needs it"),
        ('name = "openai:x", base_url = 5', r"\.base_url: write text"),
        ('name = "openai:x", region = "eu"', r"\.region: only a bedrock or vertex model"),
        ('name = "openai:x", settings.extra_headers = "a"', "write a table of texts"),
        ('name = "openai:x", settings.extra_headers.a = "b\\nc"', "one line"),
        ('name = "openai:x", price = { input = 1, output = 2, cache_raed = 1 }', 'did you mean "cache_read"'),
        ('name = "openai:x", fallbacks = [{ name = "openai:y", instructions = "" }]', r'C1"\.model\]; move'),
    ],
)
def test_a_fault_in_a_channels_model_names_the_fix(load, keys, words):
    with pytest.raises(StartupError, match=words):
        load(f"{CHANNEL} = {{ {keys} }}")
