"""Reads the config file and the environment into settings, or says what to fix and where."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

from bot.config.actions import check_actions
from bot.config.agents import check_agents
from bot.config.cross_checks import check_across_keys
from bot.config.groups import check_groups, clean_sources
from bot.config.ids import channel_ids, normalise_ids
from bot.config.models import all_endpoints, credential_files
from bot.config.presets import check_examples, preset_path, read_presets
from bot.config.raw_config import Draft, Origins
from bot.config.servers import check_servers
from bot.config.sources import gather, locate, read_toml
from bot.config.tables import BotSettings, HttpSettings, SlackSettings, TelegramSettings
from bot.config.transports import check_transports
from bot.config.validation import validate
from bot.config.values import clean_values, collect_secrets
from bot.config.web import check_web
from runtime.protocol import StartupError
from runtime.secrets import Secrets
from runtime.store.location import Location, location_of

__all__ = ["BotSettings", "Config", "HttpSettings", "SlackSettings", "TelegramSettings", "load_config"]


@dataclass(frozen=True)
class Config:
    settings: BotSettings = field(repr=False)  # A URL in these may hold a password.
    file: Path | None
    home: Path  # Relative paths start at this folder, which may not exist yet.
    environ: Mapping[str, str] = field(repr=False)  # This includes the .env's variables.
    secrets: Secrets
    database: Location
    # No tool may read or create these files, so the .env is listed even if it does not exist.
    private: tuple[Path, ...]
    origins: Origins

    @property
    def history(self) -> Path:
        """The file that keeps what was typed in `sayso chat`."""
        base = self.database if isinstance(self.database, Path) else self.home / "sayso"
        return base.with_name(f"{base.name}-history")

    def refuse_if_empty(self) -> None:
        """Raise if there is nothing to serve because the file is empty. Variables alone can be enough."""
        if self.file and not self.settings.hosts and not read_toml(self.file):
            raise StartupError(
                f"{self.file} is empty, and no variable names a platform. Run `sayso init` to fill it in, "
                "or copy config.example.toml over it."
            )

    def explain(self, error: StartupError) -> str:
        """Describe a fault that was found after loading, and name the place where its key is set."""
        return self.secrets.mask(f"{self.origins.describe(error.key)}: {error}" if error.key else str(error))


def load_config(path: Path | None, environ: Mapping[str, str]) -> Config:
    """Raises only `StartupError`, with one line for each fault: the file, the key and the fix."""
    file = locate(path, environ)
    home = file.parent if file else platformdirs.user_data_path("sayso").absolute()
    draft = gather(file, environ)
    collect_secrets(draft)
    clean_values(draft, home)
    check_transports(draft)
    check_web(draft)
    clean_sources(draft)
    normalise_ids(draft)
    ids = channel_ids(draft)
    read_presets(draft, home)
    settings = validate(draft)
    if settings:
        check_examples(draft, settings)
        check_across_keys(draft, settings)
        check_actions(draft, settings, home)
        check_groups(draft, settings, home)
        check_servers(draft, settings)
        check_agents(draft, settings)
    if draft.faults or not settings:
        raise draft.failure()
    # The channels are renamed last, so that faults name each table as it is written.
    channels = {ids[name]: channel for name, channel in settings.channels.items()}
    return config_of(draft, settings.model_copy(update={"channels": channels}), home)


def config_of(draft: Draft, settings: BotSettings, home: Path) -> Config:
    file = draft.origins.file
    private = [file, file.with_name(".env")] if file else []
    private += [preset_path(home, name) for name in settings.preset_files]
    for _, endpoint in all_endpoints(settings):
        private += credential_files(endpoint, draft.environ)
    secrets = Secrets(draft.secrets)
    secrets.configure(settings.redact.patterns, settings.redact.allow)
    return Config(
        settings=settings,
        file=file,
        home=home,
        environ=draft.environ,
        secrets=secrets,
        database=location_of(settings.storage.url),
        private=tuple(dict.fromkeys([*private, *(Path(os.path.realpath(path)) for path in private)])),
        origins=draft.origins,
    )
