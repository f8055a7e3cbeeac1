"""Checks that the skills load, and that the model is told of them."""

from bot.config import Config
from runtime.app_context import AppContext
from runtime.protocol import Finding
from runtime.util.text import counted

_MOST_WARNINGS = 100


def findings(config: Config, app_context: AppContext) -> list[Finding]:
    settings, library = config.settings, app_context.skills
    lists = {"skills.paths": ""} if settings.skills.paths else {}
    lists |= {f'channels."{name}".skills': name for name, own in settings.channels.items() if own.skills}
    found = []
    for key, channel in lists.items():
        catalog = library.of(channel)
        if catalog.skills:
            found.append(Finding("ok", f"{key} has {counted(len(catalog.skills), 'skill')}."))
        if unlisted := len(catalog.skills) - catalog.listed:
            text = (
                f"{key}: the index has no room for {unlisted:,} of them, so the model must search for those."
            )
            found.append(
                Finding("warning", text, "Raise skills.index_chars, or give each channel fewer skills.")
            )
    warnings = list(dict.fromkeys(each for channel in lists.values() for each in library.warnings(channel)))
    fix = "Correct it, or move it out of the skills' paths."
    found += [Finding("warning", warning, fix) for warning in warnings[:_MOST_WARNINGS]]
    if more := warnings[_MOST_WARNINGS:]:
        found.append(
            Finding("warning", f"The skills have {len(more):,} more warnings.", "Correct these first.")
        )
    return found
