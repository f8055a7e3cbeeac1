"""Reads the team's own preset files, and checks each one against its examples."""

import os
from pathlib import Path

from bot.config.raw_config import Draft, quoted
from bot.config.sources import read_toml
from runtime.policy import presets
from runtime.protocol import StartupError
from runtime.settings import Settings

_EMPTY_FIX = "add allow and refuse examples and a [[command]] table, as docs/rules.md shows"


def preset_path(home: Path, name: str) -> Path:
    return Path(os.path.normpath(home / os.path.expanduser(name)))


def read_presets(draft: Draft, home: Path) -> None:
    """Put each file's contents into the draft, so that they are validated and reloaded with the rest."""
    if draft.data.pop("preset_files", None) is not None:
        draft.fault(("preset_files",), "this is not a setting; name each file in a list of presets")
    for key, name in list(draft.find("policy.presets.#", "channels.*.presets.#")):
        if isinstance(name, str) and name.lower().endswith(".toml") and name.isprintable():
            try:
                file = preset_path(home, name)
                if not (preset := read_toml(file)):
                    raise StartupError(f"{file}: it is empty; {_EMPTY_FIX}")
                draft.data.setdefault("preset_files", {})[name] = preset
            except StartupError as error:
                draft.fault(key, str(error))


def check_examples(draft: Draft, settings: Settings) -> None:
    for name, preset in settings.preset_files.items():
        for key, index in presets.failed_examples(preset):
            what = "does not cover" if key == "allow" else "would allow"
            problem = f"the preset {what} {quoted(getattr(preset, key)[index])}"
            draft.fault(("preset_files", name, key, index), f"{problem}; correct its commands or the example")
