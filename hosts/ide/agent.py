"""The methods that an editor calls."""

import asyncio
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from secrets import token_hex
from typing import Any, Protocol

from acp import PROTOCOL_VERSION, Client, RequestError, schema

from hosts.ide.parse import Block, read_prompt, refusal
from hosts.ide.session import Session
from runtime.protocol import InUse, Sender, StartupError, StoreUnavailable

log = logging.getLogger(__name__)

# Updates wait this many seconds, because an editor drops those for a session that it has not yet registered.
_AFTER_REPLY = 0.05
_ELSEWHERE = "This conversation is open in another window. Close it there first, or start a new one."


class Backend(Protocol):
    """What the agent needs from the bot. Each method may raise `StartupError` with a message for the user."""

    user: Sender
    commands: Mapping[str, tuple[str, str]]  # This maps each command to its description and its arguments.

    async def serve(self, session: Session, stop: asyncio.Event) -> None:
        """Serve the session until `stop` is set. Raises `InUse` if another process serves it."""

    async def has(self, name: str) -> bool: ...

    async def conversations(self) -> list[tuple[str, str]]:
        """Return the name and title of each conversation, latest first."""

    def workspace(self, name: str) -> Path: ...

    def remarks(self) -> list[str]: ...


@dataclass(frozen=True)
class _Open:
    session: Session
    stop: asyncio.Event
    serving: "asyncio.Task[None]"


class Agent:
    _client: Client

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._open: dict[str, _Open] = {}
        self._one_at_a_time = asyncio.Lock()  # Only one session is opened or closed at a time.

    def on_connect(self, conn: Client) -> None:
        self._client = conn

    async def initialize(self, protocol_version: int, **_: Any) -> schema.InitializeResponse:
        """Answer without reading the config, because an editor hides the cause of an error raised here."""
        return schema.InitializeResponse(
            protocol_version=PROTOCOL_VERSION,
            agent_info=schema.Implementation(name="sayso", version=version("sayso")),
            auth_methods=[],
            agent_capabilities=schema.AgentCapabilities(
                load_session=True,
                prompt_capabilities=schema.PromptCapabilities(image=True, embedded_context=True),
                session_capabilities=schema.SessionCapabilities(
                    list=schema.SessionListCapabilities(), close=schema.SessionCloseCapabilities()
                ),
            ),
        )

    async def new_session(
        self, cwd: str, mcp_servers: Sequence[object] | None = None, **_: Any
    ) -> schema.NewSessionResponse:
        name = token_hex(12)
        with _readable():
            async with self._one_at_a_time:
                session = await self._start(name)
                await session.records.keep()
        remarks = self._backend.remarks()
        if (folder := self._backend.workspace(name)) != Path(os.path.realpath(cwd)):
            key = f'channels."{session.place.channel}".workspace.path'
            remarks.append(f"Tools work in {folder}, not in this project. To change that, set {key}.")
        if mcp_servers:
            remarks.append("I do not use the editor's MCP servers, only those under [mcp] in my config.")
        self._begin(session, remarks)
        return schema.NewSessionResponse(session_id=name)

    async def load_session(self, cwd: str, session_id: str, **_: Any) -> schema.LoadSessionResponse:
        with _readable():
            async with self._one_at_a_time:
                if not await self._backend.has(session_id):
                    raise RequestError(RequestError.resource_not_found().code, "I have no such conversation.")
                if session_id in self._open and self._open[session_id].session.busy:
                    raise refusal("This conversation is open here already, and busy. Stop its turn first.")
                await self._close(session_id)
                session = await self._start(session_id)
                await session.replay()
        self._begin(session, [])
        return schema.LoadSessionResponse()

    async def list_sessions(self, cwd: str | None = None, **_: Any) -> schema.ListSessionsResponse:
        """A conversation belongs to the channel and not to a project, so each project lists them all."""
        with _readable():
            found = await self._backend.conversations()
        where = cwd or str(Path.home())
        return schema.ListSessionsResponse(
            sessions=[schema.SessionInfo(session_id=name, cwd=where, title=title) for name, title in found]
        )

    async def close_session(self, session_id: str, **_: Any) -> schema.CloseSessionResponse:
        async with self._one_at_a_time:
            await self.cancel(session_id)
            await self._close(session_id)
        return schema.CloseSessionResponse()

    async def prompt(self, session_id: str, prompt: list[Block], **_: Any) -> schema.PromptResponse:
        if not (held := self._open.get(session_id)):
            raise refusal("That conversation is not open here. Open it again, or start a new one.")
        with _readable():
            if not held.serving.done():
                turn = asyncio.create_task(held.session.prompt(read_prompt(prompt)))
                try:
                    await asyncio.wait([turn, held.serving], return_when=asyncio.FIRST_COMPLETED)
                    if turn.done():
                        return schema.PromptResponse(stop_reason=turn.result())
                except asyncio.CancelledError:
                    turn.cancel()
                    raise
                turn.cancel()
            held.serving.result()
        return schema.PromptResponse(stop_reason="cancelled")  # The session was closed.

    async def cancel(self, session_id: str, **_: Any) -> None:
        await asyncio.sleep(0)  # Let a prompt that arrived just before this be queued first.
        if (held := self._open.get(session_id)) and not held.serving.done():
            await held.session.cancel()

    async def close(self) -> None:
        await asyncio.gather(*map(self._close, list(self._open)))

    async def _start(self, name: str) -> Session:
        session, stop = Session(self._client, name, self._backend.user), asyncio.Event()
        serving = asyncio.create_task(self._backend.serve(session, stop))
        self._open[name] = _Open(session, stop, serving)
        started = asyncio.create_task(session.started.wait())
        await asyncio.wait([started, serving], return_when=asyncio.FIRST_COMPLETED)
        started.cancel()
        if serving.done():
            del self._open[name]
            serving.result()
        return session

    def _begin(self, session: Session, remarks: Sequence[str]) -> None:
        commands = [
            schema.AvailableCommand.model_validate(
                {"name": name, "description": does, "input": {"hint": takes} if takes else None}
            )
            for name, (does, takes) in self._backend.commands.items()
        ]
        asyncio.get_running_loop().call_later(_AFTER_REPLY, session.begin, commands, remarks)

    async def _close(self, name: str) -> None:
        if held := self._open.get(name):
            held.stop.set()
            await asyncio.wait([held.serving])
            self._open.pop(name, None)
            if error := held.serving.exception():
                log.error("A conversation had ended early: %s", error)


@contextmanager
def _readable() -> Iterator[None]:
    code = RequestError.internal_error().code
    try:
        yield
    except InUse:
        raise refusal(_ELSEWHERE) from None
    except StartupError as error:
        log.error("%s", error)
        raise RequestError(code, f"sayso: {error}") from None
    except StoreUnavailable as error:
        problem = f"sayso: that was not taken, as the database takes no writes ({error}). Send it again."
        raise RequestError(code, problem) from None
