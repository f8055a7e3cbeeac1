"""Loads the part of the config that a worker reads: the database, and the actions of one queue."""

from collections.abc import Mapping
from pathlib import Path

from bot.config import Config, config_of
from bot.config.actions import check_actions
from bot.config.sources import gather, locate
from bot.config.validation import validate
from bot.config.values import clean_values, collect_secrets
from runtime.protocol import StartupError


def load_worker_config(path: Path | None, environ: Mapping[str, str], queue: str) -> Config:
    """Raises only `StartupError`. Other tables and other actions are not even checked."""
    if not (file := locate(path, environ)):
        raise StartupError("A worker runs only the actions in its own config file. Name one with --config.")
    draft = gather(file, environ, queue)
    collect_secrets(draft)
    clean_values(draft, file.parent)
    if settings := validate(draft):
        check_actions(draft, settings, file.parent, on_worker=True)
    if draft.faults or not settings:
        raise draft.failure()
    return config_of(draft, settings, file.parent)
