"""Holds the answers that `sayso init` has so far, and writes the config file's text from them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from bot.config.models import key_variables
from bot.config.sources import TOKEN_VARIABLES
from runtime.model.catalog import PROVIDERS, is_own_address, split_name

TITLES = {"slack": "Slack", "telegram": "Telegram"}
TOKEN_KEYS = {"slack": ("bot_token", "app_token"), "telegram": ("token",)}
OWN_KEY = "MODEL_API_KEY"  # It holds the key of a server that is not the provider's own.

_REST = """\
[policy]
mode = "ask"                      # ask | read-only | auto
# presets = ["unix", "git"]       # read-only commands that run unasked

[workspace]
path = "workspace"                # each channel works in its own folder under this
sandbox = "auto"                  # auto | required | off
"""


@dataclass(frozen=True)
class ModelChoice:
    name: str
    base_url: str | None = None
    cloud: Mapping[str, str] = field(default_factory=dict)  # This may hold region, project and credentials.
    variable: str | None = None  # It holds the key, if the model has one.

    @property
    def prefix(self) -> str:
        return split_name(self.name)[0]

    @property
    def needs_key(self) -> bool:
        """Bedrock and Vertex AI can use the cloud's own credentials, and many servers take no key."""
        usual = key_variables(self.name, self.base_url)
        return self.prefix == "azure" or (bool(usual) and self.prefix != "bedrock")

    def key_variable(self, known: Mapping[str, str]) -> str | None:
        """Return the variable for its key. A provider's usual variable is only for its own address."""
        if not is_own_address(self.prefix, self.base_url):
            return OWN_KEY
        usual = PROVIDERS[self.prefix].key_variables
        return next((name for name in usual if name in known), usual[0] if usual else None)

    def table(self) -> dict[str, str]:
        """Return the keys of [model], except `api_key`."""
        return {"name": self.name, **({"base_url": self.base_url} if self.base_url else {}), **self.cloud}


@dataclass
class Answers:
    api_urls: Mapping[str, str | None]  # None means the platform's own address.
    platforms: list[str] = field(default_factory=list)
    model: ModelChoice | None = None
    admins: list[str] = field(default_factory=list)
    secrets: dict[str, str] = field(default_factory=dict, repr=False)  # These are the variables for the .env.

    def table(self, platform: str) -> dict[str, str]:
        """Return a platform's table, with the real tokens as far as they are known."""
        variables = {key: TOKEN_VARIABLES[platform, key] for key in TOKEN_KEYS[platform]}
        tokens = {key: self.secrets[name] for key, name in variables.items() if name in self.secrets}
        return tokens | ({"api_url": url} if (url := self.api_urls[platform]) else {})

    def config_text(self) -> str:
        lines = [
            "# Written by `sayso init`. ${NAME} reads the environment, or else the .env beside this file.",
            "# Every key and its default: docs/config.md. After a change, run `sayso doctor`.",
        ]
        for platform in self.platforms:
            lines += ["", f"[{platform}]"]
            lines += [f'{key} = "${{{TOKEN_VARIABLES[platform, key]}}}"' for key in TOKEN_KEYS[platform]]
            if url := self.api_urls[platform]:
                lines.append(f"api_url = {_text(url)}")
        lines += [
            "",
            "# Nobody else gets in. An outsider who sends the bot a direct message is told their id.",
            "[access]",
            f"admins = [{', '.join(map(_text, self.admins))}]",
            'members = []                      # more ids; "slack:*" is every full member of your workspace',
            "",
            *self._model_lines(),
            "",
        ]
        return "\n".join([*lines, _REST])

    def _model_lines(self) -> list[str]:
        if not (model := self.model):
            return [
                "# Without a model, `!sh` and `!run` still work. See docs/models.md.",
                "# [model]",
                f'# name = "anthropic:{PROVIDERS["anthropic"].example}"  # it reads ANTHROPIC_API_KEY',
            ]
        lines = ["[model]", *(f"{key} = {_text(value)}" for key, value in model.table().items())]
        if model.variable:
            lines.append(f'api_key = "${{{model.variable}}}"')
        if model.prefix == "ollama" or not is_own_address(model.prefix, model.base_url):
            lines.append(
                "# context_tokens = 32000          # set it if the server does not report its window"
            )
        return lines


def _text(value: str) -> str:
    return json.dumps(value.replace("${", "$${"), ensure_ascii=False)
