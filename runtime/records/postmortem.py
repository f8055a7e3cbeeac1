"""Writes a conversation as a Markdown timeline, from its audit entries and its turns.

Whatever a person, a model, a tool or an alert wrote is put in a code span, so it cannot become markup.
"""

import json
import re
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import cache, partial
from zoneinfo import ZoneInfo

from sqlmodel import col, func, select

from runtime import calls
from runtime.audit.reader import Entry
from runtime.conversations import outbox
from runtime.records.past_calls import ENDS
from runtime.store.tables import AuditEntry, Conversation, EndReason, Step, Turn, TurnKind, TurnState
from runtime.store.transactions import Tx
from runtime.turns import provenance
from runtime.util.durations import format_duration
from runtime.util.text import printable

# A timeline is built in its command's transaction, so it reads no more than this of the latest records.
MOST_ENTRIES, MOST_CHARACTERS, MOST_TURNS = 2000, 8_000_000, 300
_PAGE = 200
_TEXT_CHARS, _MASKED_CHARS = 500, 1000
_MAY_HOLD_SECRETS = ("subject", "args", "result", "note", "answer")
_EVENTS = [
    *ENDS,
    *("alert.received", "call.waiting", "call.started", "vote.counted", "prompt.escalated", "check.ran"),
    *("question.answered", "job.started", "job.stopped", "turn.started", "turn.stopped", "model.fallback"),
]
_OUTCOMES = {
    "ok": "Succeeded",
    "failed": "**Failed**",
    "stopped": "**Stopped**",
    "unknown": "**Outcome unknown**",
}
_VOTES = {"approve": "approved", "deny": "denied", "remember": "approved, and allowed for an hour,"}
_Line = tuple[datetime, str]


def write(tx: Tx, conversation: Conversation, span: timedelta | None = None) -> str:
    """Cover the latest `span` or, with None, all since the last `!new`. It is empty if nothing happened."""
    cleared = tx.db.get(Turn, conversation.history_after)
    since = tx.now - span if span else cleared.created_at if cleared else None
    entries, entries_cut_at = _latest_entries(tx, conversation, since)
    turns = _latest_turns(tx, conversation, since)
    cuts = [at for at in (entries_cut_at, turns[0].created_at if len(turns) == MOST_TURNS else None) if at]
    mask = cache(partial(_mask, tx))  # The entries of one call repeat its text.
    entries = [_masked(entry, mask) for entry in entries]
    kept = {turn.id for turn in turns}
    lines = [
        *(line for turn in turns for line in _about_request(tx, turn)),
        *((datetime.fromisoformat(e["at"]), text) for e in entries if (text := _about_entry(e, kept))),
        *_about_endings(tx, turns),
    ]
    lines = sorted((line for line in lines if not cuts or line[0] >= max(cuts)), key=lambda line: line[0])
    if not lines:
        return ""
    zone, day = ZoneInfo(tx.app.settings.schedules.timezone), ""
    written = [
        "# Timeline",
        "",
        f"This is from the records of {_code(conversation.channel)}. Times are in {zone}.",
    ]
    if cuts:
        written.append("Earlier events are left out, as there are too many. `sayso audit export` has them.")
    for at, text in lines:
        # The offset is in the heading, so the hour that repeats when clocks go back gets its own.
        if (heading := f"## {at.astimezone(zone):%Y-%m-%d (UTC%z)}") != day:
            written += ["", day := heading, ""]
        written.append(f"- **{at.astimezone(zone):%H:%M:%S}** {text}")
    return "\n".join(written) + "\n"


def _latest_entries(
    tx: Tx, conversation: Conversation, since: datetime | None
) -> tuple[list[Entry], datetime | None]:
    """Return the entries, oldest first, and the time of the oldest if a limit kept earlier ones out."""
    query = select(AuditEntry.seq, col(AuditEntry.at), AuditEntry.line).filter_by(
        conversation_id=conversation.id
    )
    query = query.where(col(AuditEntry.event).in_(_EVENTS)).order_by(col(AuditEntry.seq).desc()).limit(_PAGE)
    entries: list[Entry] = []
    size, page = 0, tx.tuples(query)
    while page:
        for _, at, line in page:
            if since and at and at < since:
                return entries[::-1], None
            if len(entries) == MOST_ENTRIES or size > MOST_CHARACTERS:
                return entries[::-1], datetime.fromisoformat(entries[-1]["at"])
            entries.append(json.loads(line))
            size += len(line)
        page = tx.tuples(query.where(col(AuditEntry.seq) < page[-1][0]))
    return entries[::-1], None


def _latest_turns(tx: Tx, conversation: Conversation, since: datetime | None) -> list[Turn]:
    query = select(Turn).filter_by(conversation_id=conversation.id).order_by(col(Turn.id).desc())
    return [turn for turn in tx.all(query.limit(MOST_TURNS))[::-1] if not since or turn.created_at >= since]


def _masked(entry: Entry, mask: Callable[[str], str]) -> Entry:
    if entry.get("subject"):  # It is shown in place of the arguments.
        entry = entry | {"args": ""}
    return entry | {key: mask(entry[key]) for key in _MAY_HOLD_SECRETS if entry.get(key)}


def _mask(tx: Tx, text: str) -> str:
    """Older records may hold secrets. More is masked than is shown, since a cut one is not recognised."""
    return tx.app.secrets.mask(text.strip()[:_MASKED_CHARS])


