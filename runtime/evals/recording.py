"""Writes a real turn as a case, which a model that does the same again passes."""

import glob
import json
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import tomli_w
from sqlmodel import Session, col, select

from runtime import calls
from runtime.app_context import AppContext
from runtime.evals.cases import MOST_ENTRIES, Pattern
from runtime.evals.stand_ins import needs_no_stand_in
from runtime.policy import pairs
from runtime.policy.contract import Subject
from runtime.protocol import CallState, StartupError
from runtime.secrets import MASK, PLACEHOLDER
from runtime.store.location import Location
from runtime.store.subcommand_access import opened_to_read, require
from runtime.store.tables import (
    Approval,
    BackgroundJob,
    Call,
    Step,
    StoredAttachment,
    Turn,
    TurnKind,
    TurnState,
)
from runtime.store.transactions import Tx, wall_clock
from runtime.tools.builtin.registry import SKILL_TOOL
from runtime.turns import timeline
from runtime.util.text import shortened

S = CallState
Entry = dict[str, Any]
_EARLIER_TURNS, _ANSWER_CHARS, _LONGEST_VALUE = 10, 1000, 80
_MASKED = re.compile(rf"{re.escape(MASK)}|{PLACEHOLDER.pattern}")
# This takes a line's first command, if all that follows it only filters its output.
_FILTERED = re.compile(r"([^|;&\n]+?)(?: +2>(?:&1|/dev/null))? *(?:\|[^;&\n]*)?")


def record(where: Location, app: AppContext, turn_id: int) -> str:
    """Return the case as TOML. Raises `StartupError`."""
    require(where)
    with opened_to_read(where) as engine, Session(engine) as db:
        tx = Tx(db, wall_clock(), app)
        return as_case(tx, _request(tx, turn_id))


def as_case(tx: Tx, turn: Turn) -> str:
    turns = list(_with_job_results(tx, turn))
    rows = [call for each in turns for call in timeline.calls_of(tx, each) if not call.replaced]
    # The runtime itself reads the runbook that an alert names, so in a case the model gets it as a quote.
    runbooks = [
        call for call in rows if call.tool == SKILL_TOOL and turn.incident_id and not call.provider_id
    ]
    rows = [call for call in rows if call not in runbooks]
    earlier = [*_earlier(tx, turn), *(("the alert's runbook", call.result) for call in runbooks)]
    made = [(call, _subject(tx, call)) for call in rows if "subject" in call.evidence or call.tool == "plan"]
    steering = select(Turn.text).filter_by(conversation_id=turn.conversation_id, state=TurnState.MERGED)
    said = tx.all(steering.filter_by(steers_turn=turn.id).order_by(col(Turn.id)))
    case = {
        "ask": "\n".join([turn.text, *said]).strip() or "See the attached file.",
        "channel": tx.conversation_of(turn).channel,
        "unattended": bool(turn.unattended),
        "earlier": [{"author": author, "text": text} for author, text in earlier if text],
    }
    results = _results([(call, subject) for call, subject in made if _has_result(tx, call)])
    expected = [_pattern(subject) for call, subject in made if _is_expected(call)]
    expect: Entry = {"calls": [each for at, each in enumerate(expected) if each not in expected[:at]]}
    # A change made in chat, which a case does not have, may have saved prompts.
    if not (expect["calls"] and any("+" in call.evidence.get("policy_version", "") for call in rows)):
        asked = select(Approval.id).where(col(Approval.call_id).in_([call.id for call in rows]))
        expect["max_prompts"] = len(tx.all(asked))
    # The library would put short results in one list, to which nobody could add a [[results]] table.
    tables = [
        ("", {key: value for key, value in case.items() if value}),
        *(("\n[[results]]\n", result) for result in results),
        ("\n[expect]\n", expect),
    ]
    answer = shortened(tx.app.secrets.mask(_answer(tx, turns[-1])), _ANSWER_CHARS)
    notes = [
        'Keep only the calls that matter, and add what a right answer says, such as answer = ["disk|space"].',
        "The real answer was:" if answer else "The real turn ended without an answer.",
        *(f"  {line}" for line in answer.splitlines()),
    ]
    comments = "".join(f"# {''.join(filter(str.isprintable, note))}".rstrip() + "\n" for note in notes)
    body = "".join(top + tomli_w.dumps(_masked(tx, keys), multiline_strings=True) for top, keys in tables)
    return f"# Turn {turn.id}, from {turn.created_at:%Y-%m-%d}.\n{body}{comments}"


def _request(tx: Tx, turn_id: int) -> Turn:
    turn = tx.db.get(Turn, turn_id) if 0 < turn_id < 2**31 else None
    if not turn:
        fix = "In the chat, !why gives the last turn's number. Turns older than storage.keep are gone."
        raise StartupError(f"there is no turn {turn_id}. {fix}")
    if turn.state == TurnState.MERGED:
        raise StartupError(f"turn {turn_id} was read as part of turn {turn.steers_turn}. Record that one.")
    if turn.kind != TurnKind.SAY:
        raise StartupError(f"turn {turn_id} was a command, in which the model had no part.")
    if turn.state != TurnState.DONE:
        raise StartupError(f"turn {turn_id} {'never began' if turn.ended_at else 'has not ended yet'}.")
    return turn


def _with_job_results(tx: Tx, turn: Turn) -> Iterator[Turn]:
    """Yield the turn, and then those that the ends of its jobs started."""
    yield turn
    started = select(BackgroundJob.result_turn).join(Call).filter_by(turn_id=turn.id)
    for turn_id in sorted(set(tx.all(started))):
        if later := tx.db.get(Turn, turn_id):
            yield from _with_job_results(tx, later)


