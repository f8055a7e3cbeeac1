"""Describes an earlier turn from its records: who asked, what was called, who approved and how it ended."""

from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from sqlmodel import Session, col, select

from runtime import calls
from runtime.access import HOOK
from runtime.app_context import AppContext
from runtime.protocol import CallState
from runtime.store.history_index import LOOKUP_TOOLS, values_in
from runtime.store.tables import Call, Step, Turn, TurnKind
from runtime.util.search_words import Term, words_of
from runtime.util.text import counted, list_in_words

NO_PERMISSION = "These are records. An earlier approval allows nothing now."
_CALLS_READ, _CALLS_SHOWN = 100, 6
_REQUEST_CHARS, _CALL_CHARS, _ANSWER_CHARS = 200, 200, 500
_SEARCHED_CHARS = 20_000
_OUTCOMES = {
    CallState.OK: "succeeded",
    CallState.STARTED: "still running",
    CallState.UNKNOWN: "outcome unknown",
    CallState.EXPIRED: "expired and did not run",
    CallState.CANCELLED: "cancelled and did not run",
}


def local_time(app: AppContext, moment: datetime) -> str:
    return f"{moment.astimezone(ZoneInfo(app.settings.schedules.timezone)):%Y-%m-%d %H:%M %Z}"


def describe(db: Session, app: AppContext, turn: Turn, terms: Sequence[Term]) -> str:
    lines = [f"{local_time(app, turn.created_at)}, {_origin(turn)}"]
    if turn.kind == TurnKind.SAY:
        lines.append(f"  Request: {_excerpt(app.secrets.mask(turn.text[:_SEARCHED_CHARS]), terms)}")
    return "\n".join(lines + [f"  {line}" for line in what_was_done(db, app, turn, terms)])


def what_was_done(db: Session, app: AppContext, turn: Turn, terms: Sequence[Term] = ()) -> list[str]:
    """List the turn's calls and its answer. Older records may hold secrets, so all is masked again."""
    mask = app.secrets.mask
    query = select(Call).filter_by(turn_id=turn.id, replaced=False).where(col(Call.tool).not_in(LOOKUP_TOOLS))
    made = db.exec(query.order_by(col(Call.step).desc()).limit(_CALLS_READ)).all()

    def importance(call: Call) -> tuple[bool, bool]:
        return "code" in call.evidence or call.risk == "write", _has_any(call.args + call.result, terms)

    shown, lines = sorted(made, key=importance, reverse=True)[:_CALLS_SHOWN], []
    for call in sorted(shown, key=lambda call: (call.step, call.position, call.part)):
        what = call.summary if len(call.args) > _SEARCHED_CHARS else values_in(call.args)
        lines.append(f"{calls.label(call)}: {_line(mask(what), _CALL_CHARS)}")
        lines.append(f"  {_line(mask(_outcome(call, made)), _CALL_CHARS)}")
        if call.state in calls.RAN and _has_any(call.result, terms):
            lines.append(f"  Output: {_excerpt(mask(call.result), terms)}")
    if len(made) > len(shown):
        lines.append(f"({counted(len(made) - len(shown), 'other call')} not shown)")
    last = select(Step.text).filter_by(turn_id=turn.id).order_by(col(Step.number).desc()).limit(1)
    if turn.ending:
        lines.append(f"It ended early: {_line(turn.ending, _CALL_CHARS)}.")
    elif answer := db.exec(last).first():
        lines.append(f"Answer: {_line(mask(answer[:_SEARCHED_CHARS]), _ANSWER_CHARS)}")
    return lines


def _origin(turn: Turn) -> str:
    if turn.sender.account.startswith(HOOK):
        return f"an alert from {turn.sender.account.removeprefix(HOOK)}"
    return f"{'scheduled' if turn.schedule_id else 'asked'} by {_line(turn.sender.name, _CALL_CHARS)}"


def _outcome(call: Call, made: Sequence[Call]) -> str:
    if call.state == CallState.DENIED:
        return call.result  # It names the person and their reason.
    outcome = _OUTCOMES.get(CallState(call.state), call.state) + (call.note and f" ({call.note})")
    outcome += call.check and f"; its check: {call.check}"
    asked = next((each for each in made if each.id == call.evidence.get("approved_with")), call).evidence
    if (cleared_by := asked.get("cleared_by")) == "silence":
        return f"Nobody objected in time; {outcome}"
    if cleared_by:
        names = {vote.get("account"): vote.get("name") for vote in asked.get("votes", ())}
        return (
            f"Approved by {list_in_words([names.get(each) or each for each in cleared_by], 'and')}; {outcome}"
        )
    return f"Ran unasked; {outcome}" if CallState.STARTED in call.evidence["times"] else outcome.capitalize()


def _has_any(text: str, terms: Sequence[Term]) -> bool:
    """This is quicker than the index's own matching, and only chooses what to show."""
    folded = text.casefold() if terms else ""
    return any(term.typed.casefold() in folded for term in terms)


def _excerpt(text: str, terms: Sequence[Term]) -> str:
    """Return the part of the text that begins a little before its best line for the terms."""
    if len(text) <= _REQUEST_CHARS:
        return _line(text, _REQUEST_CHARS)
    lines = [line for line in text.splitlines() if _has_any(line, terms)][:20] or [text]
    best = max(lines, key=lambda line: sum(term.is_in(words_of(line[:500])) for term in terms))
    places = [at for term in terms if (at := best.lower().find(term.typed.lower())) >= 0]
    start = max(0, min(places, default=0) - _REQUEST_CHARS // 3)
    return ("… " if start else "") + _line(best[start:], _REQUEST_CHARS)


def _line(text: str, most: int) -> str:
    """Stored text stays on one line, so that it cannot pass for a line of the records."""
    line = " ".join(text[: 4 * most].split()).encode(errors="replace").decode()
    return line if len(line) <= most else f"{line[:most]} …"
