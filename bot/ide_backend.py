"""Connects `sayso acp` to the runtime, with one `App` for each open conversation.

Each app locks its own conversation. Any number of processes can therefore share a database, and none
recovers, runs or delivers another's work.
"""

import asyncio
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from sqlmodel import Session as Db
from sqlmodel import col, func, select

from bot import logs
from bot.app import App, StartOver
from bot.config import Config, load_config
from hosts.formatting.safety import one_line
from hosts.ide.session import CHANNEL, Session, Standing
from runtime import calls
from runtime.approvals import prompts
from runtime.conversations import outbox
from runtime.protocol import Arrival, Event, InUse, Place, Sender, StartupError
from runtime.service.commands import COMMANDS
from runtime.service.commands.work import VERDICTS
from runtime.store.reading import is_set_up
from runtime.store.standalone import opened
from runtime.store.tables import Call, Conversation, Turn
from runtime.store.transactions import Tx
from runtime.turns import next_step
from runtime.util.text import storable

T = TypeVar("T")
_MOST_LISTED, _TITLE_CHARS = 100, 80
_ABOUT = {
    "help": ("List the commands", ""),
    "status": ("What I am doing", ""),
    "whoami": ("Your id, and this channel's", ""),
    "pending": ("Prompts that are waiting", ""),
    "usage": ("Tokens and cost", ""),
    "stop": ("Stop this turn", ""),
    "new": ("Forget this conversation", ""),
    "sh": ("Run a shell command, with no model", "COMMAND"),
    "run": ("Run an action, or list them", "ACTION k=v"),
    "agent": ("Hand a task to a coding agent", "NAME TEXT"),
    "login": ("A link to the web console", ""),
    "why": ("Explain the last turn", ""),
    "memory": ("What is remembered for this channel", ""),
    "schedule": ("List, add or remove schedules", ""),
    "policy": ("Show, test or change what runs unasked", ""),
    "approve": ("Approve a prompt", "CODE"),
    "deny": ("Deny a prompt", "CODE [reason]"),
}


class IdeBackend:
    def __init__(self, file: Path | None, user: Sender, log_level: str, unread_config: Path | None) -> None:
        """`unread_config` is a config in the project's folder that the user did not name."""
        self.user, self._file, self._log_level, self._unread_config = user, file, log_level, unread_config
        self.commands: Mapping[str, tuple[str, str]] = {
            name: _ABOUT.get(name, ("See /help", "")) for name in (*COMMANDS, *VERDICTS)
        }
        self._apps: dict[str, App] = {}
        self._loaded: Config | None = None

    async def serve(self, session: Session, stop: asyncio.Event) -> None:
        config, name = self._config(), session.place.thread
        app = self._apps[name] = App(config, [], "acp", self.user.account, session.place, session)
        session.records = _Records(app, session.place)
        watching = asyncio.create_task(_wake_at_each_end(app, session))
        try:
            await app.serve(stop, grace=0)
        except InUse:
            raise
        except StartupError as error:
            raise StartupError(config.explain(error)) from None
        except StartOver as why:
            raise StartupError(f"{why}. Open this conversation again.") from None
        finally:
            watching.cancel()
            del self._apps[name]

    async def has(self, name: str) -> bool:
        query = select(Conversation.id).filter_by(channel=CHANNEL, thread=storable(name))
        return bool(await self._read(lambda db: db.exec(query).all()))

    async def conversations(self) -> list[tuple[str, str]]:
        firsts = select(Conversation.thread, func.min(Turn.id)).filter_by(channel=CHANNEL).join(Turn)
        firsts = firsts.group_by(Conversation.thread).order_by(func.max(Turn.id).desc()).limit(_MOST_LISTED)

        def own(db: Db) -> list[tuple[str, str]]:
            found = [(name, db.get_one(Turn, first)) for name, first in db.exec(firsts).all()]
            return [(name, _title(turn)) for name, turn in found if turn.sender.account == self.user.account]

        return list(await self._read(own))

    def workspace(self, name: str) -> Path:
        return self._apps[name].runtime.store.app.workspaces.of(CHANNEL).folder

    def remarks(self) -> list[str]:
        if not self._unread_config:
            return []
        return [
            f"I have not read {self._unread_config}. If it is a config that you trust, pass it as --config."
        ]

    def _config(self) -> Config:
        """Load the config again whenever nothing is open, so that a fix needs no restart of the editor."""
        if not (self._loaded and self._apps):
            self._loaded = load_config(self._file, os.environ)
            logs.configure(self._log_level, self._loaded.secrets, structured=False)
        return self._loaded

    async def _read(self, query: Callable[[Db], Sequence[T]]) -> Sequence[T]:
        where = self._config().database

        def read() -> Sequence[T]:
            if not is_set_up(where):
                return []
            with opened(where, "Try again.") as engine, Db(engine) as db:
                return query(db)

        return await asyncio.to_thread(read)


async def _wake_at_each_end(app: App, session: Session) -> None:
    """Wake the session when a turn ends, because a schedule's turn ends without an event."""
    await session.started.wait()
    app.runtime.watchers.append(lambda effects: session.wake(session.place) if effects.ended else None)


def _title(turn: Turn) -> str:
    return one_line(f"{turn.tool} {turn.text}")[:_TITLE_CHARS]


class _Records:
    def __init__(self, app: App, place: Place) -> None:
        self._app, self._place = app, place

    async def accept(self, arrival: Arrival) -> None:
        await self._app.accept(arrival)

    async def keep(self) -> None:
        await self._app.runtime.store.run(Tx.conversation, self._place)

    async def standing(self) -> Standing:
        return await self._app.runtime.store.run_until_committed(_standing, self._place)

    async def transcript(self) -> Sequence[tuple[str, Event]]:
        return await self._app.runtime.store.run(
            lambda tx: outbox.transcript(tx, tx.conversation(self._place))
        )

    async def results(self, ids: Sequence[str]) -> Mapping[str, str]:
        query = select(Call.id, Call.result).where(col(Call.id).in_(ids), col(Call.state).in_(calls.RAN))
        return await self._app.runtime.store.run_until_committed(lambda tx: dict(tx.tuples(query)))


def _standing(tx: Tx, place: Place) -> Standing:
    turn, asked = (
        next_step.current(tx, tx.conversation(place).id),
        prompts.open_in(tx, place.channel, place.thread),
    )
    return Standing(turn is not None, asked[0].code if asked else "")
