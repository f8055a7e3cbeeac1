"""The model that the turn loop asks: bounded retries on each endpoint, then the next, then one notice."""

import asyncio
import logging
import random
from collections.abc import Sequence

from runtime import context
from runtime.model import images
from runtime.model.attempt import Attempt
from runtime.model.contract import Answer, Exchange, Listener, Model, ModelFailed, ToolSpec
from runtime.model.faults import Fault, ImagesRefused, TooLong
from runtime.model.messages import tidy
from runtime.model.providers import Provider, connect
from runtime.settings import ModelSettings

log = logging.getLogger(__name__)

FIRST_WAIT = 0.5  # seconds, doubling with each retry
LONGEST_WAIT = 20.0  # a provider that asks for more is passed over, since someone is waiting in a chat


def open_model(settings: ModelSettings, *, needs_price: bool = False) -> Model:
    """Raises `StartupError`. Sends nothing."""
    endpoints = {"model": settings} | {f"model.fallbacks.{n}": e for n, e in enumerate(settings.fallbacks)}
    return _Client([connect(endpoint, key, needs_price) for key, endpoint in endpoints.items()])


class _Client:
    def __init__(self, providers: Sequence[Provider]) -> None:
        self._providers = providers

    async def ask(
        self, instructions: str, history: Sequence[Exchange], tools: Sequence[ToolSpec], listener: Listener
    ) -> Answer:
        faults: list[Fault] = []
        for provider in self._providers:
            # The caller has added the main model's instructions. A fallback's come on top.
            own = provider.settings.instructions if faults else ""
            told = f"{instructions}\n\n{own}" if own else instructions
            try:
                return await _ask(provider, told, history, tools, listener, provider is self._providers[-1])
            except Fault as fault:
                faults.append(fault)
        what = f"{self._providers[0].settings.name} {faults[0].what}."
        if len(faults) > 1:
            what += f" The fallback {self._providers[-1].settings.name} {faults[-1].what}."
        raise ModelFailed(what, faults[0].fix)

    async def close(self) -> None:
        for provider in self._providers:
            await provider.http.aclose()


async def _ask(
    provider: Provider,
    instructions: str,
    history: Sequence[Exchange],
    tools: Sequence[ToolSpec],
    listener: Listener,
    last: bool,
) -> Answer:
    settings = provider.settings
    history = images.within_limits(tidy(history, settings.name), settings.name)
    taken = context.overhead(instructions, tools)
    room = context.room_for_history(settings.context_tokens, settings.max_tokens, taken)
    if room < context.LEAST_ROOM:
        log.warning("%s: instructions and tools take about %d tokens, too many", settings.name, taken)
        raise TooLong
    retries = 0
    while True:
        fitted = context.fit(history, room)
        attempt = Attempt(provider, listener)
        try:
            return await attempt.run(instructions, fitted, tools)
        except Fault as fault:
            log.warning("%s %s", settings.name, fault.what)
            if isinstance(fault, TooLong):
                # Halving ends by itself, so it uses up no retry.
                room, wait = context.size(fitted) // 2, 0.0
                again = room >= context.LEAST_ROOM
            elif isinstance(fault, ImagesRefused):
                history, wait, again = images.after_refusal(history), 0.0, True  # this ends by itself too
            else:
                backoff = min(FIRST_WAIT * 2 ** min(retries, 8), LONGEST_WAIT) * random.uniform(0.5, 1)
                retries, wait = retries + 1, max(fault.wait, backoff)
                again = fault.retry and retries <= settings.retries and wait <= LONGEST_WAIT
            if attempt.shown and (again or not last):
                listener.restart()
            if not again:
                raise
        await asyncio.sleep(wait)
