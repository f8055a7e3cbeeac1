"""Turns stored history into messages that every provider accepts, whatever happened before.

A model gets its own responses back as they came. Another model's are rebuilt from their text and calls.
`tidy` runs before the history is fitted to the window, so that what is measured is what is sent.
"""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import TypeAdapter
from pydantic_ai import messages as sdk
from pydantic_core import from_json

from runtime.model.context_blocks import defused
from runtime.model.contract import Exchange, PastCall, PastStep, Response, ToolSpec
from runtime.model.many_tools import OTHER_TOOL
from runtime.model.providers import Provider
from runtime.util.text import storable

_ILL_FORMED = re.compile(r"[^A-Za-z0-9_-]")
_LONGEST_ID = 40  # This is OpenAI's limit.
_LONGEST_NAME = 64
_DEEPEST = 32  # The SDKs walk arguments recursively.
# Gemini wants a signature on each step's first call, and documents this one for calls that it did not make.
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}

_RESPONSE = TypeAdapter(sdk.ModelResponse)


def to_json(response: sdk.ModelResponse) -> str:
    parts: list[Any] = []
    for part in response.parts:
        is_parsed = isinstance(part, sdk.ToolCallPart) and isinstance(part.args, dict)
        if isinstance(part, sdk.ToolCallPart) and is_parsed and not _is_object(args := json.dumps(part.args)):
            part = replace(part, args=args)  # As text, it can be stored whatever it holds.
        texts: dict[str, Any] = {k: storable(v) for k, v in vars(part).items() if isinstance(v, str)}
        parts.append(replace(part, **texts))
    return _RESPONSE.dump_json(replace(response, parts=parts), exclude_none=True).decode()


def tidy(history: Sequence[Exchange], provider: Provider) -> list[Exchange]:
    """Make every id, name, argument and text well-formed, and keep only this model's own responses.

    Only `facts` come from the runtime alone, so every other text is kept from forging its blocks.
    """
    used: set[str] = set()
    tidied = []
    for exchange in history:
        steps, facts, steering = [], "", ""
        for step in exchange.steps:
            own = step.response if step.response and provider.wrote(step.response) else None
            calls = tuple(_tidy_call(call, used, keep_id=own is not None) for call in step.calls)
            facts = "\n".join(filter(None, [facts, step.facts]))
            steering = "\n".join(filter(None, [steering, _text(step.steering, "")]))
            if step.text.strip() or calls:
                steps.append(PastStep(_text(step.text, ""), own, calls, facts, step.number, steering))
                facts = steering = ""
        if facts or steering:
            steps.append(PastStep("", facts=facts, number=exchange.steps[-1].number, steering=steering))
        request, quoted = _text(exchange.request, "(empty message)"), defused(exchange.quoted)
        ending = defused(exchange.ending)
        tidied.append(replace(exchange, request=request, quoted=quoted, ending=ending, steps=tuple(steps)))
    return tidied


class Messages:
    """One request's messages, and a digest of all that the request holds."""

    def __init__(
        self,
        provider: Provider,
        instructions: str,
        tools: Sequence[ToolSpec],
        history: Sequence[Exchange],
        note: str = "",
    ) -> None:
        """`history` has been through `tidy`. `note` stands in for what was trimmed from its start."""
        self.list: list[sdk.ModelMessage] = []
        self.has_stale_thinking = False
        self._provider = provider
        self._hash = hashlib.sha256()
        self._parts: list[sdk.ModelRequestPart] = []
        self._said: list[str | sdk.BinaryContent] = []
        self._record(instructions, *(f"{t.name}{t.description}{json.dumps(dict(t.schema))}" for t in tools))
        if instructions.strip():
            self._parts.append(sdk.SystemPromptPart(storable(instructions)))
        self._say(defused(note))
        latest = next((step for step in reversed(history[-1].steps) if step.calls), None)
        for exchange in history:
            self._say(exchange.quoted)
            self._say("\n".join(filter(None, [exchange.facts, exchange.request])))
            for image in exchange.images:
                self._record(str(len(image.data)))
                self._said.append(sdk.BinaryContent(image.data, media_type=image.media_type))
            for step in exchange.steps:
                self._say("\n".join(filter(None, [step.facts, step.steering])))
                if step.text or step.calls:
                    self._add_step(step, is_latest=step is latest)
            self._say(exchange.ending)
        self._end_request()

    @property
    def digest(self) -> str:
        return self._hash.hexdigest()[:32]

    def _record(self, *texts: str) -> None:
        self._hash.update("\0".join([*texts, ""]).encode(errors="replace"))

    def _say(self, text: str) -> None:
        if text:
            self._record(text)
            self._said.append(storable(text))

    def _end_request(self) -> None:
        # Unanswered texts share a message, because many chat templates refuse two user messages in a row.
        if self._said:
            alone = self._said[0] if len(self._said) == 1 else None
            self._parts.append(sdk.UserPromptPart(alone if isinstance(alone, str) else self._said))
        # Providers refuse to carry on from the model's own words.
        self.list.append(sdk.ModelRequest(self._parts or [sdk.UserPromptPart("Go on.")]))
        self._parts, self._said = [], []

    def _add_step(self, step: PastStep, is_latest: bool) -> None:
        self._end_request()
        response = valid = self._as_it_came(step.response, step) if step.response else self._rebuilt(step)
        if step.response and self._provider.binds_thinking and step.response.request_digest != self.digest:
            valid = replace(response, parts=[p for p in response.parts if p.part_kind != "thinking"])
        if self._provider.wants_empty_thinking and all(p.part_kind != "thinking" for p in valid.parts):
            empty = sdk.ThinkingPart("", id="reasoning_content", provider_name=self._provider.model.system)
            response = valid = replace(valid, parts=[empty, *valid.parts])
        # The latest call must come with its thinking even when that is stale. The provider then drops it.
        if is_latest and valid.parts != response.parts and self._provider.can_drop_stale_thinking:
            self.has_stale_thinking = True
            self.list.append(response)
        else:
            self.list.append(valid)
        self._record(step.text, *(part.part_kind for part in valid.parts))
        for part, call in zip(response.tool_calls, step.calls, strict=True):
            self._record(part.tool_call_id, call.proposal.args, call.result)
            self._parts.append(sdk.ToolReturnPart(part.tool_name, call.result, part.tool_call_id))

    def _rebuilt(self, step: PastStep) -> sdk.ModelResponse:
        calls = [
            sdk.ToolCallPart(c.proposal.tool, c.proposal.args, c.proposal.provider_id) for c in step.calls
        ]
        system = self._provider.model.system
        if calls and self._provider.is_gemini_over_chat_completions:
            calls[0] = replace(calls[0], provider_name=system, provider_details=_UNSIGNED)
        text = [sdk.TextPart(step.text)] if step.text else []
        return sdk.ModelResponse([*text, *calls], provider_name=system)

    def _as_it_came(self, stored: Response, step: PastStep) -> sdk.ModelResponse:
        """Return the stored response, changed only where its text or calls were cleaned or shortened."""
        response = _RESPONSE.validate_json(stored.body)
        parts = list(response.parts)
        if len(response.tool_calls) != len(step.calls):
            thinking = [part for part in parts if isinstance(part, sdk.ThinkingPart)]
            if response.text and not response.tool_calls:
                step = replace(step, text=_with_calls_as_text(step, tagged="<tool_call>" in response.text))
            return replace(response, parts=[*thinking, *self._rebuilt(step).parts])
        texts = [index for index, part in enumerate(parts) if isinstance(part, sdk.TextPart)]
        written = "".join(part.content for part in parts if isinstance(part, sdk.TextPart))
        if "".join(written.split()) != "".join(step.text.split()):
            parts = _with_text(parts, texts, step.text)
        calls = iter(step.calls)
        parts = [_checked_call(p, next(calls)) if isinstance(p, sdk.ToolCallPart) else p for p in parts]
        kept = [
            p for p in parts if not isinstance(p, sdk.TextPart) or p.content.strip() or p.provider_details
        ]
        return replace(response, parts=kept)


