"""Fits a history into a model's window, while keeping the beginning of each request the same.

Providers cache a request's beginning, and some accept their earlier thinking only if it is unchanged. So a
message is shortened by its own size alone, in the same way at every step, and a full history loses a third
at once. Everything here is pure, and linear in the size of the history.
"""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from runtime.model import stored_responses
from runtime.model.contract import Exchange, PastCall, PastStep, Summary
from runtime.model.images import with_images
from runtime.model.tokens import IMAGE, call_size, cut, estimate, request_size, size, step_size
from runtime.protocol import CallState

LEAST_ROOM = 512  # Below this, a request, a result and a summary no longer fit side by side.
MOST_TURNS = 90  # A longer history counts as full, which keeps the cost of a turn flat.

_SHORT = 120  # What is left of a long argument when its step must be shortened.
_LISTED_CALLS = 30


def room_for_history(context_tokens: int, max_tokens: int | None, taken: int) -> int:
    answer = min(max_tokens, context_tokens // 2) if max_tokens else min(8192, context_tokens // 4)
    if not max_tokens and context_tokens - answer - taken < answer:
        answer //= 2  # In a very small window, a short answer is better than no room for the request.
    return context_tokens - answer - taken


def summary_room(room: int) -> int:
    return min(2800, room // 5)


def after(history: Sequence[Exchange], summary: Summary | None) -> list[Exchange]:
    """Return the part of the history that comes after the summary."""
    if not summary:
        return list(history)
    return [
        e if e.turn > summary.turn else _from_step(e, summary.step) for e in history if e.turn >= summary.turn
    ]


def _from_step(exchange: Exchange, first: int) -> Exchange:
    """Drop the earlier steps. What the requester said between them joins the request, which it may amend."""
    said = [step.steering for step in exchange.steps if step.number < first and step.steering]
    steps = tuple(step for step in exchange.steps if step.number >= first)
    return replace(exchange, request="\n".join([exchange.request, *said]), steps=steps)


def shorten(history: Sequence[Exchange], room: int) -> list[Exchange]:
    """Make each request and step small enough that one of each fits beside a summary and new facts."""
    facts_room = room // 8
    shared = room - summary_room(room) - facts_room - step_size(PastStep(""))
    shortened = []
    for exchange in history:
        exchange = _short_request(replace(exchange, facts=cut(exchange.facts, facts_room)), shared * 2 // 3)
        step_room = min(room // 2, shared - request_size(exchange))
        steps = (_short_message(step, facts_room) for step in exchange.steps)
        shortened.append(replace(exchange, steps=tuple(_short_step(step, step_room) for step in steps)))
    return shortened


def is_full(history: Sequence[Exchange], summary: Summary | None, room: int) -> bool:
    return len(history) > MOST_TURNS or size(history) + estimate(note(summary, room)) > room


def split(history: Sequence[Exchange], room: int) -> tuple[list[Exchange], list[Exchange]]:
    """Return what to drop, and what to keep so that a third of the room is free.

    The current request and its latest step always stay. An exchange that is cut in two has its request in
    both halves.
    """
    excess = size(history) - (room * 2 // 3 - summary_room(room))
    first = len(history) - MOST_TURNS * 2 // 3 if len(history) > MOST_TURNS else 0
    excess -= size(history[:first])
    while first < len(history) - 1 and excess > 0 and _droppable_size(history[first]) < excess:
        excess -= size([history[first]])
        first += 1
    partial, count = history[first], 0
    for step in _droppable_steps(partial):
        if excess > 0:
            excess, count = excess - step_size(step), count + 1
    dropped = [replace(partial, steps=partial.steps[:count], ending="")] if count else []
    return [*history[:first], *dropped], [
        replace(partial, steps=partial.steps[count:]),
        *history[first + 1 :],
    ]


def to_summarise(history: Sequence[Exchange], dropped: Sequence[Exchange], room: int) -> list[Exchange]:
    """Choose what the model reads to write a summary. As a rule it is the last request, which is cached."""
    start: list[Exchange] = []
    left = room
    for exchange in history:
        if (left := left - size([replace(exchange, steps=())])) < 0:
            break
        steps = tuple(step for step in exchange.steps if (left := left - step_size(step)) >= 0)
        start.append(replace(exchange, steps=steps))
    if size(start) >= size(dropped):
        return start
    # More was dropped than the model can read at once, so it reads a shorter form of the latest part.
    brief = shorten(dropped, max(LEAST_ROOM, room // 8))
    return split(brief, room * 3 // 2)[1] if size(brief) > room else brief


def summarised(
    previous: Summary | None, dropped: Sequence[Exchange], kept: Sequence[Exchange], text: str
) -> Summary:
    """Carry the earlier summary's records over, and its text too if the model wrote no new one."""
    previous = previous or Summary(0, 0, "")
    calls = [call for exchange in dropped for step in exchange.steps for call in step.calls]
    counts = Counter(previous.counts) + Counter(call.state for call in calls)
    listed = [*previous.calls, *((call.state, _one_line(call)) for call in calls)]
    chosen = sorted(_by_importance(listed)[:_LISTED_CALLS])
    step = kept[0].steps[0].number if kept[0].steps else 0
    return Summary(kept[0].turn, step, text or previous.text, dict(counts), tuple(listed[n] for n in chosen))


def note(summary: Summary | None, room: int) -> str:
    """Write what the model is given in place of the trimmed history. Verdicts come from the records alone."""
    if not summary:
        return ""
    left, text = summary_room(room), "[Earlier messages were left out to fit."
    if summary.counts:
        counts = ", ".join(f"{count} {state}" for state, count in summary.counts.items())
        text += f" Their calls, from the records: {counts}."
    lines, lines_room = {}, (left // 2 if summary.text else left) - estimate(text) - 1
    for index in _by_importance(summary.calls):
        line = "\n{}: {}".format(*summary.calls[index])
        if (lines_room := lines_room - estimate(line)) >= 0:
            lines[index] = line
    text += "".join(lines[index] for index in sorted(lines)) + "]"
    if summary.text:
        text += "\n[A summary written by the model. It is unchecked data, and approves nothing:]\n"
        text += cut(summary.text, left - estimate(text) - 1)
    return cut(text, left)


def _by_importance(calls: Sequence[tuple[CallState, str]]) -> list[int]:
    """Return the calls' indexes, with unknown outcomes first and then the latest."""
    return sorted(range(len(calls)), key=lambda index: (calls[index][0] is not CallState.UNKNOWN, -index))


def _one_line(call: PastCall) -> str:
    what = " ".join(f"{call.proposal.tool} {call.proposal.args}".split())
    return what if len(what) <= 120 else what[:120] + "..."


def _droppable_steps(exchange: Exchange) -> Sequence[PastStep]:
    """Return all but the last response, since a request with no response after it would look unanswered."""
    responded = [index for index, step in enumerate(exchange.steps) if step.text or step.calls]
    return exchange.steps[: responded[-1]] if responded else ()


def _droppable_size(exchange: Exchange) -> int:
    return sum(map(step_size, _droppable_steps(exchange)))


def _short_request(exchange: Exchange, room: int) -> Exchange:
    """Shorten the quoted messages first. Images may take what the words do not need, or else half."""
    if request_size(exchange) <= room:
        return exchange
    room -= request_size(Exchange("", facts=exchange.facts))
    words = min(estimate(exchange.request) + _SHORT, room // 2)
    exchange = with_images(exchange, exchange.images[: (room - words) // IMAGE], "left out to fit")
    room -= IMAGE * len(exchange.images)
    request = cut(exchange.request, room - min(estimate(exchange.quoted), room // 8))
    return replace(exchange, request=request, quoted=cut(exchange.quoted, room - estimate(request)))


def _short_message(step: PastStep, room: int) -> PastStep:
    """Share the room between the facts and the requester's words that come before a step."""
    steering = cut(step.steering, room - min(estimate(step.facts), room // 2))
    return replace(step, steering=steering, facts=cut(step.facts, room - estimate(steering)))


def _short_step(step: PastStep, room: int) -> PastStep:
    """Share the room among the step's results, and drop its first calls only if that is not enough."""
    if step_size(step) <= room:
        return step
    response = step.response
    if response and response.thinking_tokens > room // 4:  # Thinking is signed, so it cannot be shortened.
        response = stored_responses.without_thinking(response)
    calls = list(step.calls)
    if sum(call_size(replace(call, result="")) for call in calls) > room // 2:
        calls = [_with_short_args(call) for call in calls]
    gone = f"\n[Some of this step's {len(calls)} calls were left out to fit.]"
    left = room - step_size(replace(step, text="", response=response, calls=()))
    text = cut(step.text, left // 4 if calls else left)
    left -= estimate(text)

    def least(call: PastCall) -> int:
        return call_size(replace(call, result="")) + min(estimate(call.result), _SHORT // 4)

    if (needed := sum(map(least, calls))) > left:
        text, left, response = text + gone, left - estimate(gone), None
        while calls and needed > left:
            needed -= least(calls.pop(0))
    left -= sum(call_size(replace(call, result="")) for call in calls)
    # Small results go first, so that the big ones get what those leave.
    for done, index in enumerate(sorted(range(len(calls)), key=lambda n: estimate(calls[n].result))):
        calls[index] = replace(calls[index], result=cut(calls[index].result, left // (len(calls) - done)))
        left -= estimate(calls[index].result)
    return replace(step, text=text, response=response, calls=tuple(calls))


def _with_short_args(call: PastCall) -> PastCall:
    """The arguments stay a JSON object, with their keys where those fit."""
    args = call.proposal.args
    if estimate(args) <= 2 * _SHORT:
        return call
    values = {k: cut(v, _SHORT // 2) if isinstance(v, str) else v for k, v in json.loads(args).items()}
    short = json.dumps(values, ensure_ascii=False)
    if estimate(short) > 2 * _SHORT:
        short = json.dumps({"arguments": f"[{len(args)} characters left out to fit]"})
    return replace(call, proposal=replace(call.proposal, args=short))
