"""The real opencode on the fake model. It is started only where there is no network but loopback."""

import json
import socket
from pathlib import Path
from urllib.parse import urlsplit

_QUIET = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")


def set_up(s, program, model):
    """Adds the agent `opencode`. `model` is a fake of its own, since the bot's key is not for it."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise RuntimeError(
            "opencode is started only in a loopback-only network namespace; see docs/architecture.md"
        )
    model.api_key = "sk-marker-for-opencode-alone"
    options = {"baseURL": model.url, "apiKey": "{env:FAKE_KEY}"}
    provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"fake-model": {}}}
    config = {"model": "fake/fake-model", "provider": {"fake": provider}, "permission": {"*": "ask"}}
    env = {f"OPENCODE_DISABLE_{name}": "1" for name in _QUIET}
    env |= {"OPENCODE_CONFIG_CONTENT": json.dumps(config), "FAKE_KEY": model.api_key}
    program = Path(program).resolve()
    s.config["agents"] = {"opencode": {"command": [str(program), "acp"], "env": env}}
    s.config["workspace"] = {"sandbox": "required", "read": [str(program.parent)]}
    s.config["workspace"]["network"] = [urlsplit(model.url).netloc]
    s.config["policy"]["rules"] = [{"effect": "allow", "tool": "opencode"}]
