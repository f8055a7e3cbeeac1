"""The whole config file: the runtime's tables and the hosts'."""

import re

from pydantic import Field, SecretStr, field_validator

from runtime import settings


class SlackSettings(settings.Table):
    bot_token: SecretStr
    app_token: SecretStr | None = None  # Socket Mode; exactly one of these two is set
    signing_secret: SecretStr | None = None  # events over HTTP
    api_url: str = "https://slack.com/api/"


class TelegramSettings(settings.Table):
    token: SecretStr
    api_url: str = "https://api.telegram.org"
    sends_per_second: int = Field(default=30, gt=0)  # in all chats together
    webhook_url: str | None = None  # both or neither; with neither, it polls
    webhook_secret: SecretStr | None = None


class WeComSettings(settings.Table):
    bot_id: str
    secret: SecretStr
    name: str = ""  # the robot's, as people @mention it
    api_url: str = "wss://openws.work.weixin.qq.com"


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
        tables = {"slack": self.slack, "telegram": self.telegram, "wecom": self.wecom, "web": self.http}
        return [name for name, table in tables.items() if table]
