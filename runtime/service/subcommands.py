"""What the subcommands do with the database when they run outside the bot. Each raises `StartupError`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import create_engine
from sqlmodel import Session, SQLModel, select

from runtime.app_context import AppContext
from runtime.audit import changes, reader
from runtime.audit.reader import Entry, Filter
from runtime.maintenance import channel_moves, restoring
from runtime.policy.contract import Verdict
from runtime.protocol import Place, Sender, StartupError
from runtime.rotas import records as group_lists
from runtime.service import console_tokens
from runtime.service.base import Refused
from runtime.service.queries import first_turns
from runtime.service.verdicts import explain
from runtime.store.instance_lock import exclusive_transaction
from runtime.store.location import Location
from runtime.store.reading import is_set_up
from runtime.store.subcommand_access import opened, opened_to_read, require
from runtime.store.tables import Conversation
from runtime.store.transactions import Tx, wall_clock
from runtime.turns import briefing

_INCOMPLETE = "The export is incomplete, so run it again."


def sign_in_link(where: Location, app: AppContext, sender: Sender, by: Sender) -> str:
    require(where)
    with _session(where) as db, db.begin():
        return console_tokens.link(Tx(db, wall_clock(), app), app.console_url, sender, by)


def with_groups(where: Location, app: AppContext) -> AppContext:
    """Return the context with what the running bot has looked up about people."""
    require(where)
    with _session(where) as db:
        return group_lists.with_stored(Tx(db, wall_clock(), app), app)


def test_policy(where: Location, app: AppContext, channel: str, tool: str, text: str) -> Verdict:
    """Changes that were made in chat count too. A database that does not exist is not created."""
    with TemporaryDirectory() as scratch, _session(where if is_set_up(where) else Path(scratch, "db")) as db:
        tx = Tx(db, wall_clock(), app)
        channel_moves.inherit_settings(tx)
        try:
            return explain(tx, channel, tool, text)
        except Refused as refusal:
            raise StartupError(str(refusal)) from None


def audit_lines(where: Location, wanted: Filter) -> Iterator[str]:
    with opened_to_read(where, _INCOMPLETE) as engine:
        yield from (line for page in reader.pages(engine, wanted) for _, line in page)


def audit_changes(where: Location, wanted: Filter) -> Iterator[Entry]:
    with opened_to_read(where, _INCOMPLETE) as engine:
        yield from changes.stream(engine, wanted)


def stop_after_restore(where: Location, app: AppContext) -> int:
    """Return how many unfinished requests were stopped."""
    with exclusive_transaction(where) as db:
        return restoring.stop_unfinished(Tx(db, wall_clock(), app))


def has_conversation(where: Location, place: Place) -> bool:
    if not is_set_up(where):
        return False
    with _session(where, "Try again.") as db:
        return bool(db.exec(select(Conversation.id).filter_by(**vars(place))).all())


def first_requests(where: Location, channel: str, account: str) -> list[tuple[str, str]]:
    """Return the name and first request of each conversation that this account began, latest first."""
    if not is_set_up(where):
        return []
    with _session(where, "Try again.") as db:
        firsts = first_turns(db, channel)
        return [(name, f"{turn.tool} {turn.text}") for name, turn in firsts if turn.sender.account == account]


def instructions(app: AppContext, channels: set[str]) -> dict[str, str]:
    """Return what the model would be told in each channel of a bot that has stored nothing yet."""
    engine = create_engine("sqlite://")
    SQLModel.metadata.create_all(engine)
    with Session(engine) as db:
        tx = Tx(db, wall_clock(), app)
        found = {channel: briefing.instructions(briefing.channel_facts(tx, channel)) for channel in channels}
    engine.dispose()
    return found


@contextmanager
def _session(where: Location, then: str = "Run this again.") -> Iterator[Session]:
    with opened(where, then) as engine, Session(engine) as db:
        yield db
