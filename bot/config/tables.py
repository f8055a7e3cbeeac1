"""Defines the whole config file, which is the runtime's tables and the hosts' tables."""

import re
from collections.abc import Mapping
from typing import ClassVar, Literal, get_args

from pydantic import Field, SecretStr, field_validator

from runtime import settings

Form = Literal["token", "web_url", "socket_url"]


class Platform(settings.Table):
    """A chat platform's table, with what the loader needs to know of it. `SecretStr` keys are masked."""

    account_shape: ClassVar[str]  # These two regular expressions match what follows "NAME:" in an id.
    channel_shape: ClassVar[str]
    no_wildcard: ClassVar[str] = ""  # This says why, or where, "NAME:*" is refused.
    variables: ClassVar[Mapping[str, str]] = {}  # These variables fill the keys that are left out.
    forms: ClassVar[Mapping[str, Form]] = {}  # This says how each key is cleaned and checked.


class SlackSettings(Platform):
    bot_token: SecretStr
    app_token: SecretStr | None = None  # This is for Socket Mode. Exactly one of these two is set.
    signing_secret: SecretStr | None = None  # This is for events over HTTP.
    api_url: str = "https://slack.com/api/"

    account_shape = r"[UW][A-Z0-9]+"
    channel_shape = r"[CDG][A-Z0-9]+"
    no_wildcard = "works only for members and approvers; name each account here"
    variables: ClassVar = {
        "bot_token": "SLACK_BOT_TOKEN",
        "app_token": "SLACK_APP_TOKEN",
        "signing_secret": "SLACK_SIGNING_SECRET",  # It comes last, so that Socket Mode wins.
    }
    forms: ClassVar = {"api_url": "web_url"}


class TelegramSettings(Platform):
    token: SecretStr
    api_url: str = "https://api.telegram.org"
    sends_per_second: int = Field(default=30, gt=0)  # This counts all chats together.
    webhook_url: str | None = None  # Set both of these, or neither to poll.
    webhook_secret: SecretStr | None = None

    account_shape = r"[1-9][0-9]*"
    channel_shape = r"-?[1-9][0-9]*"
    no_wildcard = 'would let in anyone on Telegram; list each id, such as "telegram:123456"'
    variables: ClassVar = {
        "token": "TELEGRAM_BOT_TOKEN",
        "webhook_secret": "TELEGRAM_WEBHOOK_SECRET",
        "webhook_url": "TELEGRAM_WEBHOOK_URL",
    }
    forms: ClassVar = {"api_url": "web_url", "webhook_url": "web_url"}


class WeComSettings(Platform):
    bot_id: str
    secret: SecretStr
    name: str = ""  # This is the robot's name, as people @mention it.
    api_url: str = "wss://openws.work.weixin.qq.com"

    account_shape = r"[\w@.=-]+"
    channel_shape = r"(?:group:)?[\w@.=-]+"
    no_wildcard = "cannot work, since WeCom does not say who is a full member; list each id"
    variables: ClassVar = {"secret": "WECOM_SECRET", "bot_id": "WECOM_BOT_ID"}
    forms: ClassVar = {"bot_id": "token", "api_url": "socket_url"}


class HttpSettings(settings.Table):
    listen: str = "127.0.0.1:8080"
    public_url: str | None = None
    tokens: dict[str, SecretStr] = Field(default={})  # Each key is a person's name.

    @field_validator("listen")
    @classmethod
    def _address(cls, text: str) -> str:
        found = re.fullmatch(r"(?:[A-Za-z0-9._-]+|\[[0-9A-Fa-f:.]+\]):([0-9]{1,5})", text.strip())
        if not found or int(found[1]) > 65535:
            raise ValueError('write a host and a port up to 65535, such as "127.0.0.1:8080" or "[::1]:8080"')
        return found[0]

    @property
    def host(self) -> str:
        return self.listen.rpartition(":")[0].strip("[]")

    @property
    def url(self) -> str:
        """The address at which browsers reach the bot, or "" if it cannot be known."""
        local = self.host in ("127.0.0.1", "::1", "localhost")
        return (self.public_url or (f"http://{self.listen}" if local else "")).rstrip("/")

    @property
    def port(self) -> int:
        return int(self.listen.rpartition(":")[2])


class BotSettings(settings.Settings):
    slack: SlackSettings | None = None
    telegram: TelegramSettings | None = None
    wecom: WeComSettings | None = None
    http: HttpSettings | None = None

    @property
    def hosts(self) -> list[str]:
        """The names of the hosts that `sayso run` serves."""
        return [name for name in PLATFORMS if getattr(self, name)] + (["web"] if self.http else [])


PLATFORMS: dict[str, type[Platform]] = {
    name: kind
    for name, field in BotSettings.model_fields.items()
    for kind in get_args(field.annotation)
    if isinstance(kind, type) and issubclass(kind, Platform)
}
PLATFORM_SECRETS = [
    (name, key)
    for name, table in PLATFORMS.items()
    for key, field in table.model_fields.items()
    if SecretStr in (field.annotation, *get_args(field.annotation))
]


def platform_keys(form: Form) -> list[str]:
    return [
        f"{name}.{key}"
        for name, table in PLATFORMS.items()
        for key, its in table.forms.items()
        if its == form
    ]
