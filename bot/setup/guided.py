"""Asks the questions of `sayso init`, in order."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import replace

from bot.config.values import clean_token
from bot.setup import connection_checks, model_questions, terminal_input
from bot.setup.admin_pairing import DEADLINE, NotPaired, Pairing
from bot.setup.answers import TITLES, Answers, ModelChoice
from bot.setup.config_files import ConfigFiles
from bot.setup.terminal_input import tell
from runtime.protocol import StartupError

_PLATFORMS = {
    "Slack": ["slack"],
    "Telegram": ["telegram"],
    "Both": ["slack", "telegram"],
    "Neither: only this terminal": [],
}


class Guide:
    def __init__(self, files: ConfigFiles, answers: Answers) -> None:
        self._files, self._answers = files, answers
        self._bots: dict[str, str] = {}  # This is the bot's name on each platform.

    def platforms(self) -> None:
        chosen = terminal_input.choose("Where will people talk to it?", list(_PLATFORMS))
        self._answers.platforms = list(_PLATFORMS.values())[chosen]
        if "slack" in self._answers.platforms:
            self._slack()
        if "telegram" in self._answers.platforms:
            print("\nTelegram: send /newbot to https://t.me/BotFather, and copy the token that it gives.")
            self._bots["telegram"] = self._token(
                "Bot token", "TELEGRAM_BOT_TOKEN", connection_checks.telegram_bot
            )

    def _slack(self) -> None:
        from hosts.slack.manifest import create_app_link

        print(f"\nSlack: open this link, pick your workspace and create the app.\n\n{create_app_link()}\n")
        print("Under OAuth & Permissions, install the app and copy the Bot User OAuth Token.")
        self._bots["slack"] = self._token(
            "Bot token, xoxb-...", "SLACK_BOT_TOKEN", connection_checks.slack_bot
        )
        print("Under Basic Information, generate an App-Level Token with the scope connections:write.")
        self._token("App token, xapp-...", "SLACK_APP_TOKEN", connection_checks.slack_app)

    def _token(
        self, label: str, variable: str, probe: Callable[[Answers], Coroutine[None, None, str]]
    ) -> str:
        while True:
            if self._secret(label, variable):
                try:
                    found = asyncio.run(probe(self._answers))
                except StartupError as error:
                    tell(str(error))
                else:
                    tell(f"OK: {found}")
                    return found

    def _secret(self, label: str, variable: str, *, optional: bool = False) -> str:
        """Ask for a secret and add it to the answers, unless it is optional and left out."""
        while True:
            if last := self._answers.secrets.get(variable, ""):
                on_enter = "tries the same again"
            elif last := self._files.known.get(variable, ""):
                on_enter = f"uses ${variable}" if variable in self._files.environ else "keeps the saved one"
            else:
                on_enter = "for none" if optional else ""
            if pasted := terminal_input.secret(label, variable, on_enter) or last:
                try:
                    self._answers.secrets[variable] = clean_token(pasted)
                    return self._answers.secrets[variable]
                except ValueError as error:
                    tell(f"That will not do: {error}.")
            elif optional:
                return ""

    def model(self, given: ModelChoice | None) -> None:
        """`given` comes from the flags, and is tried first."""
        offers, chosen, tokens = model_questions.offers(), 0, dict(self._answers.secrets)
        while True:
            if not (choice := given):
                chosen = terminal_input.choose("Which model will it think with?", list(offers), chosen)
                title = list(offers)[chosen]
                if not (offer := offers[title]):
                    self._answers.secrets = tokens
                    return
                offers[title] = choice = model_questions.complete(offer, self._files.known)
            given, variable = None, choice.key_variable(self._files.known)
            key = self._secret("API key", variable, optional=not choice.needs_key) if variable else ""
            tell("Trying a tool call and two short turns...")
            try:
                lines = asyncio.run(connection_checks.model(choice, key, self._files.known))
            except StartupError as error:
                tell(str(error))
            else:
                for line in lines:
                    tell(line)
                self._answers.model = replace(choice, variable=variable if key else None)
                self._answers.secrets = tokens | ({variable: key} if variable and key else {})
                return

    def admins(self) -> None:
        for platform in self._answers.platforms:
            while True:
                try:
                    asyncio.run(self._pair(platform))
                    break
                except (NotPaired, StartupError) as error:
                    tell(str(error))
                    if not terminal_input.confirm("Try again with a new code?", True):
                        raise StartupError(
                            "The bot needs an admin. If you know the id, give --admin."
                        ) from None

    async def _pair(self, platform: str) -> None:
        async with connection_checks.connected(self._answers, platform) as host:
            pairing, bot = Pairing(host, tell), self._bots[platform]
            print(f"\nTo become its admin, send this code in a {TITLES[platform]} direct message to {bot}:")
            print(f"\n    {pairing.code}\n")
            tell(f"Waiting for up to {DEADLINE / 60:g} min...")
            try:
                sender = await pairing.wait()
            finally:
                if pairing.dropped:
                    tell(f"{pairing.dropped} earlier message(s) to the bot will get no answer.")
        tell(f"OK: the admin is {sender.name} ({sender.account})")
        self._answers.admins.append(sender.account)
