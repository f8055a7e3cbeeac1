"""Turns events into the updates that an editor shows. It does no I/O.

An editor can update a tool call, but can only append to a message, so `Screen` remembers what was sent.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import assert_never

from acp import schema

from hosts.contract import Card, Span, Traits
from hosts.formatting import wording
from hosts.formatting.safety import one_line, visible
from hosts.ide.safe_markdown import closing_fence, safe_continuation, stable_prefix, without_fetches
from runtime.protocol import (
    Activity,
    CallResult,
    CallState,
    CallStatus,
    Checked,
    Choice,
    Ended,
    Event,
    Failure,
    Notice,
    Place,
    Prompt,
    Remark,
    Said,
    Stopped,
    Text,
    Upload,
)

Update = schema.UserMessageChunk | schema.AgentMessageChunk | schema.ToolCallStart | schema.ToolCallProgress
IN_WORDS, STOP = "words", "stop"  # These options of a question are not answers.
_KINDS: Mapping[str, schema.ToolKind] = {
    "shell": "execute",
    "read_file": "read",
    "list_files": "search",
    "write_file": "edit",
    "edit_file": "edit",
}
_STATUS: Mapping[CallState, schema.ToolCallStatus] = {
    CallState.STARTED: "in_progress",
    CallState.OK: "completed",
}


class Screen:
    def __init__(self) -> None:
        self._sent: dict[str, str] = {}  # This holds the model's text that was sent, by slot.
        # These are the message that the next chunk would join, and its slot.
        self._message = self._growing = ""
        self._calls: dict[str, object] = {}  # This holds the event from which each call was last shown.
        self._unfinished: set[str] = set()

    def new_message(self) -> None:
        self._message = self._growing = ""

    def show(self, slot: str, event: Event, results: Mapping[str, str]) -> Iterator[Update]:
        """`results` has the output of each call that has ended, by id."""
        match event:
            case Said():
                self.new_message()
                yield schema.UserMessageChunk(session_update="user_message_chunk", content=_block(event.text))
            case Text():
                yield from self._final(slot, event)
            case Activity():
                for call in event.calls:
                    yield from self._status(call, results.get(call.id, ""))
            case Prompt(result=CallResult()):  # The call's own status shows its result.
                pass
            case Prompt():
                yield from self._prompt(event)
            case Ended():
                # A call that changed after its approval was replaced, so nothing else marks it as ended.
                while self._unfinished:
                    yield _progress(self._unfinished.pop(), status="failed")
            case Upload():
                yield self.say(wording.plain(f"{one_line(event.name)} is in the workspace."))
            case Checked():
                yield self.say(wording.checked(event))
            case Remark():
                yield self.say(wording.remark(event))
            case Stopped():
                yield self.say(wording.stopped(event))
            case Failure():
                yield self.say(wording.failure(event))
            case Notice(interim=True):
                pass
            case Notice():
                yield self.say(wording.notice(event))
            case _:
                assert_never(event)

    def grow(self, slot: str, draft: str) -> Iterator[Update]:
        return self._write(slot, stable_prefix(draft))

    def _write(self, slot: str, text: str) -> Iterator[Update]:
        """Send the new part of the text. A retried answer is marked as interrupted only once it differs."""
        sent = self._sent.get(slot, "")
        if sent.startswith(text) or not text.strip():
            return
        if not text.startswith(sent):
            yield self._interrupted(slot)
            sent = ""
        more = text[len(sent) :]
        if sent and slot == self._growing:
            self._sent[slot], more = text, safe_continuation(self._message, more)
            self._message += more
            yield _chunk(more)
        elif more := more.lstrip():  # Indented text could be read as part of an earlier list.
            self._sent[slot] = text
            yield self._begin(safe_continuation("", more), slot)

    def say(self, card: Card) -> Update:
        return self._begin(markdown(card))

    def _final(self, slot: str, event: Text) -> Iterator[Update]:
        sent = self._sent.get(slot, "")
        if sent != event.text and sent.startswith(event.text) and not event.interrupted:
            yield self._interrupted(slot)  # More was sent than the final answer holds.
        yield from self._write(slot, event.text)
        if event.interrupted and slot in self._sent:
            yield self._interrupted(slot)

    def _interrupted(self, slot: str) -> Update:
        del self._sent[slot]
        return self._begin("(interrupted)")

    def _begin(self, text: str, slot: str = "") -> Update:
        lead = self._message and f"{closing_fence(self._message)}\n\n"
        self._message, self._growing = text, slot
        return _chunk(lead + text)

    def _status(self, call: CallStatus, result: str) -> Iterator[Update]:
        if self._calls.get(call.id) != call:
            line = wording.status([replace(call, output=call.output or result)])
            title = without_fetches(one_line(f"{call.tool}: {call.summary}"))
            status = _STATUS.get(call.state, "failed")
            yield self._call(call.id, call, title, _KINDS.get(call.tool, "other"), status, line)

    def _prompt(self, event: Prompt) -> Iterator[Update]:
        if event.options is not None and not event.options:  # An editor has no dialog for a typed answer.
            card = wording.prompt(event, Place(event.channel), Traits())
            asked = event.code in self._calls
            self._calls[event.code] = event
            yield self.say(wording.plain(wording.outcome(event)) if asked and event.outcome else card)
        elif event.call_id in self._unfinished or event.call_id not in self._calls:
            yield self._call(event.call_id, event, _title(event), "other", "pending", _card(event))

    def _call(
        self,
        call: str,
        source: object,
        title: str,
        kind: schema.ToolKind,
        status: schema.ToolCallStatus,
        card: Card,
    ) -> Update:
        known, self._calls[call] = call in self._calls, source
        (self._unfinished.add if status in ("pending", "in_progress") else self._unfinished.discard)(call)
        fields = {"title": title, "kind": kind, "status": status, "content": [_content(card)]}
        if known:
            return _progress(call, **fields)
        self.new_message()
        start = schema.ToolCallStart(session_update="tool_call", tool_call_id=call, title=title)
        return start.model_copy(update=fields)


def dialog(event: Prompt) -> tuple[schema.ToolCallUpdate, list[schema.PermissionOption]]:
    """Build the permission dialog for a prompt.

    Its kind is `other`, because some clients approve reads or edits automatically. There is no "always"
    option, because a client may remember it forever and for the whole tool.
    """
    call = schema.ToolCallUpdate(
        tool_call_id=event.call_id,
        title=_title(event),
        kind="other",
        status="pending",
        content=[_content(_card(event))],
    )
    if event.options is None:
        return call, [
            schema.PermissionOption(option_id=str(Choice.APPROVE), name="Approve", kind="allow_once"),
            schema.PermissionOption(option_id=str(Choice.DENY), name="Deny", kind="reject_once"),
        ]
    options = [
        schema.PermissionOption(
            option_id=str(number), name=without_fetches(one_line(option)), kind="allow_once"
        )
        for number, option in enumerate(event.options, 1)
    ]
    way_out, name = (IN_WORDS, "Type an answer") if event.takes_text else (STOP, "Stop")
    return call, [*options, schema.PermissionOption(option_id=way_out, name=name, kind="reject_once")]


def as_shown(event: Prompt) -> str:
    """Return the prompt's text as the editor showed it, for the audit log."""
    return markdown(_card(event))


