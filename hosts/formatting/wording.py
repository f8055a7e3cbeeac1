"""Everything that the bot says in its own voice about calls and prompts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import assert_never

from hosts.contract import Button, Card, Span, Task, Traits
from hosts.formatting.safety import one_line, visible, without_heading
from runtime.protocol import (
    CallResult,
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
from runtime.util.text import ROLES, describe_approvers, describe_channel, list_in_words
from runtime.util.typed_answers import button_value

_STATES = {
    CallState.STARTED: "⏳ Running {}",
    CallState.OK: "✓ Ran {}",
    CallState.SHARED: "✓ Already ran {}",
    CallState.FAILED: "✗ {} failed",
    CallState.REFUSED: "✗ Did not run {}",
    CallState.DENIED: "✗ Denied {}",
    CallState.EXPIRED: "✗ The wait expired for {}",
    CallState.CANCELLED: "✗ Cancelled {}",
    CallState.STOPPED: "■ Stopped {}",
    CallState.UNKNOWN: "? Interrupted {}",
}
# "Ran policy" is not English, so each of these tools has a noun, and its own words for having succeeded.
_OWN_TOOLS = {
    "policy": ("the policy change", "✓ Changed the policy"),
    "unfreeze": ("the lifting of the freeze", "✓ Lifted the freeze"),
    "undo_files": ("the undo", "✓ Restored files"),
    "ask_user": ("the question", "✓ Asked"),
    "remember": ("the new note", "✓ Saved a note"),
    "schedule": ("the new schedule", "✓ Added a schedule"),
}
_RESULTS = {
    CallState.OK: "it ran",
    CallState.FAILED: "it failed",
    CallState.STOPPED: "it was stopped before it finished",
    CallState.UNKNOWN: "unknown, so it may have taken effect",
}
_CHECKS = {
    "verified": ", and its check passed",
    "failed": ", but its check failed",
    "not checked": ", but it could not be checked",
}
_MOST_MENTIONED = 20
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
    summary, tool = _quoted(call.summary), without_heading(one_line(call.tool)[:64])
    name, done = _OWN_TOOLS.get(tool, (tool, ""))
    words = done if done and call.state is CallState.OK else _STATES[call.state].format(name)
    spans = [Span(lead + words.replace("✗ the ", "✗ The "))]
    spans += [Span(": "), Span(summary, "code")] if summary else []
    spans += [Span(f" ({_quoted(call.note).rstrip('.')})")] if call.note else []
    spans += [Span("\n"), Span(_quoted(call.error), "code")] if call.error.strip() else []
    return tuple(spans)


def _quoted(text: str) -> str:
    return without_heading(one_line(text))


def checked(event: Checked) -> Card:
    lead = {"verified": "✓ Verified", "failed": "✗ Verification failed for", "not checked": "? Not checked:"}
    spans = [Span(f"{lead[event.verdict]} {event.tool} "), Span(one_line(event.summary), "code")]
    spans += [Span(without_heading(event.output.strip()), "block")] if event.output.strip() else []
    return Card(tuple(span for span in spans if span.text))


def stopped(event: Stopped) -> Card:
    text = f"Stopped by {one_line(event.by)}. "
    if not event.ran:
        return plain(text + "No call had started.")
    lines = (span for call in event.ran for span in _call_line(replace(call, note="", error=""), "\n"))
    return Card((Span(text + "These calls had started, and may have taken effect:"), *lines))


def failure(event: Failure) -> Card:
    return plain(f"⚠ {event.layer}: {visible(event.what)} {event.fix}")


def notice(event: Notice) -> Card:
    block = (Span(without_heading(visible(event.block)), "block"),) if event.block else ()
    return Card((Span(without_heading(visible(event.text))), *block))


def prompt(event: Prompt, place: Place, traits: Traits, link: str = "") -> Card:
    """`link` leads to the request's conversation."""
    if event.options is not None:
        return _question(event, event.options, traits, link)
    head = f"{_on_label(event)}, asked by {one_line(event.requester)}{_where(event, place)}"
    head += f"\n{event.tool}:" + (event.title and f" {_quoted(event.title)}")
    call = Span(visible(event.call), "block")
    if event.outcome:
        lead = Span(f"{outcome_and_result(event)}\n")
        return Card((lead, Span(event.code + head), call, *_lines(_purpose(event, link))))
    facts = [f"Needs approval because {one_line(event.why)}"]
    facts += [f"Changed: {one_line(', '.join(event.changed))}"] if event.changed else []
    facts += ["The alert has resolved, so this may no longer be needed."] if event.alert_resolved else []
    spans = [Span(f"Approval needed ({event.code}){head}"), call]
    spans += [*_lines([*map(Span, facts), *_purpose(event, link)]), Span("\n")]
    if event.origin and event.origin.last_words:
        words = without_heading(visible(event.origin.last_words))
        spans += [Span("The agent's last words (unchecked):"), Span(words, "block")]
        spans.append(Span("To question the agent first, send !ask YOUR QUESTION\n"))
    spans += _mentions(event)
    choices = ["1 Approve", "2 Deny"]
    buttons = [
        Button("Approve", button_value(Choice.APPROVE, event.code), "approve"),
        Button("Deny", button_value(Choice.DENY, event.code), "deny"),
    ]
    if event.can_remember:
        choices.append("3 Approve, and allow exactly this here for an hour (admins)")
        buttons.append(Button("Allow for an hour", button_value(Choice.REMEMBER, event.code)))
    last = Span("\n".join([*choices, f"{_who_and_how(event, traits)} {time_limit(event)}"]))
    return Card((*spans, last), tuple(buttons) if traits.has_buttons else ())


