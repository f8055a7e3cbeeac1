"""Reads from a config file only what verdicts depend on, so that the file needs none of the bot's secrets."""

from pathlib import Path

from bot.config import Config
from bot.config.cross_checks import check_across_keys
from bot.config.ids import channel_ids, normalise_ids
from bot.config.presets import check_examples, preset_path, read_presets
from bot.config.raw_config import Key
from bot.config.sources import gather, read_toml
from bot.config.tables import BotSettings
from bot.config.validation import validate
from bot.config.values import collect_secrets
from runtime.protocol import StartupError
from runtime.settings import Settings

_TOOL_TABLES = ("actions", "mcp", "agents")
_UNUSED_KEYS = ("model", "workspace", "instructions", "skills", "env", "headers", "oauth")


def load_policy(file: Path, running: Config) -> Settings:
    """The running config's variables and preset files can be used too. Raises `StartupError`."""
    if not read_toml(file):
        raise StartupError(f"{file} is empty. Copy the bot's config there, and change its policy.")
    draft = gather(file, running.environ)
    collect_secrets(draft)
    normalise_ids(draft)
    ids = channel_ids(draft)
    draft.faults = [fault for fault in draft.faults if _affects_verdicts(fault[0])]
    # A table with an unknown name stays, so that a misspelt [policy] is reported.
    for name in BotSettings.model_fields.keys() - {"policy", "channels", *_TOOL_TABLES}:
        draft.data.pop(name, None)
    for _, table in draft.find("channels.*", *(f"{name}.*" for name in _TOOL_TABLES)):
        for key in _UNUSED_KEYS if isinstance(table, dict) else ():
            table.pop(key, None)
    names = [str(name) for _, name in draft.find("policy.presets.#", "channels.*.presets.#")]
    has_presets = any(preset_path(file.parent, name).is_file() for name in names if name.isprintable())
    read_presets(draft, file.parent if has_presets else running.home)
    if settings := validate(draft):
        check_examples(draft, settings)
        check_across_keys(draft, settings)
    if draft.faults or not settings:
        raise draft.failure()
    return settings.model_copy(
        update={"channels": {ids[name]: own for name, own in settings.channels.items()}}
    )


def _affects_verdicts(key: Key) -> bool:
    if key[0] in _TOOL_TABLES:
        return key[2:3] in (("channels",), ("read",), ("risk",))
    return key[0] == "policy" or (key[0] == "channels" and not set(key[2:3]) & set(_UNUSED_KEYS))