def _with_calls_as_text(step: PastStep, tagged: bool) -> str:
    """A template that cannot read calls may not show them either, and the model would not see its own."""
    calls = [f'{{"name": "{call.proposal.tool}", "arguments": {call.proposal.args}}}' for call in step.calls]
    lines = [f"<tool_call>\n{call}\n</tool_call>" if tagged else call for call in calls]
    return "\n".join([step.text, *lines]).strip()


def _with_text(parts: list[sdk.ModelResponsePart], texts: Sequence[int], text: str) -> list[Any]:
    """Put this text in the first text part, and empty the others."""
    if not texts:
        return [*parts, sdk.TextPart(text)]
    return [
        replace(part, content=text if index == texts[0] else "") if isinstance(part, sdk.TextPart) else part
        for index, part in enumerate(parts)
    ]


def _checked_call(part: sdk.ToolCallPart, call: PastCall) -> sdk.ToolCallPart:
    recorded, args = call.proposal, part.args_as_json_str()
    is_same = (
        part.tool_name == recorded.tool and _is_object(args) and json.loads(args) == json.loads(recorded.args)
    )
    if is_same or (part.tool_name == OTHER_TOOL.name and _is_object(args)):
        return replace(part, tool_call_id=recorded.provider_id)
    return replace(part, tool_call_id=recorded.provider_id, tool_name=recorded.tool, args=recorded.args)


def _text(text: str, if_blank: str) -> str:
    return defused(storable(text)) if text.strip() else if_blank


def _tidy_call(call: PastCall, used: set[str], keep_id: bool) -> PastCall:
    """A provider gets its own ids back whatever their form, unless it gave one twice."""
    wire_id = call.proposal.provider_id
    if not wire_id or wire_id in used or not (keep_id or wire_id == _well_formed(wire_id, _LONGEST_ID)):
        wire_id = _well_formed(call.id, _LONGEST_ID)
    spare = len(used)
    while wire_id in used:  # A provider's id can equal one of ours.
        wire_id, spare = f"call_{spare}", spare + 1
    used.add(wire_id)
    args = storable(call.proposal.args).strip() or "{}"
    proposal = replace(
        call.proposal,
        provider_id=wire_id,
        tool=_well_formed(call.proposal.tool, _LONGEST_NAME),
        args=args if _is_object(args) else json.dumps({"invalid_arguments": args}, ensure_ascii=False),
    )
    return replace(call, proposal=proposal, result=_text(call.result, "(no output)"))


def _well_formed(name: str, longest: int) -> str:
    return _ILL_FORMED.sub("_", name[:longest]) or "unnamed"


def _is_object(args: str) -> bool:
    """Whether this is a JSON object that every provider can read."""
    try:
        value = from_json(args)
        return (
            isinstance(value, dict) and _shallow(value, _DEEPEST) and bool(json.dumps(value, allow_nan=False))
        )
    except (ValueError, TypeError):
        return False


def _shallow(value: object, depth: int) -> bool:
    inside = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return depth > 0 and all(_shallow(item, depth - 1) for item in inside)