def _title(event: Prompt) -> str:
    """Put the whole call in the title, because a client may show nothing else. Some read it as Markdown."""
    return without_fetches(f"{event.tool}: {visible(event.call)}")


def _card(event: Prompt) -> Card:
    """Return the usual prompt without its instruction to reply with a number."""
    card = wording.prompt(event, Place(event.channel), Traits())
    return card if event.outcome else Card((*card.spans[:-1], Span(wording.time_limit(event))))


def markdown(card: Card) -> str:
    """Write a card as Markdown in which none of its text is read as markup."""
    text = ""
    for span in card.spans:
        ticks = "`" * max([0, *(len(run) for run in re.findall("`+", span.text))])
        if span.style == "block":
            text = f"{text.rstrip()}\n\n```{ticks}\n{span.text}\n```{ticks}\n\n"
        elif span.style == "code":
            text += f"`{ticks} {span.text} {ticks}`" if ticks else f"`{span.text}`"
        else:
            text += re.sub(r"(?m)[\\`*_\[\]<>~|&]|^[#=+-]", r"\\\g<0>", span.text).replace("\n", "  \n")
    return text.strip()


def _block(text: str) -> schema.TextContentBlock:
    return schema.TextContentBlock(type="text", text=text)


def _chunk(text: str) -> Update:
    return schema.AgentMessageChunk(session_update="agent_message_chunk", content=_block(text))


def _content(card: Card) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(type="content", content=_block(markdown(card)))


def _progress(call: str, **fields: object) -> Update:
    return schema.ToolCallProgress(session_update="tool_call_update", tool_call_id=call).model_copy(
        update=fields
    )
