"""Asks each endpoint two small questions, with no retry and no fallback, and checks its window."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import TYPE_CHECKING

from sqlalchemy import create_engine
from sqlmodel import Session, SQLModel

from bot.config import Config
from bot.doctor import windows
from bot.doctor.reach import offers
from bot.doctor.report import listed
from runtime import context, history
from runtime.model.contract import Exchange, ToolSpec, Usage
from runtime.protocol import Finding
from runtime.settings import Endpoint, Settings
from runtime.site import Site
from runtime.store.transactions import Tx, wall_clock

if TYPE_CHECKING:
    from runtime.model.providers import Provider

_INSTRUCTIONS = "This is a connection test. Do just what is asked."
COUNT = "Count from one to twenty, in words."
CALL = 'Call the ping tool with the word "hello".'
_SCHEMA = {"type": "object", "properties": {"word": {"type": "string"}}, "required": ["word"]}
_PING = ToolSpec("ping", "Send a word to test the connection.", _SCHEMA)
_TOOLS_FIX = (
    "Choose a model that calls tools. llama.cpp needs --jinja, and vLLM needs --enable-auto-tool-choice."
)


class _Unheard:
    """A listener for an answer that nobody is shown."""

    def add(self, text: str) -> None: ...

    def restart(self) -> None: ...

    def spent(self, usage: Usage) -> None: ...


def endpoints(settings: Settings) -> list[tuple[str, str, Endpoint]]:
    """Each with its key, and what the report calls it."""
    if not (model := settings.model):
        return []
    fallbacks = [(f"model.fallbacks.{n}", f"Fallback {e.name}", e) for n, e in enumerate(model.fallbacks)]
    return [("model", model.name, model), *fallbacks]


def absent() -> list[Finding]:
    text = "No model is set up, so only commands such as !sh and !run work."
    return [Finding("warning", text, "Run `sayso init`, or add [model] with a name.")]


def overhead(site: Site, offered: Mapping[str, Sequence[ToolSpec]]) -> int:
    """The tokens that instructions and tools take, in the channel where they take most."""
    settings, sizes = site.settings, []
    named = [channel for own in settings.mcp.values() for channel in own.channels or ()]
    named += [channel for own in settings.actions.values() for channel in own.channels or ()]
    engine = create_engine("sqlite://")
    SQLModel.metadata.create_all(engine)
    with Session(engine) as db:
        for channel in {"", *settings.channels, *named}:
            specs = [tool.spec for tool in site.tools_in(channel).values()]
            specs += [
                spec
                for server, own in settings.mcp.items()
                for spec in offered[server]
                if offers(settings, channel, spec.name, own.channels)
            ]
            sizes.append(context.overhead(history.instructions(Tx(db, wall_clock(), site), channel), specs))
    engine.dispose()
    return max(sizes)


async def findings(
    config: Config, key: str, label: str, endpoint: Endpoint, needs: Callable[[], Awaitable[int]]
) -> list[Finding]:
    from runtime.model.providers import connect

    provider = connect(endpoint, key, config.settings.limits.daily_usd is not None)
    try:
        answers, found = await _converse(config, provider, label)
        # Afterwards, because Ollama knows a window only once the model is loaded.
        window = await windows.reported(provider) if answers else None
    finally:
        await provider.http.aclose()
    taken = await needs() + (0 if key == "model" else context.estimate(endpoint.instructions))
    sizes = windows.findings(label, endpoint, window, taken)
    return found + [size for size in sizes if answers or size.level != "ok"]


async def _converse(config: Config, provider: "Provider", label: str) -> tuple[bool, list[Finding]]:
    """Whether it answers at all, and how well."""
    from runtime.model.attempt import Attempt
    from runtime.model.faults import Fault

    seconds = provider.settings.timeout.total_seconds()

    async def ask(attempt: Attempt, request: str, *tools: ToolSpec) -> list[str]:
        try:
            async with asyncio.timeout(seconds):
                answer = await attempt.run(_INSTRUCTIONS, [Exchange(request)], tools)
        except TimeoutError:
            fix = "Check the server and base_url. On a slow machine, raise the model's timeout."
            raise Fault(f"did not finish a short answer in {seconds:g} s", fix) from None
        return [call.tool for call in answer.calls]

    def said(fault: Fault) -> str:
        body = getattr(fault.__context__, "body", None)
        reason = body.get("error", body) if isinstance(body, dict) else body
        reason = reason.get("message") if isinstance(reason, dict) else reason
        # A refusal of the key often quotes part of it, which no mask would catch.
        quoted = reason and "API key" not in fault.what
        return f' It said: "{config.secrets.mask(str(reason))[:200]}"' if quoted else ""

    try:
        await ask(counting := Attempt(provider, _Unheard()), COUNT)
    except Fault as fault:
        return False, [Finding("fault", f"{label} {fault.what}.{said(fault)}", _for_admin(fault.fix))]
    able, found = ["answers"], []
    if len(counting.shown) > 1:
        able.append("streams")
    else:
        fix = "Turn off response buffering in any proxy in front of it."
        found.append(
            Finding("warning", f"{label} sent its answer in one piece, so replies will not grow.", fix)
        )
    try:
        if _PING.name in await ask(Attempt(provider, _Unheard()), CALL, _PING):
            able.append("calls tools")
        else:
            found.append(Finding("fault", f"{label} did not call a tool when asked to.", _TOOLS_FIX))
    except Fault as fault:
        text = f"{label}, when offered a tool, {fault.what}.{said(fault)}"
        found.append(Finding("fault", text, f"Try again. If it goes on: {_TOOLS_FIX}"))
    return True, [Finding("ok", f"{label} {listed(able)}."), *found]


def _for_admin(fix: str) -> str:
    """A fault's fix is worded for a chat, and here the admin is the reader."""
    if "the log" in fix:
        return "Check the model's name, base_url and max_tokens."
    fix = re.sub(r".*[Aa]sk an admin to ", "", fix)
    return fix[0].upper() + fix[1:]
