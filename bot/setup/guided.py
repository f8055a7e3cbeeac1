"""The questions of `sayso init`, in order."""

import asyncio
from collections.abc import Callable, Coroutine
from dataclasses import replace

from bot.config.values import clean_token
from bot.setup import asking, model_questions, probes
from bot.setup.asking import tell
from bot.setup.files import Files
from bot.setup.pairing import DEADLINE, NotPaired, Pairing
from bot.setup.plan import TITLES, ModelChoice, Plan
from runtime.protocol import StartupError

_PLATFORMS = {
    "Slack": ["slack"],
    "Telegram": ["telegram"],
    "Both": ["slack", "telegram"],
    "Neither: only this terminal": [],
}


class Guide:
    def __init__(self, files: Files, plan: Plan) -> None:
        self._files, self._plan = files, plan
        self._bots: dict[str, str] = {}  # each platform's name for the bot

    def platforms(self) -> None:
        chosen = asking.choose("Where will people talk to it?", list(_PLATFORMS))
        self._plan.platforms = list(_PLATFORMS.values())[chosen]
        if "slack" in self._plan.platforms:
            self._slack()
        if "telegram" in self._plan.platforms:
            print("\nTelegram: send /newbot to https://t.me/BotFather, and copy the token that it gives.")
            self._bots["telegram"] = self._token("Bot token", "TELEGRAM_BOT_TOKEN", probes.telegram_bot)

    def _slack(self) -> None:
        from hosts.slack.manifest import create_app_link

        print(f"\nSlack: open this link, pick your workspace and create the app.\n\n{create_app_link()}\n")
        print("Under OAuth & Permissions, install the app and copy the Bot User OAuth Token.")
        self._bots["slack"] = self._token("Bot token, xoxb-...", "SLACK_BOT_TOKEN", probes.slack_bot)
        print("Under Basic Information, generate an App-Level Token with the scope connections:write.")
        self._token("App token, xapp-...", "SLACK_APP_TOKEN", probes.slack_app)

    def _token(self, label: str, variable: str, probe: Callable[[Plan], Coroutine[None, None, str]]) -> str:
        while True:
            if self._secret(label, variable):
                try:
                    found = asyncio.run(probe(self._plan))
                except StartupError as error:
                    tell(str(error))
                else:
                    tell(f"OK: {found}")
                    return found

    def _secret(self, label: str, variable: str, *, optional: bool = False) -> str:
        """Puts it in the plan, unless it is optional and left out."""
        while True:
            if last := self._plan.secrets.get(variable, ""):
                on_enter = "tries the same again"
            elif last := self._files.known.get(variable, ""):
                on_enter = f"uses ${variable}" if variable in self._files.environ else "keeps the saved one"
            else:
                on_enter = "for none" if optional else ""
            if pasted := asking.secret(label, variable, on_enter) or last:
                try:
                    self._plan.secrets[variable] = clean_token(pasted)
                    return self._plan.secrets[variable]
                except ValueError as error:
                    tell(f"That will not do: {error}.")
            elif optional:
                return ""

    def model(self, given: ModelChoice | None) -> None:
        """`given` comes from the flags, and is tried first."""
        offers, chosen, tokens = model_questions.offers(), 0, dict(self._plan.secrets)
        while True:
            if not (choice := given):
                chosen = asking.choose("Which model will it think with?", list(offers), chosen)
                title = list(offers)[chosen]
                if not (offer := offers[title]):
                    self._plan.secrets = tokens
                    return
                offers[title] = choice = model_questions.complete(offer, self._files.known)
            given, variable = None, choice.key_variable(self._files.known)
            key = self._secret("API key", variable, optional=not choice.needs_key) if variable else ""
            tell("Trying a tool call and two short turns...")
            try:
                lines = asyncio.run(probes.model(choice, key, self._files.known))
            except StartupError as error:
                tell(str(error))
            else:
                for line in lines:
                    tell(line)
                self._plan.model = replace(choice, variable=variable if key else None)
                self._plan.secrets = tokens | ({variable: key} if variable and key else {})
                return

    def admins(self) -> None:
        for platform in self._plan.platforms:
            while True:
                try:
                    asyncio.run(self._pair(platform))
                    break
                except (NotPaired, StartupError) as error:
                    tell(str(error))
                    if not asking.confirm("Try again with a new code?", True):
                        raise StartupError(
                            "The bot needs an admin. If you know the id, give --admin."
                        ) from None

    async def _pair(self, platform: str) -> None:
        async with probes.connected(self._plan, platform) as host:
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
        self._plan.admins.append(sender.account)
