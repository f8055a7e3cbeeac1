"""Runs one agent's process in a channel's sandbox, and speaks the Agent Client Protocol with it."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any, Protocol, TypeVar

from acp import PROTOCOL_VERSION, RequestError, schema
from acp.connection import Connection
from pydantic import BaseModel, ValidationError

from runtime.secrets import Secrets
from runtime.settings import AgentSettings
from runtime.tools import disk
from runtime.tools.contract import Workspace
from runtime.tools.process.piped import OutputLog, Pipes, piped
from runtime.tools.process.reports import Reports
from runtime.tools.supervisor.job import Confinement
from runtime.tools.waiting import in_thread, to_the_end
from runtime.tools.workspace import sandbox

M = TypeVar("M", bound=BaseModel)

LONGEST_MESSAGE = 16 << 20
MOST_OUTPUT = 256 << 20  # This many bytes may arrive between the starts of two tasks.
_LEAST_COST = 1 << 10  # A message counts as at least this many bytes, since tiny ones also take time.
_MOST_GARBAGE = 20  # This many lines may be something other than ACP, since some agents print a greeting.
_GRACE = 1.0  # An idle agent gets this many seconds to save its state.
_NEEDS_LOGIN = RequestError.auth_required().code
# The ways to log in that take a key from the agent's environment, and the variables that each reads.
# ACP does not say whether a method opens a browser, so no other is ever chosen. These are Codex's.
_KEY_METHODS = {
    "api-key": ("CODEX_API_KEY", "OPENAI_API_KEY"),
    "codex-api-key": ("CODEX_API_KEY",),
    "openai-api-key": ("OPENAI_API_KEY",),
}
CANCELLED = {"outcome": {"outcome": "cancelled"}}


class Broken(Exception):
    """The process can no longer be used. The text says why, and starts with "it"."""


class Refusal(Broken):
    """The agent answered a request with an error."""


class NeedsLogin(Broken):
    def __init__(self, why: str, variables: Sequence[str] = ()) -> None:
        """The agent would take its key from any of `variables`."""
        super().__init__(why)
        self.variables = variables


class Listener(Protocol):
    def update(self, update: object) -> None: ...

    async def decide(self, request: schema.RequestPermissionRequest) -> Mapping[str, Any]: ...


class Process:
    """An agent's process. It is also the SDK's transport, whose own would read a line of any length."""

    def __init__(
        self,
        name: str,
        settings: AgentSettings,
        workspace: Workspace,
        secrets: Secrets,
        after: set[asyncio.Task[None]],
    ) -> None:
        """The process starts once those in `after` have ended, since they may hold its slot or session."""
        self._name, self._settings, self.workspace = name, settings, workspace
        self._chatter = OutputLog(f"Agent {name}", secrets)
        self.reports = Reports(workspace, secrets)
        self.kill = asyncio.Event()  # Setting this cuts a gentle stop short.
        self.session = ""
        self.listener: Listener | None = None  # With none, requests are refused and text is dropped.
        self.fault = ""  # This says why the process has ended or must end.
        self._output = self._garbage = 0
        self._gently = False
        self._up, self._down = asyncio.Event(), asyncio.Event()
        self._pipes: Pipes
        self._rpc: Connection
        self._life = asyncio.create_task(self._live(after))

    @property
    def last_output(self) -> str:
        return " | ".join(self._chatter.last)

    def end(self, why: str, *, gently: bool = False) -> None:
        if not self.fault:
            self.fault, self._gently = why, gently
            self._down.set()

    async def gone(self) -> None:
        """Wait until the process and all that it started have ended."""
        await asyncio.shield(self._life)

    async def open(self, session: str) -> None:
        """Resume that session if the agent can, or else begin a new one."""
        await self._up.wait()
        abilities = {"fs": {"readTextFile": False, "writeTextFile": False}, "terminal": False}
        hello = await self._ask(
            schema.InitializeResponse,
            "initialize",
            protocolVersion=PROTOCOL_VERSION,
            clientCapabilities=abilities,
        )
        if hello.protocol_version != PROTOCOL_VERSION:
            raise Broken(f"it speaks version {hello.protocol_version} of ACP, and I speak {PROTOCOL_VERSION}")
        can = hello.agent_capabilities or schema.AgentCapabilities()
        try:
            await self._open_session(session, can)
        except NeedsLogin:
            await self._log_in([method.id for method in hello.auth_methods or ()])
            await self._open_session(session, can)

    async def _log_in(self, offered: Sequence[str]) -> None:
        methods = {method: _KEY_METHODS[method] for method in offered if method in _KEY_METHODS}
        given = {name for name, value in self._settings.env.items() if value.get_secret_value().strip()}
        for method, variables in methods.items():
            if keys := [name for name in variables if name in given]:
                try:
                    await self._ask(_Anything, "authenticate", methodId=method)
                except (Refusal, NeedsLogin):
                    raise NeedsLogin(f"it could not log in with {keys[0]}", keys[:1]) from None
                return
        raise NeedsLogin("it needs a login", sorted({name for names in methods.values() for name in names}))

    async def _open_session(self, session: str, can: schema.AgentCapabilities) -> None:
        resumes = can.session_capabilities and can.session_capabilities.resume is not None
        where = {"cwd": str(self.workspace.folder), "mcpServers": []}
        if session and (resumes or can.load_session):
            with suppress(Refusal):
                await self._ask(
                    _Anything, "session/resume" if resumes else "session/load", sessionId=session, **where
                )
                self.session = session
                return
        fresh = (await self._ask(schema.NewSessionResponse, "session/new", **where)).session_id
        if not (0 < len(fresh) <= 1000 and fresh.isprintable()):
            raise Broken("it gave its session an id that cannot be stored")
        self.session = fresh

    async def prompt(self, text: str, listener: Listener) -> str:
        """Send a task, and return why the agent stopped. Later messages do not reach the listener."""
        self._output = self._garbage = 0
        self._chatter.last, self.listener = [], listener
        params = {"sessionId": self.session, "prompt": [{"type": "text", "text": text}]}
        try:
            return (await self._ask(schema.PromptResponse, "session/prompt", **params)).stop_reason
        finally:
            self.listener = None

    async def _ask(self, answer: type[M], method: str, **params: Any) -> M:
        if self.fault:
            raise Broken(self.fault)
        try:
            return answer.model_validate(await self._rpc.send_request(method, params) or {})
        except ConnectionError:
            raise Broken(self.fault or "it stopped answering") from None
        except ValidationError:
            raise Broken(f"its answer to {method} is not valid ACP") from None
        except RequestError as error:
            self._chatter.say(f"{error} {json.dumps(error.data, ensure_ascii=False) if error.data else ''}")
            if error.code == _NEEDS_LOGIN:
                raise NeedsLogin("it needs a login") from None
            raise Refusal(f"it answered {method} with an error") from None

    async def _live(self, after: set[asyncio.Task[None]]) -> None:
        try:
            if after:
                await asyncio.wait(after)
            with ExitStack() as stack:
                confinement, env = await in_thread(self._prepare, stack)
                own = {name: value.get_secret_value() for name, value in self._settings.env.items()}
                async with piped(
                    self._settings.command,
                    cwd=self.workspace.folder,
                    env={**env, **own},
                    errors=self._errors,
                    lost=self._lost,
                    longest_line=LONGEST_MESSAGE,
                    stop_grace=self.workspace.stop_grace,
                    confinement=confinement,
                    reports=self.reports.feed,
                    kill=self.kill,
                ) as self._pipes:
                    self._rpc = Connection(self._handle, self)
                    self._up.set()
                    try:
                        await self._down.wait()
                    finally:
                        self._pipes.grace = _GRACE * self._gently
                        await to_the_end(self._rpc.close())
        except OSError as error:
            self.end(f"it could not be started: {error.strerror}")
        finally:
            self.end("it was ended")
            self._up.set()
            self._chatter.feed(b"", last=True)

    def _prepare(self, stack: ExitStack) -> tuple[Confinement, dict[str, str]]:
        home = self.workspace.homes / self._name
        disk.make_folder(home)
        return sandbox.prepare(self.workspace, stack, home)

    def _lost(self, how: str) -> None:
        how = f"it was {self.reports.limit}" if self.reports.limit else how
        self.fault = self.fault or how  # Do not shut down yet: output may remain to be read.

    def _errors(self, data: bytes) -> None:
        self._count(data)
        self._chatter.feed(data)

    def _count(self, data: bytes) -> None:
        self._output += max(len(data), _LEAST_COST)
        if self._output > MOST_OUTPUT:
            self.end("it flooded me with output")

    async def _handle(self, method: str, params: Any, is_notification: bool) -> Mapping[str, Any] | None:
        ours = isinstance(params, dict) and params.get("sessionId") == self.session
        listener = self.listener if ours else None
        if is_notification:
            if listener and method == "session/update":
                with suppress(ValidationError):  # The update is of a kind that the SDK does not know.
                    listener.update(schema.SessionNotification.model_validate(params).update)
            return None
        if method != "session/request_permission":
            raise RequestError.method_not_found(method)
        try:
            request = schema.RequestPermissionRequest.model_validate(params)
        except ValidationError:
            raise RequestError.invalid_params() from None
        return await listener.decide(request) if listener else CANCELLED

    # The methods below implement the SDK's `Transport`.

    async def send(self, message: dict[str, Any]) -> None:
        if not self._pipes.writer.is_closing():
            self._pipes.writer.write(json.dumps(message).encode() + b"\n")

    async def receive(self) -> dict[str, Any] | None:
        while not self._down.is_set():
            await asyncio.sleep(0)  # Let the previous message take effect, and let other tasks run.
            try:
                line = await self._pipes.reader.readline()
            except ValueError:
                self.end(f"it sent a message of over {LONGEST_MESSAGE >> 20} MB")
                break
            if not line:
                self._down.set()
                break
            self._count(line)
            if message := _message(line):
                return message
            self._chatter.say(line.decode(errors="replace"))
            self._garbage += not line.isspace()
            if self._garbage > _MOST_GARBAGE:
                self.end("it writes something other than ACP")
        return None

    async def close(self) -> None:
        """`_live` closes the pipes."""


class _Anything(BaseModel):
    pass


def _message(line: bytes) -> dict[str, Any] | None:
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        return None
    valid = isinstance(message, dict) and message.get("jsonrpc") == "2.0"
    return message if valid and isinstance(message.get("error", {}), dict) else None