def _about_request(tx: Tx, turn: Turn) -> Iterator[_Line]:
    who = _code(turn.sender.name)
    if turn.kind != TurnKind.SAY or provenance.trigger(turn) in ("alert", "job"):
        return
    verb = "added" if turn.state == TurnState.MERGED else "asked"
    lead = f"A schedule of {who} asked" if turn.schedule_id else f"{who} {verb}"
    dropped = " It was dropped before it began." if turn.state == TurnState.DROPPED else ""
    yield turn.created_at, f"{lead}: {_code(_mask(tx, turn.text))}{dropped}"


def _about_endings(tx: Tx, turns: list[Turn]) -> Iterator[_Line]:
    failures = outbox.failures(tx, [turn.id for turn in turns if turn.end_reason == EndReason.FAILED])
    last_steps = select(Step.turn_id, func.substr(Step.text, 1, _MASKED_CHARS)).join(Turn)
    last_steps = last_steps.where(Step.number == Turn.steps, col(Turn.id).in_([turn.id for turn in turns]))
    answers = dict(tx.tuples(last_steps))
    for turn in turns:
        if turn.ended_at and turn.ending:
            cause = failures[turn.id][-1].what if failures.get(turn.id) else turn.ending
            yield turn.ended_at, f"The turn ended early: {_code(cause)}"
        elif turn.ended_at and turn.kind == TurnKind.SAY and (answer := answers.get(turn.id)):
            yield turn.ended_at, f"The model answered, in its own unchecked words: {_code(_mask(tx, answer))}"


def _about_entry(entry: Entry, kept_turns: set[int]) -> str:
    code = entry.get("code", "")
    match entry["event"]:
        case "alert.received":
            severity = f" ({_code(entry['severity'])})" if entry["severity"] else ""
            return (
                f"**Alert {entry['state']}**{severity} from {_code(entry['hook'])}: {_code(entry['title'])}"
            )
        case "turn.started" if entry["trigger"] in ("alert", "job"):
            cause = "the alert" if entry["trigger"] == "alert" else "a job's result"
            return f"The model {_code(entry['model'] or '')} began to look into {cause}."
        case "turn.started" if entry["kind"] == TurnKind.SAY and entry["turn"] not in kept_turns:
            return f"A request from {_name(entry['requester'])} began. Its text is not at hand."
        case "turn.stopped":
            return f"{_name(entry['by'])} **stopped** the turn."
        case "model.fallback":
            return f"The fallback {_code(entry['model'])} answered in place of {_code(entry['instead_of'])}."
        case "call.waiting":
            return f"{_name(entry['requester'])} needed approval ({code}) for {_call(entry)}"
        case "vote.counted" if entry["voter"]["choice"] in _VOTES:
            voter = entry["voter"]
            reason = f": {_code(voter['reason'])}" if voter["reason"] else "."
            return f"{_name(voter)} {_VOTES[voter['choice']]} {code}{reason}"
        case "prompt.escalated":
            return f"{code} was escalated."
        case "question.answered":
            return f"{_name(entry['by'])} answered question {code}: {_code(entry['answer'])}"
        case "check.ran":
            return f"The check of {_code(entry['tool'])} says: {entry['check']}."
        case "job.started":
            limit = format_duration(timedelta(seconds=entry["seconds"]))
            return f"It went on in the background as job {entry['job']}, for up to {limit}."
        case "job.stopped":
            return f"{_name(entry['by'])} **stopped** job {entry['job']}."
        case "call.started" if entry.get("writes", True) and not _is_run_of_watch(entry):
            return f"Started for {_name(entry['requester'])}, {_cleared(entry)}: {_call(entry)}"
        case event if event in ENDS and not _is_run_of_watch(entry):
            result = calls.brief(entry["result"]) if entry["to"] in calls.RAN else ""
            if entry["to"] == "failed":
                result = calls.error_line(entry["result"], entry["note"])
            said = {"Note": entry["note"], "Result": result}
            details = "".join(f" {label}: {_code(text)}." for label, text in said.items() if text)
            return f"{_OUTCOMES.get(entry['to'], entry['to'].capitalize())}: {_call(entry)}.{details}"
    return ""


def _is_run_of_watch(entry: Entry) -> bool:
    """A watch can run thousands of times, and its own last entry says how it ended."""
    return "job" in entry and "parent" in entry


def _cleared(entry: Entry) -> str:
    if entry.get("cleared_by") == "silence":
        return "as nobody objected"
    return "with approval" if entry.get("cleared_by") else "as policy allows"


def _call(entry: Entry) -> str:
    text = entry.get("subject") or entry["args"]
    if entry.get("plan") == entry["call"]:
        text = entry["judged_on"][0]["subjects"][0]["pairs"]["title"] if "judged_on" in entry else text
    step = f"{entry['plan_label']}, " if "plan_label" in entry else ""
    return f"{step}{_code(entry['tool'])} {_code(text)}"


def _name(person: Entry) -> str:
    return _code(person["name"] or person["person"])


def _code(text: str) -> str:
    """Put the text on one line, in a code span that nothing inside it can end."""
    line = printable(text.strip()[:_TEXT_CHARS]) + ("…" if len(text.strip()) > _TEXT_CHARS else "")
    ticks = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{ticks} {line} {ticks}" if "`" in line or not line else f"`{line}`"
