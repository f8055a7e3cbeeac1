"""The whole config file: the runtime's tables and the hosts'."""

import re
from collections.abc import Mapping
from typing import ClassVar, Literal, get_args

from pydantic import Field, SecretStr, field_validator

from runtime import settings

Form = Literal["token", "web_url", "socket_url"]


class Platform(settings.Table):
    """A chat platform's table, and all else that the config knows of it. A `SecretStr` key is masked."""

    account_shape: ClassVar[str]  # of what follows "NAME:" in an id, as a regular expression
    channel_shape: ClassVar[str]
    no_wildcard: ClassVar[str] = ""  # why "NAME:*" is refused, or where
    variables: ClassVar[Mapping[str, str]] = {}  # by key: the variable that fills it if it is left out
    forms: ClassVar[Mapping[str, Form]] = {}  # by key: what it is cleaned and checked as


class SlackSettings(Platform):
    bot_token: SecretStr
    app_token: SecretStr | None = None  # Socket Mode; exactly one of these two is set
    signing_secret: SecretStr | None = None  # events over HTTP
    api_url: str = "https://slack.com/api/"

    account_shape = r"[UW][A-Z0-9]+"
    channel_shape = r"[CDG][A-Z0-9]+"
    no_wildcard = "works only for members and approvers; name each account here"
    variables: ClassVar = {
        "bot_token": "SLACK_BOT_TOKEN",
        "app_token": "SLACK_APP_TOKEN",
        "signing_secret": "SLACK_SIGNING_SECRET",  # after the app token, so that Socket Mode wins
    }
    forms: ClassVar = {"api_url": "web_url"}


class TelegramSettings(Platform):
    token: SecretStr
    api_url: str = "https://api.telegram.org"
    sends_per_second: int = Field(default=30, gt=0)  # in all chats together
    webhook_url: str | None = None  # both or neither; with neither, it polls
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
    name: str = ""  # the robot's, as people @mention it
    api_url: str = "wss://openws.work.weixin.qq.com"

    account_shape = r"[\w@.=-]+"
    channel_shape = r"(?:group:)?[\w@.=-]+"
    no_wildcard = "cannot work, since WeCom does not say who is a full member; list each id"
    variables: ClassVar = {"secret": "WECOM_SECRET", "bot_id": "WECOM_BOT_ID"}
    forms: ClassVar = {"bot_id": "token", "api_url": "socket_url"}


class HttpSettings(settings.Table):
    listen: str = "127.0.0.1:8080"
    public_url: str | None = None
    tokens: dict[str, SecretStr] = Field(default={})  # by person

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
        """Where browsers reach us; empty if that cannot be known."""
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
        """The names of those that `sayso run` serves."""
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
