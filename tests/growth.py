"""Grows a database by copying the rows of real turns, and counts the work that its queries do."""

from collections import Counter
from contextlib import contextmanager

from sqlalchemy import Engine, event
from sqlmodel import SQLModel

from tests.fakes import alert_samples
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.stage import shell

_TOKEN = "growth-marker-token-of-the-hook"
_STEP = 100  # A copy's ids are this far from those of the last, which leaves room for the originals.
_NUMBER, _NAME = f"{{}} + n * {_STEP}", "{} || '.' || n"
_PLACE = f"{{}} + {{apart}} * n * {_STEP}"
_CHANGES = {
    "conversation": {"id": _NUMBER, "thread": _NAME, "last_turn": _NUMBER},
    "turn": {"id": _NUMBER, "conversation_id": _PLACE},
    "step": {"turn_id": _NUMBER},
    "call": {"id": _NAME, "turn_id": _NUMBER},
    "background_job": {"id": _NUMBER, "call_id": _NAME, "result_turn": _NUMBER},
    "approval": {"id": _NUMBER, "code": _NAME, "call_id": _NAME},
    "copy": {"approval_id": _NUMBER, "conversation_id": _PLACE},
    "outgoing": {"id": _NUMBER, "conversation_id": _PLACE, "turn_id": _NUMBER, "slot": _NAME},
    "bubble": {"conversation_id": _PLACE, "slot": _NAME, "message": _NAME},
    "spend": {"id": _NUMBER, "turn_id": _NUMBER},
    "history_entry": {"turn_id": _NUMBER},
    "inbox": {"key": _NAME},
    "auditentry": {"seq": _NUMBER, "about": _NAME},  # The copies form no chain.
}
_ROWS_READ = """select sum(pg_stat_get_xact_tuples_returned(oid)) from pg_class
where relnamespace = 'public'::regnamespace"""


def multiply(query, copies, postgres=False, apart="n % 2"):
    """Add that many copies of every turn, with all its rows. No bot may be running.

    Where `apart` is 1, copy n gets new conversations in the same channels. Others lengthen the originals.
    """
    numbers = (
        f"with recursive numbers (n) as (select 1 union all select n + 1 from numbers where n < {copies})"
    )
    # These are from an hour ago, because the rate limit would never let so many into one minute.
    for table, column in (("turn", "created_at"), ("copy", "closed_at")):
        earlier = (
            f"{column} - interval '1 hour'" if postgres else f"datetime({column}, '-1 hour') || '.000000'"
        )
        query(f"update {table} set {column} = {earlier}")
    for name, changes in _CHANGES.items():
        columns = [column.name for column in SQLModel.metadata.tables[name].columns]
        names = ", ".join(f'"{column}"' for column in columns)
        values = ", ".join(changes.get(column, "{}").format(f'"{column}"', apart=apart) for column in columns)
        # One audit entry for each call keeps a large database within a gigabyte or two.
        which = {"conversation": f"where {apart} = 1", "auditentry": "where event = 'call.proposed'"}.get(
            name, ""
        )
        query(f'insert into "{name}" ({names}) {numbers} select {values} from numbers, "{name}" {which}')
        if postgres and changes.get("id") == _NUMBER:
            query(f"""select setval(pg_get_serial_sequence('"{name}"', 'id'), max(id)) from "{name}" """)
    if postgres:
        query("vacuum analyze")  # Autovacuum does this in a database that is in use.


_counters = []


def _before(connection, cursor, statement, *rest):
    link = cursor.connection
    for work in list(_counters):
        if connection.dialect.name == "sqlite":
            link.set_progress_handler(lambda work=work: work.update([statement]), 10)
        elif not statement.startswith("begin"):
            connection.info["rows read"] = int(link.execute(_ROWS_READ).fetchone()[0])


def _after(connection, cursor, statement, *rest):
    if (before := connection.info.pop("rows read", None)) is not None:
        for work in list(_counters):
            work[statement] += int(cursor.connection.execute(_ROWS_READ).fetchone()[0]) - before


@contextmanager
def counting():
    """Give the work of each statement: SQLite's steps in tens, or the rows that PostgreSQL reads."""
    _counters.append(work := Counter())
    try:
        yield work
    finally:
        _counters.pop()


async def approved_turn(s, place):
    await s.ask("restart it", place=place)
    await s.prompt(place)
    await s.idle()
    await s.say("!pending", place=place)
    await s.idle()
    await s.say("1", place=place)
    await s.sees("Restarted.", place)
    await s.idle()


async def grown(s, api, calls):
    """Start a stage whose database holds about this many calls. All are the same call, in one channel."""
    # Listeners cannot change while a statement runs, so they are added before the start, and stay.
    for name, hook in (("before_cursor_execute", _before), ("after_cursor_execute", _after)):
        if not event.contains(Engine, name, hook):
            event.listen(Engine, name, hook)
    s.config["limits"] |= {"daily_tokens": 10**12, "requests_per_minute": 10**6}
    s.model.on("restart it", shell("true"), Reply("Restarted."))
    job = Reply(calls=[("shell", {"command": "true", "background": True})])
    s.model.on("in the background", job, Reply("Started."))
    s.config["channels"]["web:ana"] = {"mode": "auto"}
    s.config["hooks"] = {"alerts": {"token": _TOKEN, "channel": s.place.channel}}
    await s.start()
    await approved_turn(s, s.place)
    await api("ana", "POST", "/v1/conversations/first/messages", {"text": "in the background"})
    await until(lambda: s.query("select 1 from background_job join turn on turn.id = result_turn"))
    await until(lambda: not s.query("select 1 from turn where ended_at is null"))
    await until(lambda: not s.query("select 1 from outgoing where pending"))
    await s.idle()
    await s.stop()
    multiply(s.query, calls // 2, bool(s.url))
    await s.start()
    await s.app.runtime.housekeeper.tidy()  # The start's own pruning must not be counted with a path.
    await s.idle()


def paths(s, api):
    """What people do all day, by name."""

    def command(text, place=None, user="ana"):
        async def run():
            await s.say(text, user, place)
            await s.idle()

        return run

    def page(path):
        async def run():
            assert (await api("ana", "GET", path)).status == 200

        return run

    async def alert():
        body = alert_samples.alertmanager("DiskFull")
        assert (await api("", "POST", "/hooks/alerts", body, Authorization=f"Bearer {_TOKEN}")).status == 202
        await s.idle()

    return {
        "An approved turn": lambda: approved_turn(s, s.chat.thread()),
        "`!pending`": command("!pending"),
        "`!pending` in a direct chat": command("!pending", s.chat.direct("ana")),
        "`!status`": command("!status"),
        "`!usage`": command("!usage"),
        "`!stop`": command("!stop"),
        "`!stop all`": command("!stop all", user="dee"),
        "`!why`": command("!why"),
        "`!schedule`": command("!schedule"),
        "An alert": alert,
        "A bare number": command("1", s.chat.group()),
        "`GET /v1/conversations`": page("/v1/conversations"),
        "`GET /v1/approvals`": page("/v1/approvals"),
        "A sweep of the timers": s.app.runtime.housekeeper.sweep,
        "Pruning with nothing to prune": s.app.runtime.housekeeper.tidy,
        "A restart": s.restart,
    }
