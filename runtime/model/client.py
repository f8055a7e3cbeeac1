"""Asks the main model and then each fallback, with a bounded number of retries for each."""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from runtime.model import faults, images, many_tools, tokens, window
from runtime.model.attempt import Attempt
from runtime.model.context_blocks import defused
from runtime.model.contract import Answer, Exchange, Listener, Model, ModelFailed, Summary, ToolSpec, Usage
from runtime.model.faults import Fault
from runtime.model.health import EndpointHealth
from runtime.model.messages import tidy
from runtime.model.providers import Provider, connect
from runtime.settings import ModelSettings
from runtime.util.backoff import Backoff

log = logging.getLogger(__name__)

# All of these are in seconds.
FIRST_WAIT = 0.5  # It doubles with each retry.
SHORT_WAIT = 20.0  # A provider that asks for more is passed over while a fallback is left to try.
LONGEST_WAIT = 300.0  # Rate limits are counted by the minute, so a longer wait means a spent quota.

_ROOM_IF_GUESSED = 2000  # A window that we only guessed is no reason to refuse a request.
_SUMMARY_REQUEST = """\
<sayso-summary-request>
The start of this conversation no longer fits, and is about to be left out. Summarise the conversation so \
far in at most {words} words, for your own later use: what people asked for and decided, the names, paths \
and figures that matter, what was found, and what is still to do. Include what any earlier summary says. \
Write only the summary, and call no tool.
</sayso-summary-request>"""
_CALL_PROPERLY = (
    "<sayso-context>\nYour last reply wrote a tool call as text, so nothing ran. Make it as a real tool "
    "call, with valid JSON arguments.\n</sayso-context>"
)


def open_model(
    settings: ModelSettings, environ: Mapping[str, str], key: str = "model", *, needs_price: bool = False
) -> Model:
    """`key` is the table's place in the config. Raises `StartupError`, and sends nothing."""
    endpoints = settings.endpoints(key).items()
    return Client([connect(endpoint, environ, name, needs_price) for name, endpoint in endpoints])


class Client:
    def __init__(self, providers: Sequence[Provider]) -> None:
        self._providers = providers
        self.endpoints = [EndpointHealth(provider) for provider in providers]

    async def ask(
        self,
        instructions: str,
        history: Sequence[Exchange],
        tools: Sequence[ToolSpec],
        listener: Listener,
        summaries: Mapping[str, Summary] | None = None,
    ) -> Answer:
        tools = [replace(tool, description=defused(tool.description)) for tool in tools]
        failed: list[_Request] = []
        for provider, health in zip(self._providers, self.endpoints, strict=True):
            # The caller has added the main model's instructions. A fallback's come on top.
            own = provider.settings.instructions if failed else ""
            told = f"{instructions}\n\n{own}" if own else instructions
            if failed:
                failed[-1].clear_text()
            summary = (summaries or {}).get(provider.settings.name)
            request = _Request(provider, health, told, history, tools, listener, summary)
            if answer := await request.send(SHORT_WAIT):
                return answer
            failed.append(request)
        # With no fallback left, it is worth waiting for whichever provider is ready first.
        if limited := [request for request in failed if request.can_wait]:
            failed[-1].clear_text()
            if answer := await min(limited, key=lambda request: request.ready_at).send(LONGEST_WAIT):
                return answer
        what = f"{self._providers[0].settings.name} {failed[0].fault.what}."
        if len(failed) > 1:
            what += f" The fallback {self._providers[-1].settings.name} {failed[-1].fault.what}."
        raise ModelFailed(what, failed[0].fault.fix)

    async def close(self) -> None:
        for provider in self._providers:
            await provider.close()