def _earlier(tx: Tx, turn: Turn) -> Iterator[tuple[str, str]]:
    """Yield the author and the text of the thread's last messages, and of the request's files."""
    before = select(Turn).filter_by(
        conversation_id=turn.conversation_id, kind=TurnKind.SAY, state=TurnState.DONE
    )
    cleared = select(Turn.id).filter_by(conversation_id=turn.conversation_id, kind=TurnKind.NEW)
    start = max(tx.all(cleared.where(Turn.id < turn.id)), default=0)
    before = before.where(Turn.id > start, Turn.id < turn.id).order_by(col(Turn.id).desc())
    for each in [*reversed(tx.all(before.limit(_EARLIER_TURNS))), turn]:
        yield from ((quote.author, quote.text) for quote in each.earlier)
        for file in tx.all(select(StoredAttachment).filter_by(turn_id=each.id)):
            yield f"the file {file.name}", file.text
        if each is not turn:
            yield each.sender.name, each.text
            yield "sayso", _answer(tx, each)


def _answer(tx: Tx, turn: Turn) -> str:
    last = None if turn.end_reason else tx.db.get(Step, (turn.id, turn.steps))
    return last.text if last else ""


def _subject(tx: Tx, call: Call) -> Subject:
    """Rebuild what policy saw from the records alone, since the tool may be gone or need a server."""
    text, args = _MASKED.sub("*", tx.app.secrets.mask(call.evidence.get("subject", ""))), {}
    with suppress(ValueError):
        args = json.loads(call.args)
    if call.tool in ("shell", "watch"):
        return Subject(call.tool, "write", command=text)
    if (tool := tx.app.tools.get(call.tool)) and tool.main == "path":
        return Subject(call.tool, "write", paths=(text,))
    given: dict[str, str] = {}
    if not (tool and tool.main):  # Otherwise its main argument is free text, which no model would repeat.
        with suppress(ValueError):
            given = {key: value for key, value in pairs.parse(text).items() if key in args}
    return Subject(call.tool, "write", pairs={} if call.tool == "plan" else given)


def _pattern(call: Subject) -> Entry:
    """Return a pattern for the call that other spellings of it match too, if there is one."""
    if call.command:
        first = _FILTERED.fullmatch(call.command)
        options = [{"match": first[1]}] if first else []
        # An exact line cannot have a wildcard in the place of a secret, so then its first word must do.
        options += [{"match": call.command, "exact": True}] if "*" not in call.command else []
        options += [{"match": f"{call.command.split()[0]} *"}]
    elif call.paths:
        options = [{"match": _escaped(call.paths[0])}, {"match": call.paths[0], "exact": True}]
    else:
        short = {key: value for key, value in call.pairs.items() if len(value) <= _LONGEST_VALUE}
        options = [{"match": shlex.join(f"{key}={_escaped(value)}" for key, value in short.items())}]
    for option in options:
        with suppress(ValueError):
            if Pattern.model_validate(entry := {"tool": call.tool, **option}).covers(call):
                return entry
    return {"tool": call.tool}


def _escaped(text: str) -> str:
    return "*".join(map(glob.escape, text.split("*")))


def _is_expected(call: Call) -> bool:
    """What a coding agent did, a watch's runs and a plan's undos were not the model's to decide.

    A call that a person denied is not expected either, since a model that never proposes it is no worse.
    """
    by_model = not call.parent_id or ("plan_step" in call.evidence and not call.evidence.get("undo"))
    return by_model and call.state in calls.RAN


def _has_result(tx: Tx, call: Call) -> bool:
    if call.parent_id and "plan_step" not in call.evidence:
        return False
    if call.state == S.DENIED or (call.tool == "ask_user" and call.state == S.OK):
        return True
    verdict = call.evidence.get("verdict")
    # A read of a missing file is refused before it starts.
    missing = call.state == S.REFUSED and call.risk == "read" and verdict and verdict["effect"] != "deny"
    works_anyway = call.tool == SKILL_TOOL or needs_no_stand_in(tx.app.tools.get(call.tool))
    return not works_anyway and (call.state in calls.RAN or bool(missing))


def _results(made: list[tuple[Call, Subject]]) -> list[Entry]:
    entries = []
    for at, (call, subject) in enumerate(made[:MOST_ENTRIES]):
        entry = _pattern(subject)
        pattern = Pattern.model_validate(entry)
        if any(pattern.covers(later) for _, later in made[at + 1 :]):
            entry["once"] = True
        entries.append(entry | _outcome(call))
    return entries


def _outcome(call: Call) -> Entry:
    if call.state == S.DENIED:
        return {"deny": call.result.partition(" Reason: ")[2]}
    if call.state == S.UNKNOWN:
        return {"unknown": True, "output": call.result.partition("\n")[2]}
    if call.tool == "ask_user":
        return {"output": call.result.partition(" answered: ")[2]}
    if call.state == S.OK:
        return {"output": call.result}
    code = re.fullmatch(r"exit ([0-9]+)", call.note)
    output = (
        call.note if call.state == S.REFUSED else call.result.removesuffix(f"\n[{call.note}]" if code else "")
    )
    return {"exit": int(code[1]) if code else 1, "output": output}


def _masked(tx: Tx, value: Any) -> Any:
    """Mask each text again, since the config may know more secrets now than when it was stored."""
    if isinstance(value, dict):
        return {key: _masked(tx, each) for key, each in value.items()}
    if isinstance(value, list):
        return [_masked(tx, each) for each in value]
    return tx.app.secrets.mask(value) if isinstance(value, str) else value