def _mentions(event: Prompt) -> list[Span]:
    people = event.mentions[:_MOST_MENTIONED]
    spans = [Span(f"{one_line(_spelt(event, who.name))} ", "mention", who.account) for who in people]
    return [*spans, Span("\n")] if spans else []


def _lines(spans: Sequence[Span]) -> list[Span]:
    """Put each span on a line of its own."""
    return [each for span in spans for each in (Span("\n"), span)][1:]


def _on_label(event: Prompt) -> str:
    return event.label and f" on {event.label}"


def _where(event: Prompt, place: Place) -> str:
    if event.origin and not event.origin.place:
        return " in a direct chat"
    return "" if event.label or event.channel == place.channel else f" in {describe_channel(event.channel)}"


def _purpose(event: Prompt, link: str) -> list[Span]:
    spans = [Span(f"For: {_quoted(event.origin.request)}")] if event.origin and event.origin.request else []
    return [*spans, Span("Open the conversation", "link", link)] if link else spans


def _who_and_how(event: Prompt, traits: Traits) -> str:
    by_number = f"{traits.gesture or 'reply'} with a number"
    needs_saying = traits.gesture or not traits.has_buttons
    if len(event.quorums) == 1:
        progress = f"Approvals: {_progress(event)}\n" if event.quorums[0].needed > 1 else ""
        return f"{progress}{_sentence(_deciders(event))} can {by_number if needs_saying else 'decide'}."
    text = f"It needs each of these: {_progress(event)}"
    if event.requester_votes and not event.self_approval:
        text += f" {_sentence(one_line(event.requester))} cannot approve it."
    return f"{text} To answer, {by_number}." if needs_saying else text


def _question(event: Prompt, options: Sequence[str], traits: Traits, link: str) -> Card:
    # The words are the model's or a server's, so they go in a block, where they cannot pass for ours.
    numbered = [f"{number} {one_line(option)}" for number, option in enumerate(options, 1)]
    words = Span(without_heading("\n".join([visible(event.call.strip()), *numbered])), "block")
    source = f"{_on_label(event)}, from {'the agent' if event.tool == 'ask_user' else event.tool}"
    purpose = _lines(_purpose(event, link))
    if event.outcome:
        return Card((Span(f"{outcome(event)}\n"), Span(f"{event.code}{source}:"), words, *purpose))
    ways = ["a number"] * bool(options) + ["an answer in words"] * event.takes_text
    gesture = f"{traits.gesture or 'reply'} with {' or '.join(ways)}"
    last = f"{_sentence(_deciders(event))} can {gesture}. {time_limit(event)}"
    buttons = [Button(str(n), button_value(n, event.code)) for n in range(1, len(options) + 1)]
    spans = (
        Span(f"Question ({event.code}){source}"),
        words,
        *purpose,
        *[Span("\n")] * bool(purpose),
        *_mentions(event),
        Span(last),
    )
    return Card(spans, tuple(buttons) if traits.has_buttons else ())


def time_limit(event: Prompt) -> str:
    return f"Runs in {_time_left(event)} unless denied." if event.veto else f"Expires in {_time_left(event)}."


def _time_left(event: Prompt) -> str:
    return format_duration(event.expires_in, rounded=True)


def outcome_and_result(event: Prompt) -> str:
    return outcome(event) + (f"\n{_result(event.result, bool(event.origin))}" if event.result else "")


