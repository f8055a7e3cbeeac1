"""Everything that the bot says in its own voice about calls and prompts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import assert_never

from hosts.contract import Button, Card, Span, Task, Traits
from hosts.formatting.safety import one_line, visible, without_heading
from runtime.protocol import (
    CallState,
    CallStatus,
    Checked,
    Choice,
    Failure,
    Notice,
    Place,
    Prompt,
    Quorum,
    Remark,
    Stopped,
)
from runtime.util.durations import format_duration
from runtime.util.text import describe_approvers, list_in_words
from runtime.util.typed_answers import button_value

_STATES = {
    CallState.STARTED: "⏳ Running",
    CallState.OK: "✓ Ran",
    CallState.SHARED: "✓ Already ran",
    CallState.FAILED: "✗ Failed",
    CallState.REFUSED: "✗ Not run",
    CallState.DENIED: "✗ Denied",
    CallState.EXPIRED: "✗ The wait expired for",
    CallState.CANCELLED: "✗ Cancelled",
    CallState.STOPPED: "■ Stopped",
    CallState.UNKNOWN: "? Interrupted",
}
_MOST_LISTED = 20


def plain(text: str) -> Card:
    return Card((Span(text),))


def status(calls: Sequence[CallStatus]) -> Card:
    spans: list[Span] = []
    for call in calls:
        spans += _call_line(call, "\n" if spans and spans[-1].style != "block" else "")
        spans += [Span(without_heading(call.output.rstrip("\n")), "block")] if call.output.strip() else []
    return Card(tuple(spans))


def tasks(calls: Sequence[CallStatus]) -> tuple[Task, ...]:
    def task(number: int, call: CallStatus) -> Task:
        title = without_heading(one_line(f"{call.tool[:64]}: {call.summary}"))
        if call.state is CallState.STARTED:
            return Task(str(number), title, "running")
        return Task(
            str(number), title, "done" if call.state in (CallState.OK, CallState.SHARED) else "failed"
        )

    return tuple(task(number, call) for number, call in enumerate(calls))


def _call_line(call: CallStatus, lead: str = "") -> tuple[Span, ...]:
    summary = without_heading(one_line(call.summary))
    spans = [Span(f"{lead}{_STATES[call.state]} {without_heading(one_line(call.tool)[:64])}")]
    spans += [Span(": "), Span(summary, "code")] if summary else []
    return (
        (*spans, Span(f" ({without_heading(one_line(call.note)).rstrip('.')})"))
        if call.note
        else tuple(spans)
    )


def checked(event: Checked) -> Card:
    lead = {"verified": "✓ Verified", "failed": "✗ Verification failed for", "not checked": "? Not checked:"}
    spans = [Span(f"{lead[event.verdict]} {event.tool} "), Span(one_line(event.summary), "code")]
    spans += [Span(without_heading(event.output.strip()), "block")] if event.output.strip() else []
    return Card(tuple(span for span in spans if span.text))


def stopped(event: Stopped) -> Card:
    text = f"Stopped by {one_line(event.by)}. "
    if not event.ran:
        return plain(text + "No call had started.")
    lines = (span for call in event.ran for span in _call_line(replace(call, note=""), "\n"))
    return Card((Span(text + "These calls had started, and may have taken effect:"), *lines))


def failure(event: Failure) -> Card:
    return plain(f"⚠ {event.layer}: {visible(event.what)} {event.fix}")


def notice(event: Notice) -> Card:
    block = (Span(without_heading(visible(event.block)), "block"),) if event.block else ()
    return Card((Span(without_heading(visible(event.text))), *block))


def prompt(event: Prompt, place: Place, traits: Traits) -> Card:
    if event.options is not None:
        return _question(event, event.options, traits)
    where = "" if event.channel == place.channel else f" in {event.channel}"
    head = f"Approval needed ({event.code}), asked by {one_line(event.requester)}{where}\n{event.tool}:"
    head += event.title and f" {without_heading(one_line(event.title))}"
    why = f"Why: {one_line(event.why)}\n"
    if event.changed:
        why += f"Changed: {one_line(', '.join(event.changed))}\n"
    spans = (Span(head), Span(visible(event.call), "block"), Span(why))
    if event.outcome:
        return Card((*spans, Span(outcome(event))))
    choices = [(Choice.APPROVE, "Approve"), (Choice.DENY, "Deny")]
    buttons = [
        Button("Approve", button_value(Choice.APPROVE, event.code), "approve"),
        Button("Deny", button_value(Choice.DENY, event.code), "deny"),
    ]
    if event.can_remember:
        choices.append((Choice.REMEMBER, "Approve, and allow exactly this here for an hour (admins)"))
        buttons.append(Button("Allow for an hour", button_value(Choice.REMEMBER, event.code)))
    lines = [f"{number} {label}" for number, label in choices]
    if len(event.quorums) > 1 or event.quorums[0].needed > 1:
        lines.append(f"Approvals: {_progress(event)}")
    press = "press a button, or " if traits.has_buttons else ""
    gesture = f"{press}{traits.gesture} with 1 or 2" if traits.gesture else "reply 1 or 2"
    ending = "Runs in {} unless denied." if event.veto else "Expires in {}."
    lines.append(f"{_sentence(_deciders(event))} can {gesture}. {ending.format(time_left(event))}")
    return Card((*spans, Span("\n".join(lines))), tuple(buttons) if traits.has_buttons else ())


def _question(event: Prompt, options: Sequence[str], traits: Traits) -> Card:
    # The words are the model's or a server's, so they go in a block, where they cannot pass for ours.
    numbered = [f"{number} {one_line(option)}" for number, option in enumerate(options, 1)]
    words = without_heading("\n".join([visible(event.call.strip()), *numbered]))
    spans = (Span(f"Question ({event.code}), from {event.tool}"), Span(words, "block"))
    if event.outcome:
        return Card((*spans, Span(outcome(event))))
    ways = ["a number"] * bool(options) + ["an answer in words"] * event.takes_text
    gesture = f"{traits.gesture or 'reply'} with {' or '.join(ways)}"
    last = f"{_sentence(_deciders(event))} can {gesture}. Expires in {time_left(event)}."
    buttons = [Button(str(n), button_value(n, event.code)) for n in range(1, len(options) + 1)]
    return Card((*spans, Span(last)), tuple(buttons) if traits.has_buttons else ())


def time_left(event: Prompt) -> str:
    return format_duration(event.expires_in, rounded=True)


def outcome(event: Prompt) -> str:
    note = one_line(event.note)
    match event.outcome:
        case "approved" if note:
            return f"Approved by default: {note}."
        case "approved":
            return f"Approved by {list_in_words([one_line(name) for name in event.approved_by], 'and')}."
        case "denied":
            return f"Denied by {one_line(event.closed_by)}" + (f": {note}" if note else ".")
        case "answered":
            return f"Answered by {one_line(event.closed_by)}: {without_heading(note[:200])}"
        case "expired":
            return "Expired."
        case "cancelled":
            return f"Cancelled: {note}."
        case None:
            return f"Approvals: {_progress(event)}"
    assert_never(event.outcome)


def remark(event: Remark) -> Card:
    name = one_line(event.person)
    if event.kind == "no_such_code":
        return plain(f"{name}, no prompt has that code. !pending lists the open ones.")
    first = event.prompts[0]
    code, again = first.code, f"read {first.code}, then answer again"
    by_code = f"add its code, as in: 1 {code}"
    text = {
        "counted": f"Counted {name}'s approval of {code}: {_progress(first)}",
        "already_counted": f"{name}, your approval of {code} is already counted: {_progress(first)}",
        "not_approver": f"{name}, you cannot decide {code}. It is still open, for {_deciders(first)}.",
        "own_request": f"{name}, you cannot approve your own request here. {code} is still open.",
        "unlinked_account": f"{name}, that did not count for {code}: to vote from another platform than "
        "the request's, this account must be listed under [people] in the config.",
        "not_offered": f"{name}, that is not one of your choices for {code}, which is still open.",
        "has_conditions": f"{name}, an approval is for the call as shown, so send only: !approve {code}",
        "unread": f"{name}, that may have been typed before this prompt appeared. Please {again}.",
        "not_the_prompt": f"{name}, that replied to another message than the prompt. Please {again}.",
        "settled": f"{code} is closed. {outcome(first)}",
        "request_waits": f"{code} is still open, so your request waits its turn. Your !stop cancels both. "
        "To ask about it now, send: !ask YOUR QUESTION",
        "which_one": f"{name}, several prompts are open. Reply to the one you mean, or {by_code}",
        "other_thread": f"{name}, nothing is open here. Answer in the prompt's own thread, or {by_code}",
        "pending": "Waiting for an answer:",
    }[event.kind]
    listed = event.prompts if event.kind in ("which_one", "other_thread", "pending") else ()
    spans = [Span(text)]
    for each in listed[:_MOST_LISTED]:
        call = without_heading(one_line(each.call))
        spans.append(Span(f"\n{each.code}, asked by {one_line(each.requester)}, {each.tool}: "))
        spans.append(Span(call if len(call) <= 80 else f"{call[:80]} …", "code"))
        spans += [Span(f" ({time_left(each)} left)")] if event.kind == "pending" else []
    if len(listed) > _MOST_LISTED:
        spans.append(Span(f"\nand {len(listed) - _MOST_LISTED} more"))
    return Card(tuple(spans))


def _progress(event: Prompt) -> str:
    def part(quorum: Quorum) -> str:
        whose = (
            f" from {describe_approvers(quorum.approvers, one_line(event.requester))}"
            if len(event.quorums) > 1
            else ""
        )
        return f"{min(quorum.counted, quorum.needed)} of {quorum.needed}{whose}"

    so_far = f" ({one_line(', '.join(event.approved_by))})" if event.approved_by else ""
    return "; ".join(map(part, event.quorums)) + f"{so_far}."


def _deciders(event: Prompt) -> str:
    names = list(dict.fromkeys(name for quorum in event.quorums for name in quorum.approvers))
    if event.self_approval and event.requester_votes:
        return describe_approvers(names, one_line(event.requester))
    others = (
        describe_approvers([name for name in names if name != "requester"], one_line(event.requester))
        or "nobody"
    )
    return f"{others} other than {one_line(event.requester)}" if event.requester_votes else others


def _sentence(text: str) -> str:
    return text[0].upper() + text[1:] if text.startswith(("an ", "any ", "anyone ")) else text
