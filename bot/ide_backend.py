"""Connects `sayso acp` to the runtime, with one `App` for each open conversation.

Each app locks its own conversation. Any number of processes can therefore share a database, and none
recovers, runs or delivers another's work.
"""

import asyncio
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from bot import logs
from bot.app import App, StartOver
from bot.config import Config, load_config
from hosts.formatting.safety import one_line
from hosts.ide.session import CHANNEL, Session, Standing
from runtime.protocol import Arrival, Event, InUse, Place, Sender, StartupError
from runtime.service import subcommands
from runtime.service.commands import COMMANDS
from runtime.util.text import storable

_TITLE_CHARS = 80


class IdeBackend:
    def __init__(self, file: Path | None, user: Sender, log_level: str, unread_config: Path | None) -> None:
        """`unread_config` is a config in the project's folder that the user did not name."""
        self.user, self._file, self._log_level, self._unread_config = user, file, log_level, unread_config
        self.commands: Mapping[str, tuple[str, str]] = {
            name: (command.about, command.takes) for name, command in COMMANDS.items()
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
        place = Place(CHANNEL, storable(name))
        return await asyncio.to_thread(subcommands.has_conversation, self._config().database, place)

    async def conversations(self) -> list[tuple[str, str]]:
        where = self._config().database
        firsts = await asyncio.to_thread(subcommands.first_requests, where, CHANNEL, self.user.account)
        return [(name, one_line(request)[:_TITLE_CHARS]) for name, request in firsts]

    def workspace(self, name: str) -> Path:
        return self._apps[name].runtime.app.workspaces.of(CHANNEL).folder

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


async def _wake_at_each_end(app: App, session: Session) -> None:
    """Wake the session when a turn ends, because a schedule's turn ends without an event."""
    await session.started.wait()
    app.runtime.watchers.append(lambda done: session.wake(session.place) if done.ended_turns else None)


class _Records:
    def __init__(self, app: App, place: Place) -> None:
        self._app, self._place = app, place

    async def accept(self, arrival: Arrival) -> None:
        await self._app.accept(arrival)

    async def keep(self) -> None:
        await self._app.runtime.queries.create_conversation(self._place)

    async def standing(self) -> Standing:
        return Standing(*await self._app.runtime.queries.progress(self._place))

    async def transcript(self) -> Sequence[tuple[str, Event]]:
        return await self._app.runtime.queries.transcript(self._place)

    async def results(self, ids: Sequence[str]) -> Mapping[str, str]:
        return await self._app.runtime.queries.results(ids)
