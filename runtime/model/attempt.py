"""Sends one streamed request to one provider, and returns a whole answer or raises a `Fault`."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace

from pydantic_ai import messages as sdk
from pydantic_ai.direct import model_request_stream
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.usage import RequestUsage

from runtime.model import many_tools, stream, tokens
from runtime.model.contract import Answer, Exchange, Listener, Proposal, Response, ToolSpec, Usage
from runtime.model.faults import CallAsText, Declined, Endless, Fault, classify
from runtime.model.messages import Messages, to_json
from runtime.model.providers import Provider
from runtime.model.visible_text import UnreadableCall, VisibleText
from runtime.util.text import storable

log = logging.getLogger(__name__)

MOST_CALLS = 100  # One transaction stores all of an answer's calls.
MOST_CHARS = 500_000  # This counts text, thinking and arguments. No model can write much more.


class Attempt:
    def __init__(self, provider: Provider, listener: Listener, tools: Sequence[ToolSpec]) -> None:
        self._provider, self._settings, self._listener = provider, provider.settings, listener
        self._tools = tools
        self._visible = VisibleText({tool.name for tool in tools})
        self.shown: list[str] = []
        self._held = ""
        self._chars = 0
        self._tokens = 0
        self._with_images = False

    async def run(self, instructions: str, history: Sequence[Exchange], note: str = "") -> Answer:
        """`history` has been through `messages.tidy`, and `note` stands in for what was trimmed from it."""
        self._with_images = any(exchange.images for exchange in history)
        messages = Messages(self._provider, instructions, self._tools, history, note)
        definitions = [
            ToolDefinition(
                name=t.name, description=t.description, parameters_json_schema=dict(t.schema), strict=False
            )
            for t in self._tools
        ]
        async with AsyncExitStack() as stack:
            silence = stack.enter_context(stream.watch_silence(self._settings.timeout.total_seconds()))
            async with self._waiting(silence):
                request = model_request_stream(
                    self._provider.model,
                    messages.list,
                    model_settings=self._provider.settings_for(messages.has_stale_thinking),
                    model_request_parameters=ModelRequestParameters(function_tools=definitions),
                )
                streamed = await stack.enter_async_context(request)
            try:
                events = aiter(streamed)
                while True:
                    async with self._waiting(silence):
                        event = await anext(events, None)
                    if event is None:
                        after_result = any(step.calls for step in history[-1].steps)
                        return self._answer(streamed.get(), messages.digest, after_result)
                    self._take(event)
                    await asyncio.sleep(0)  # Thousands of events may be waiting, and so may other chats.
            finally:
                self._report(streamed.get(), instructions + note, history)

    @asynccontextmanager
    async def _waiting(self, silence: stream.Silence) -> AsyncIterator[None]:
        """Turn a provider's silence or error into a `Fault`. Our own code must run outside this block."""
        try:
            async with silence.deadline():
                yield
        except TimeoutError:
            raise Fault(f"was silent for {silence.seconds:g} s") from None
        except Fault:
            raise
        except Exception as error:  # On a malformed stream, the SDKs can raise any kind of error.
            detail = self._provider.secrets.mask(str(error))[:400]
            log.warning("%s raised %s: %r", self._settings.name, type(error).__name__, detail)
            raise classify(error, self._with_images) from None

    def _take(self, event: sdk.ModelResponseStreamEvent) -> None:
        text = hidden = ""
        match event:
            case sdk.PartStartEvent(part=sdk.TextPart(content=content)):
                text = ("\n\n" if self.shown else "") + content
            case sdk.PartDeltaEvent(delta=sdk.TextPartDelta(content_delta=content)):
                text = content
            case sdk.PartStartEvent(part=sdk.ThinkingPart() as thought):
                hidden = thought.content
            case sdk.PartDeltaEvent(delta=sdk.ThinkingPartDelta() as thought_delta):
                hidden = thought_delta.content_delta or ""
            case sdk.PartStartEvent(part=sdk.ToolCallPart() as call):
                hidden = f"{call.tool_name}{call.tool_call_id}{call.args or ''}"
            case sdk.PartDeltaEvent(delta=sdk.ToolCallPartDelta() as call_delta):
                hidden = f"{call_delta.tool_name_delta or ''}{call_delta.args_delta or ''}"
        self._tokens += tokens.estimate(text + hidden)
        self._chars += len(text + hidden) or 1
        if self._chars > MOST_CHARS:
            raise Endless
        if text:
            self._show(*self._visible.feed(text))

    def _show(self, withdraw: bool, text: str, *, last: bool = False) -> None:
        if withdraw:
            if self.shown:
                self._listener.restart()
            self.shown, self._held = [], ""
        self._held += text
        # Blank text waits for words, and the other half of a surrogate pair may be in the next delta.
        if self._held.strip() and (last or not "\ud800" <= self._held[-1] <= "\udbff"):
            self.shown.append(storable(self._held))
            self._held = ""
            self._listener.add(self.shown[-1])

    def _answer(self, response: sdk.ModelResponse, request_digest: str, after_result: bool) -> Answer:
        if response.state != "complete" or response.finish_reason == "error":
            raise Fault("broke off its reply")
        if response.finish_reason == "content_filter":
            raise Declined
        calls = [_proposal(part) for part in response.tool_calls]
        self._show(*self._visible.feed("", last=True))
        try:
            rest, written_calls = self._visible.finish()
        except UnreadableCall:
            if not calls:
                raise CallAsText from None
            rest, written_calls = "", []
        self._show(False, rest, last=True)
        text, cut_off = "".join(self.shown), response.finish_reason == "length"
        proposals = tuple(_storable(many_tools.unwrapped(call)) for call in calls or written_calls)
        if len(proposals) > MOST_CALLS:
            what = f"made more than {MOST_CALLS} calls in one answer, so none of them ran"
            raise Fault(what, "Ask it to do the work in smaller steps.", retry=False)
        if not (text or proposals):
            if cut_off:
                raise Fault("reached its length limit before answering", "Ask an admin to raise max_tokens.")
            if not (after_result or self._listener.accepts_empty_reply):
                raise Fault("sent an empty reply")
            return Answer("")
        quotes_call = not proposals and self._visible.quotes_call(text)
        return Answer(text, proposals, self._to_store(response, request_digest), cut_off, quotes_call)

    def _to_store(self, response: sdk.ModelResponse, request_digest: str) -> Response | None:
        thoughts = [part for part in response.parts if isinstance(part, sdk.ThinkingPart)]
        # Many providers leave the thinking's text out, so its size shows only in the count of output tokens.
        unseen = max(0, response.usage.output_tokens - self._tokens) if thoughts else 0
        size = unseen + sum(tokens.estimate(thought.content) for thought in thoughts)
        with suppress(ValueError):  # If it cannot be stored as JSON, only its text and calls are kept.
            return Response(self._settings.name, to_json(response), self._provider.url, request_digest, size)
        return None

    def _report(self, response: sdk.ModelResponse, instructions: str, history: Sequence[Exchange]) -> None:
        usage = response.usage
        # Anthropic counts the input at the start, but the output only at the end.
        counted = usage.input_tokens > 0 and response.finish_reason is not None
        if not usage.input_tokens:
            sent = tokens.overhead(instructions, self._tools) + tokens.size(history)
            usage = RequestUsage(input_tokens=sent, output_tokens=self._tokens)
        elif not counted:
            usage += RequestUsage(output_tokens=max(0, self._tokens - usage.output_tokens))
        name, usd = self._settings.name, self._provider.usd(usage)
        self._listener.spent(
            Usage(name, usage.input_tokens, usage.output_tokens, usd, not counted, usage.cache_read_tokens)
        )


def _proposal(part: sdk.ToolCallPart) -> Proposal:
    args = part.args if isinstance(part.args, str) and part.args else part.args_as_json_str()
    return Proposal(part.tool_call_id, part.tool_name, args)


def _storable(call: Proposal) -> Proposal:
    return replace(
        call, provider_id=storable(call.provider_id), tool=storable(call.tool), args=storable(call.args)
    )