def _result(result: CallResult, stands_alone: bool) -> str:
    if result.state is CallState.UNKNOWN and stands_alone:
        text = "Outcome unknown: it may have taken effect"
    else:
        text = f"Result: {_RESULTS.get(result.state, 'it did not run')}"
    text += f" ({_quoted(result.note).rstrip('.')})" if result.note else ""
    text += f"{_CHECKS.get(result.check, '')}."
    return f"{text}\n{_quoted(result.error)}" if result.error else text


def outcome(event: Prompt) -> str:
    note = one_line(event.note)
    match event.outcome:
        case "approved" if note:
            return f"Approved by default: {note}."
        case "approved":
            return f"Approved by {list_in_words([one_line(name) for name in event.approved_by], 'and')}."
        case "denied":
            return f"Denied by {one_line(event.closed_by)}" + (f": {without_heading(note)}" if note else ".")
        case "answered":
            return f"Answered by {one_line(event.closed_by)}: {without_heading(note[:200])}"
        case "expired":
            return "Expired." + f" To ask again, send !retry {event.code}" * event.can_retry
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
        "the request's, an admin must link this account to you, under [people] in the config.",
        "not_offered": f"{name}, that is not one of your choices for {code}, which is still open.",
        "has_conditions": f"{name}, an approval is for the call as shown, so send only: !approve {code}",
        "has_words": f"{name}, nothing was decided, because a number counts only by itself. To deny with a "
        f"reason, send: !deny {code if len(event.prompts) == 1 else 'CODE'} REASON\n"
        "If that was a new request, begin it with a word. Still open:",
        "unread": f"{name}, that may have been typed before this prompt appeared. Please {again}.",
        "not_the_prompt": f"{name}, that replied to another message than the prompt. Please {again}.",
        "settled": f"{code} is closed. {outcome(first)}",
        "request_waits": f"{code} is still open, so your request waits its turn. Your !stop cancels both. "
        "To ask about it now, send: !ask YOUR QUESTION",
        "which_one": f"{name}, several prompts are open. Reply to the one you mean, or {by_code}",
        "other_thread": f"{name}, nothing is open here. Answer in the prompt's own thread, or {by_code}",
        "pending": "Waiting for an answer:",
    }[event.kind]
    listed = event.prompts if event.kind in ("which_one", "other_thread", "has_words", "pending") else ()
    spans = [Span(text)]
    for each in listed[:_MOST_LISTED]:
        call = without_heading(one_line(each.call))
        spans.append(
            Span(f"\n{each.code}{_on_label(each)}, asked by {one_line(each.requester)}, {each.tool}: ")
        )
        spans.append(Span(call if len(call) <= 80 else f"{call[:80]} …", "code"))
        spans += [Span(f" ({_time_left(each)} left)")] if event.kind == "pending" else []
    if len(listed) > _MOST_LISTED:
        spans.append(Span(f"\nand {len(listed) - _MOST_LISTED} more"))
    return Card(tuple(spans))


def _progress(event: Prompt) -> str:
    def part(quorum: Quorum) -> str:
        whose = f" from {_approvers(event, quorum.approvers)}" if len(event.quorums) > 1 else ""
        return f"{min(quorum.counted, quorum.needed)} of {quorum.needed}{whose}"

    so_far = f" ({one_line(', '.join(event.approved_by))})" if event.approved_by else ""
    return ", and ".join(map(part, event.quorums)) + f"{so_far}."


def _deciders(event: Prompt) -> str:
    requester = one_line(event.requester)
    may_approve_own = event.self_approval and event.requester_votes
    groups = [
        _approvers(event, [name for name in quorum.approvers if may_approve_own or name != "requester"])
        or "nobody"
        for quorum in event.quorums
    ]
    text = ", together with ".join(groups)
    return f"{text} other than {requester}" if event.requester_votes and not event.self_approval else text


def _approvers(event: Prompt, entries: Sequence[str]) -> str:
    names = [entry if entry in ROLES else _spelt(event, entry) for entry in entries]
    return describe_approvers(names, one_line(event.requester))


def _spelt(event: Prompt, person: str) -> str:
    """Spell a name from [people] as the rest of the card does. People who write bring their own capitals."""
    shown = (event.requester, *event.approved_by)
    return next((one_line(name) for name in shown if name.casefold() == person.casefold()), person)


def _sentence(text: str) -> str:
    return text[0].upper() + text[1:] if text.startswith(("an ", "any ", "anyone ", "the ")) else text
