"""Adds to the large database what the console's pages read: people, threads, prompts, messages and totals."""

import json
import random
from datetime import UTC, datetime, timedelta

from pydantic import TypeAdapter
from sqlalchemy import func, insert, text, update

from benchmarks.large_database import BATCH, CALLS_A_TURN
from runtime.protocol import Prompt, Quorum, Text
from runtime.store import history_index, tables

CHANNELS = [f"telegram:-100{number}" for number in range(10)]
RARE = "telegram:-10099"  # It has only the oldest turn, and the oldest call in the audit log.
THREADS, LONG_CHAT, DAYS = 5000, 2000, 90
WEB = THREADS + 1  # This conversation is in the console, and has up to `LONG_CHAT` turns.


def add(connection, table, rows):
    blank = vars(table())
    rows = [blank | row for row in rows]
    for first in range(0, len(rows), BATCH):
        connection.execute(insert(table.__table__), rows[first : first + BATCH])


def spread_turns(connection, calls):
    """One turn in 100 failed, and 3 in 100 have a call that failed. One thread has a tenth of the turns."""
    turns = calls // CALLS_A_TURN
    before_chat = max(turns - LONG_CHAT, turns // 2)
    places = [("telegram", CHANNELS[number % 10], str(number)) for number in range(3, WEB)]
    rows = [dict(zip(("host", "channel", "thread"), place, strict=True)) for place in places]
    connection.execute(
        insert(tables.Conversation), [*rows, {"host": "web", "channel": "web:ana", "thread": "long"}]
    )
    for statement in (
        f"update conversation set host = 'telegram', channel = '{CHANNELS[0]}' where id = 1",
        f"update conversation set host = 'telegram', channel = '{RARE}' where id = 2",
        f"""update turn set person = 'person' || (id % 50), conversation_id = 3 + id % {THREADS - 2}
            where id > 1 and id % 10 > 0""",
        f"update turn set person = 'ana', conversation_id = {WEB} where id > {before_chat}",
        "update turn set end_reason = 'failed', ending = 'it failed' where id % 100 = 7",
        "update call set state = 'failed' where step = 2 and turn_id % 100 < 3",
    ):
        connection.execute(text(statement))


def move_audit_log(connection, calls):
    """Put the entries in the turns' channels, and the latest of one channel in the busiest thread."""
    for number, new in [*enumerate(CHANNELS), (99, RARE)]:
        old = f"slack:C{number:08}"
        moved = {"channel": new, "line": func.replace(tables.AuditEntry.line, old, new)}
        connection.execute(update(tables.AuditEntry).filter_by(channel=old).values(moved))
    latest = "select seq from auditentry where channel = :channel order by seq desc limit 5000"
    connection.execute(
        text(f"update auditentry set conversation_id = 1 where seq in ({latest})"), {"channel": CHANNELS[0]}
    )


def add_prompts_and_messages(connection, calls):
    """Each turn has a closed prompt, three messages and one request to the model."""
    now, quorums, hour = datetime.now(UTC), (Quorum(("admins",), 1),), timedelta(hours=1)
    turns = connection.execute(text("select id, conversation_id from turn order by id")).all()
    terms = tables.ApprovalRequirements(quorums, True, hour)
    said = TypeAdapter(Text).dump_json(Text("The pods ran out of **memory**. " * 5)).decode()

    def approval(turn):
        asked = Prompt(
            f"P{turn}", "Ana", CHANNELS[0], "shell", "ls", "why", quorums, True, hour, outcome="approved"
        )
        row = {"id": turn, "code": asked.code, "call_id": f"{turn}.1", "host": "telegram", "deadline": now}
        return row | {"terms": terms, "prompt": asked}

    add(connection, tables.Approval, (approval(turn) for turn, _ in turns))
    shown = {"delivered_at": now, "closed_at": now}
    add(
        connection,
        tables.PromptCopy,
        ({"approval_id": turn, "conversation_id": place, **shown} for turn, place in turns),
    )
    sent = {"kind": "Text", "event": said, "pending": False, "created_at": now, "settled_at": now}
    messages = ((turn, place, n) for turn, place in turns for n in range(3))
    add(
        connection,
        tables.Outgoing,
        (
            {
                "id": 3 * turn + n,
                "conversation_id": place,
                "turn_id": turn,
                "slot": f"text:{turn}:{n}",
                **sent,
            }
            for turn, place, n in messages
        ),
    )
    spent = {"channel": CHANNELS[0], "at": now, "model": "m", "input_tokens": 9, "output_tokens": 1}
    add(
        connection,
        tables.Spend,
        ({"id": turn, "turn_id": turn, "usd": None, "estimated": False, **spent} for turn, _ in turns),
    )


def add_plans_and_jobs(connection, calls):
    """One turn in 50 has a plan of five steps, and one in 50 a job that has ended."""
    now, turns = datetime.now(UTC), range(1, calls // CALLS_A_TURN + 1, 50)
    args = json.dumps({"title": "Restart", "steps": [{"tool": "shell", "args": {"command": "true"}}] * 5})
    for turn in turns:
        plan = {"tool": "plan", "args": args, "evidence": {"times": {}, "plan": f"{turn}.3"}}
        connection.execute(update(tables.Call).filter_by(id=f"{turn}.3").values(plan))
    times = dict.fromkeys(("started_at", "shown_at", "deadline", "ended_at"), now)
    add(connection, tables.BackgroundJob, ({"id": turn, "call_id": f"{turn}.4", **times} for turn in turns))


def add_totals(connection, calls):
    """Each turn is counted on one of `DAYS` days, for any of 10 channels, 50 people and 2 models."""
    chance, today, turns = random.Random(0), datetime.now(UTC).date(), range(calls // CALLS_A_TURN)
    days = [today - timedelta(days=turn % DAYS) for turn in turns]
    keys = {
        (day, chance.choice(CHANNELS), f"person{chance.randrange(50)}", chance.choice("ab")) for day in days
    }
    sums = {"requests": 5, "input_tokens": 20_000, "output_tokens": 900, "cached_tokens": 0, "usd": 0.07}
    sums |= {"unpriced": 0, "estimated": 0, "estimated_tokens": 0}
    names = ("day", "channel", "person", "model")
    add(connection, tables.DailySpend, (dict(zip(names, key, strict=True)) | sums for key in sorted(keys)))
    waits = {(day, float(f"{chance.lognormvariate(3.5, 1):.2g}")) for day in days}
    add(
        connection,
        tables.DailyWait,
        ({"day": d, "seconds": s, "prompts": 4, "longest": s} for d, s in sorted(waits)),
    )


def index_history(connection, calls):
    history_index.index_all(connection)


def forget_arrivals(connection, calls):
    """Each run's fake numbers its messages from the start, so they would be taken for redeliveries."""
    connection.execute(text("delete from inbox"))
    connection.execute(text("update outgoing set pending = false where pending = true"))


def settle_postgresql(connection, calls):
    if connection.dialect.name == "postgresql":
        for table in ("turn", "approval", "outgoing", "spend", "background_job"):
            connection.execute(
                text(f"select setval(pg_get_serial_sequence('{table}', 'id'), max(id)) from {table}")
            )
        connection.execute(text("analyze"))  # Autovacuum does this in a database that is in use.


PARTS = (
    spread_turns,
    move_audit_log,
    add_prompts_and_messages,
    add_plans_and_jobs,
    add_totals,
    index_history,
    settle_postgresql,
)
