"""Answers the questions of `sayso init` from flags and variables alone. The first fault ends it."""

import asyncio
from collections.abc import Callable, Sequence

from bot.config.ids import account_id
from bot.config.sources import TOKEN_VARIABLES, split_admins
from bot.config.values import clean_token
from bot.setup import connection_checks
from bot.setup.answers import TITLES, TOKEN_KEYS, Answers, ModelChoice
from bot.setup.config_files import ConfigFiles
from bot.setup.terminal_input import tell
from runtime.protocol import StartupError

_PROBES = {
    "SLACK_BOT_TOKEN": connection_checks.slack_bot,
    "SLACK_APP_TOKEN": connection_checks.slack_app,
    "TELEGRAM_BOT_TOKEN": connection_checks.telegram_bot,
}


def cleaned(source: str, text: str, clean: Callable[[str], str]) -> str:
    try:
        return clean(text)
    except ValueError as error:
        raise StartupError(f"{source}: {error}.") from None


def fill(
    files: ConfigFiles, answers: Answers, admins: Sequence[str], model: ModelChoice | None, force: bool
) -> None:
    def take(variable: str, needed_by: str) -> None:
        if not (value := files.known.get(variable)):
            raise StartupError(f"{needed_by} needs {variable}. Set it in the environment or in {files.env}.")
        if files.saved.get(variable, value) != value and not force:
            raise StartupError(f"{files.env} has another {variable}. To replace it, give --force.")
        answers.secrets[variable] = cleaned(variable, value, clean_token)

    source = "--admin" if admins else "SAYSO_ADMINS"
    written = split_admins(",".join(admins) or files.known.get("SAYSO_ADMINS", ""))
    answers.admins = list(dict.fromkeys(cleaned(source, admin, account_id) for admin in written))
    for platform, keys in TOKEN_KEYS.items():
        variables = [TOKEN_VARIABLES[platform, key] for key in keys]
        if files.known.keys() & variables or any(
            admin.startswith(f"{platform}:") for admin in answers.admins
        ):
            answers.platforms.append(platform)
            for variable in variables:
                take(variable, TITLES[platform])
    if not (answers.platforms or model):
        raise StartupError(
            "There is nothing to set up. To be asked, run `sayso init` in a terminal. Unattended, set "
            "SLACK_BOT_TOKEN and SLACK_APP_TOKEN, or TELEGRAM_BOT_TOKEN, and give --admin."
        )
    if answers.platforms and not any(
        admin.partition(":")[0] in answers.platforms for admin in answers.admins
    ):
        raise StartupError("Nobody could talk to this bot. Give --admin slack:U0123ABC or telegram:123456.")
    if model and model.variable:
        take(model.variable, model.name)
    answers.model = model
    files.trial_load(answers)
    _probe(files, answers)


def _probe(files: ConfigFiles, answers: Answers) -> None:
    for variable in filter(answers.secrets.__contains__, _PROBES):
        try:
            tell(f"OK: {variable}: {asyncio.run(_PROBES[variable](answers))}")
        except StartupError as error:
            raise StartupError(f"{variable}: {error}") from None
    if model := answers.model:
        for line in asyncio.run(
            connection_checks.model(model, answers.secrets.get(model.variable or ""), files.known)
        ):
            tell(line)