class _Request:
    """One request to one endpoint, through all its retries."""

    def __init__(
        self,
        provider: Provider,
        health: EndpointHealth,
        instructions: str,
        history: Sequence[Exchange],
        tools: Sequence[ToolSpec],
        listener: Listener,
        summary: Summary | None,
    ) -> None:
        self._provider, self._listener, self._summary = provider, listener, summary
        self._name, self._health = provider.settings.name, health
        self._instructions, self._tools = many_tools.within_limit(instructions, tools, provider.most_tools)
        self._history = images.within_limits(tidy(window.after(history, summary), provider), self._name)
        self._room = self._sent = self._retries = 0
        self._backoff = Backoff(FIRST_WAIT, SHORT_WAIT, jitter=True)
        self._reminder, self._left_text = "", False
        self.fault: Fault = faults.TooLong()  # If no attempt is ever made, this is why.
        self.ready_at, self.can_wait = 0.0, False

    async def send(self, longest_wait: float) -> Answer | None:
        """Return None on failure. `fault` then says why, and `can_wait` whether a longer wait could help."""
        self._room = self._room or await self._room_for_history()
        while self._room >= window.LEAST_ROOM:
            if (wait := self.ready_at - time.monotonic()) > longest_wait:
                self.can_wait = wait <= LONGEST_WAIT
                return None
            if wait > SHORT_WAIT:
                await self._listener.waiting(self._name, wait)
            if wait > 0:
                await asyncio.sleep(wait)
            self.clear_text()
            attempt = Attempt(self._provider, self._listener, self._tools)
            try:
                answer = await self._run(attempt)
                self._health.note(None)
                return answer
            except Fault as fault:
                self._health.note(fault)
                log.warning("%s %s", self._name, fault.what)
                self.fault = fault
                self._left_text = bool(attempt.shown)
                if isinstance(fault, faults.CallAsText):  # Its words may claim that the call ran.
                    self.clear_text()
                if not self._adapt(fault):
                    return None
        return None

    def clear_text(self) -> None:
        """Withdraw a failed attempt's text. It stays in the chat only if no other attempt follows."""
        if self._left_text:
            self._listener.restart()
        self._left_text = False

    async def _room_for_history(self) -> int:
        taken = tokens.overhead(self._instructions, self._tools)
        size = await self._provider.window()
        room = window.room_for_history(size.tokens, self._provider.max_tokens, taken)
        if size.source == "guess":
            return max(room, _ROOM_IF_GUESSED)
        if room < window.LEAST_ROOM:
            log.warning("%s: instructions and tools take about %d tokens, too many", self._name, taken)
        return room

    async def _run(self, attempt: Attempt) -> Answer:
        history = window.shorten(self._history, self._room)
        if window.is_full(history, self._summary, self._room):
            history = await self._trim(history)
        self._sent = tokens.size(history)
        history[-1] = replace(history[-1], ending=self._reminder)
        return await attempt.run(self._instructions, history, window.note(self._summary, self._room))

    async def _trim(self, history: list[Exchange]) -> list[Exchange]:
        dropped, kept = window.split(history, self._room)
        note = window.note(self._summary, self._room)
        read = window.to_summarise(history, dropped, self._room - tokens.estimate(note))
        self._sent = tokens.size(read)
        request = Exchange(_SUMMARY_REQUEST.format(words=max(30, window.summary_room(self._room) // 6)))
        attempt = Attempt(self._provider, _CostOnly(self._listener), self._tools)
        try:
            answer = await attempt.run(self._instructions, [*read, request], note)
            text = "" if answer.calls else answer.text.strip()
        except Fault as fault:
            if isinstance(fault, faults.Fixable) or (
                fault.retry and self._retries < self._provider.settings.retries
            ):
                raise
            log.warning("%s %s, so what was trimmed has no summary", self._name, fault.what)
            text = ""
        self._summary = window.summarised(self._summary, dropped, kept, text)
        self._listener.trimmed(self._name, self._summary)
        self._history = window.after(self._history, self._summary)
        return window.shorten(self._history, self._room)

    def _adapt(self, fault: Fault) -> bool:
        """Prepare the next attempt, and return whether to make it. No fix can be repeated without end."""
        match fault:
            case faults.TooLong():
                self._room = int(min(self._room, self._sent) * fault.share)
                return True
            case faults.ImagesRefused():
                self._history = images.after_refusal(self._history)
                return True
            case faults.WrongApi():
                return self._provider.use_other_api()
            case faults.ThinkingRefused(stale=True) if not self._provider.binds_thinking:
                self._provider.binds_thinking = True  # This model is newer than the SDK's list.
                return True
            case faults.ThinkingRefused():
                return self._forget_responses()
            case faults.CallAsText():
                self._reminder = _CALL_PROPERLY
        self._retries += 1
        self.ready_at = time.monotonic() + self._backoff.next(fault.wait)
        return fault.retry and self._retries <= self._provider.settings.retries

    def _forget_responses(self) -> bool:
        """Keep only the text and calls of earlier responses. Return whether that changes the request."""
        had_some = any(step.response for exchange in self._history for step in exchange.steps)
        self._history = [
            replace(exchange, steps=tuple(replace(step, response=None) for step in exchange.steps))
            for exchange in self._history
        ]
        return had_some


class _CostOnly(Listener):
    """Counts what a summary costs, and shows none of it."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener

    def spent(self, usage: Usage) -> None:
        self._listener.spent(usage)
