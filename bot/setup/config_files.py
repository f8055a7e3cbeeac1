"""Writes the config file and its .env, after checking in a temporary folder that they load."""

import os
import re
import secrets
import signal
import stat
import tempfile
from collections.abc import Mapping
from pathlib import Path

from bot.config import BotSettings, load_config
from bot.config.env_file import env_entries
from bot.config.models import KEY_VARIABLES
from bot.config.sources import USUAL_VARIABLES, read_env, saved_in_force
from bot.setup.answers import Answers
from runtime.protocol import StartupError


class ConfigFiles:
    def __init__(self, path: Path | None, environ: Mapping[str, str]) -> None:
        """Raises `StartupError` for what would otherwise fail only after the last question."""
        named = path or environ.get("SAYSO_CONFIG", "").strip() or "config.toml"
        given = Path(os.path.abspath(os.path.expanduser(named)))
        self.config, self.env = given, given.parent / ".env"
        self.environ = {name: value.strip() for name, value in environ.items() if value.strip()}
        for file in (self.config, self.env):
            if (os.path.exists(file) and not os.path.isfile(file)) or self.config == self.env:
                raise StartupError(f"{file} cannot be written as a file. Give --config FOLDER/config.toml.")
        folder = next(folder for folder in given.parents if os.path.exists(folder))
        if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
            raise StartupError(f"Cannot write in {folder}. Give --config a path in a folder of yours.")
        self.existed = os.path.lexists(self.config)
        saved = read_env(self.env) if self.env.exists() else {}
        self.saved = {name: value.strip() for name, value in saved.items() if value.strip()}
        # These are the variables as the bot will read them.
        self.known = self.environ | saved_in_force(self.saved, self.environ, given.parent)
        ours = {*USUAL_VARIABLES.values(), *KEY_VARIABLES} - {"DATABASE_URL"}
        self._load("", "", {name: value for name, value in self.known.items() if name not in ours})

    def trial_load(self, answers: Answers) -> BotSettings:
        """Load the answers as the bot would, with the variables that are set now."""
        environ = {name: value for name, value in self.environ.items() if name not in answers.secrets}
        return self._load(answers.config_text(), self._env_text(answers), environ)

    def write(self, answers: Answers) -> BotSettings:
        settings = self.trial_load(answers)
        if not self.existed and os.path.lexists(self.config):
            raise StartupError(f"{self.config} has appeared since set-up began, and is left as it is.")
        mode = stat.S_IMODE(self.config.stat().st_mode) if self.config.exists() else 0o644
        contents = {self.env: (self._env_text(answers), 0o600), self.config: (answers.config_text(), mode)}
        try:
            self.config.parent.mkdir(parents=True, exist_ok=True)
            _replace_together(contents)
        except OSError as error:
            raise StartupError(f"Cannot write in {self.config.parent}: {error.strerror}.") from None
        return settings

    def _env_text(self, answers: Answers) -> str:
        before = self.env.read_bytes().decode("utf-8-sig") if self.env.exists() else ""
        return with_values(before, answers.secrets)

    def _load(self, config: str, env: str, environ: Mapping[str, str]) -> BotSettings:
        with tempfile.TemporaryDirectory() as name:
            scratch = Path(name).resolve()
            (scratch / self.config.name).write_text(config, encoding="utf-8")
            (scratch / ".env").write_text(env, encoding="utf-8")
            try:
                return load_config(scratch / self.config.name, environ).settings
            except StartupError as error:
                raise StartupError(str(error).replace(str(scratch), str(self.config.parent))) from None


def with_values(text: str, values: Mapping[str, str]) -> str:
    """Set these variables in the text of a .env, each where it stood, and keep every other line."""
    end = "\r\n" if "\r\n" in text else "\n"
    kept, missing = "", dict(values)
    for entry in env_entries(text):
        written = entry.written
        if entry.name and entry.name in values and entry.value != values[entry.name]:
            lead = re.split(rf"{re.escape(entry.name)}'?\s*=", written)[0].removesuffix("'")
            written = f"{lead}{entry.name}={_quoted(values[entry.name])}{end}"
        missing.pop(entry.name or "", None)
        kept += written
    if missing and kept and not kept.endswith("\n"):
        kept += end
    return kept + "".join(f"{name}={_quoted(value)}{end}" for name, value in missing.items())


def _quoted(value: str) -> str:
    if re.fullmatch(r"[\w:.+/=-]+", value):
        return value
    return "'" + re.sub(r"['\\]", r"\\\g<0>", value) + "'"


def _replace_together(contents: Mapping[Path, tuple[str, int]]) -> None:
    """Write both files to disk before replacing either, and hold back signals until both are replaced."""
    staged: dict[Path, Path] = {}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
    try:
        for path, (text, mode) in contents.items():
            target = path.resolve()  # If the file is a link, the link is kept.
            staged[target] = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
            with open(os.open(staged[target], os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
                file.write(text.encode())
                file.flush()
                os.fsync(file.fileno())
        for target, new in staged.items():
            new.replace(target)
    finally:
        for new in staged.values():
            new.unlink(missing_ok=True)
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
