"""`sayso init` writes a first config file and its .env."""

import logging
import os
import shlex
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from bot.config import BotSettings
from bot.config.models import CLOUD_KEYS, clean_model_name
from bot.config.values import clean_web_url
from bot.setup import terminal_input, unattended
from bot.setup.answers import TITLES, Answers, ModelChoice
from bot.setup.config_files import ConfigFiles
from bot.setup.guided import Guide
from bot.setup.model_questions import full_path
from bot.setup.unattended import cleaned
from runtime.protocol import StartupError
from runtime.secrets import Secrets


def init(args: Namespace) -> int:
    files = ConfigFiles(args.config, os.environ)
    answers = Answers({name: _url(f"--{name}-api-url", getattr(args, f"{name}_api_url")) for name in TITLES})
    asks = not (args.unattended or args.admin) and bool(sys.stdin and sys.stdin.isatty())
    logging.basicConfig(level=logging.WARNING, handlers=[_Warnings(answers)], force=True)
    try:
        model = _model(args, files, asks)
        if files.existed and not args.force:
            if not asks:
                raise StartupError(f"{files.config} exists. To replace it, give --force.")
            if not terminal_input.confirm(
                f"{files.config} exists. Replace it, with all of its settings?", False
            ):
                print("Nothing was changed.")
                return 1
        if asks:
            print("This sets up a sayso bot. Nothing is written until the end, and Ctrl-C leaves.")
            guide = Guide(files, answers)
            guide.platforms()
            if model or not args.model:
                guide.model(model)
            files.trial_load(answers)
            guide.admins()
        else:
            unattended.fill(files, answers, args.admin or (), model, args.force)
    except (KeyboardInterrupt, EOFError) as stop:
        print("\nStopped. Nothing was written.", file=sys.stderr)
        return 1 if isinstance(stop, EOFError) else 130
    _report(files, answers, files.write(answers))
    return 0


def _url(flag: str, text: str | None) -> str | None:
    return None if text is None else cleaned(flag, text, clean_web_url)


def _model(args: Namespace, files: ConfigFiles, asks: bool) -> ModelChoice | None:
    url = _url("--base-url", args.base_url)
    written = args.model or ("" if asks else files.known.get("SAYSO_MODEL", ""))
    cloud = {key: value.strip() for key in CLOUD_KEYS if (value := getattr(args, key))}
    if written.strip().lower() in ("", "none"):
        if flag := "base-url" if url else next(iter(cloud), None):
            raise StartupError(f"--{flag} needs the model's name too. Give it with --model.")
        return None
    name = cleaned("--model" if args.model else "SAYSO_MODEL", written, clean_model_name)
    if "credentials" in cloud:
        cloud["credentials"] = full_path(cloud["credentials"])
    model = ModelChoice(name, url, cloud)
    for key in cloud:
        if model.prefix not in CLOUD_KEYS[key]:
            raise StartupError(f"--{key} is only for a {' or '.join(CLOUD_KEYS[key])} model.")
    if model.prefix == "azure" and not url:
        raise StartupError("An Azure model needs --base-url https://RESOURCE.openai.azure.com/openai/v1.")
    variable = model.key_variable(files.known)
    return replace(model, variable=variable if model.needs_key or variable in files.known else None)


def _report(files: ConfigFiles, answers: Answers, settings: BotSettings) -> None:
    print(f"\nWrote {files.config}\nWrote {files.env} (only you can read it; keep it out of git)")
    for name, value in answers.secrets.items():
        if files.environ.get(name, value) != value:
            print(f"This shell has another {name}, which would be used instead. First run: unset {name}")
    for table in (*TITLES, "model"):
        if getattr(settings, table) and not (
            answers.model if table == "model" else table in answers.platforms
        ):
            print(f"[{table}] is on as well, because its variables are set in this shell or in the .env.")
    usual = files.config == Path("config.toml").absolute() and "SAYSO_CONFIG" not in files.environ
    flag = "" if usual else f" --config {shlex.quote(str(files.config))}"
    print(f"\nStart it:        sayso {'run' if answers.platforms else 'chat'}{flag}")
    print("Then send it:    !sh uptime")
    print(f"If it is silent: sayso doctor{flag}")


class _Warnings(logging.Handler):
    """Shows what the hosts have to say, such as a missing scope or a rival process, once each."""

    def __init__(self, answers: Answers) -> None:
        super().__init__()
        self._answers = answers
        self._shown: set[object] = set()

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        # Pairing leaves other messages unacknowledged on purpose, which a host logs as a failure.
        left = record.exc_info or "LeftWaiting" in text or "Unsuccessful Bolt" in text
        if record.name.startswith("hosts.") and not left and record.msg not in self._shown:
            self._shown.add(record.msg)
            terminal_input.tell(Secrets(self._answers.secrets).mask(text))
