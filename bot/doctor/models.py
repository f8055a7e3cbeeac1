"""Checks every configured model: a whole round trip, and then its window."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from bot.config import Config
from bot.doctor import context_window
from bot.doctor.channel_isolation import offers
from runtime.app_context import AppContext
from runtime.model import many_tools, tokens
from runtime.model.contract import ToolSpec
from runtime.protocol import Finding
from runtime.service import subcommands
from runtime.settings import Endpoint, ModelSettings, Settings

MOST_REQUESTS = 6  # A round trip takes three, unless the model repeats its call or needs the other API.


@dataclass(frozen=True)
class Configured:
    key: str  # This is its place in the config.
    label: str  # The report calls it this.
    endpoint: Endpoint
    table: ModelSettings  # It is this table's main model or one of its fallbacks.


@dataclass(frozen=True)
class Opening:
    """What each request in one channel begins with."""

    table: ModelSettings | None
    instructions: str
    tools: Sequence[ToolSpec]


def configured(settings: Settings) -> list[Configured]:
    """A table that several channels repeat is listed once, since each check is billed."""
    found: list[Configured] = []
    for table_key, table in settings.model_tables().items():
        if any(known.table == table for known in found):
            continue
        channels = [name for name, channel in settings.channels.items() if channel.model == table]
        where = "" if table_key == "model" else f" (in {', '.join(channels)})"
        for key, endpoint in table.endpoints(table_key).items():
            label = f"{'' if endpoint is table else 'Fallback '}{endpoint.name}{where}"
            found.append(Configured(key, label, endpoint, table))
    return found


def absent() -> list[Finding]:
    text = "No model is set up, so only commands such as !sh and !run work."
    return [Finding("warning", text, "Run `sayso init`, or add [model] with a name.")]


def openings(
    settings: Settings, app_context: AppContext, offered: Mapping[str, Sequence[ToolSpec]]
) -> list[Opening]:
    """Return one opening for each channel that the config names, and one for all the others."""
    named = [channel for own in settings.mcp.values() for channel in own.channels or ()]
    named += [channel for own in settings.actions.values() for channel in own.channels or ()]
    channels, found = {"", *settings.channels, *named}, []
    # The read-only context has no policy and no channel models, but the instructions mention both.
    for channel, text in subcommands.instructions(replace(app_context, settings=settings), channels).items():
        specs = [tool.spec for tool in app_context.tools_in(channel).values()]
        specs += [
            spec
            for server, own in settings.mcp.items()
            for spec in offered[server]
            if offers(settings, channel, spec.name, own.channels)
        ]
        found.append(Opening(settings.model_for(channel), text, specs))
    return found


async def findings(
    config: Config, model: Configured, get_openings: Callable[[], Awaitable[list[Opening]]]
) -> list[Finding]:
    from bot.doctor.round_trip import round_trip  # These import the SDKs.
    from runtime.model.providers import connect

    provider = connect(
        model.endpoint, config.environ, model.key, config.settings.limits.daily_usd is not None
    )
    try:
        outcome = await round_trip(provider, model.label, config.secrets)
        if outcome.failed:
            return outcome.findings
        window = await provider.own_window()  # Ollama knows it only now that the model is loaded.
    finally:
        await provider.close()
    taken = max(
        tokens.overhead(*many_tools.within_limit(opening.instructions, opening.tools, provider.most_tools))
        for opening in await get_openings()
        if opening.table == model.table
    )
    stated = model.endpoint.context_tokens
    return outcome.findings + context_window.findings(model.label, window, stated, provider.max_tokens, taken)
