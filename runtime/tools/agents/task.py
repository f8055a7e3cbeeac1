"""Runs one task in an agent. Its text goes to the chat, and its permission requests go to the gate."""

import asyncio
import json
from collections import Counter
from collections.abc import Coroutine, Mapping
from datetime import timedelta
from itertools import count
from typing import Any, TypeVar

from acp import schema

from runtime.secrets import Secrets
from runtime.tools.agents.process import CANCELLED, Broken, Process
from runtime.tools.agents.requests import Request, text_only
from runtime.tools.contract import LiveHere, Result, SubcallRequest
from runtime.tools.process.output import Excerpt
from runtime.tools.waiting import in_thread, to_the_end
from runtime.util.durations import format_duration
from runtime.util.tasks import cancel

T = TypeVar("T")
Report = schema.ToolCallUpdate | schema.ToolCallStart | schema.ToolCallProgress

MOST_CHARACTERS = 100_000
MOST_REQUESTS = 500
_DESCRIBING = ("kind", "title", "content", "locations", "raw_input")
_CHANGED = "its request changed, so it was not told to go ahead"
_NO_ONCE = "It offered no way to allow this just once, and I never allow anything for good."


class Task:
    def __init__(self, agent: str, process: Process, live: LiveHere, secrets: Secrets) -> None:
        self._agent, self._process, self._live, self._secrets = agent, process, live, secrets
        # These hold what the agent has said so far about each call, and about each unanswered request.
        self._calls: dict[str, schema.ToolCallUpdate] = {}
        self._open: dict[int, schema.ToolCallUpdate] = {}
        self._subcalls: dict[str, list[SubcallRequest]] = {}  # The key is the agent's id for the call.
        self._asking: set[asyncio.Task[Any]] = set()
        self._recording: set[asyncio.Task[Any]] = set()
        self._in_order = asyncio.Lock()
        self._written, self._requests = 0, count()
        self._passage: list[str] = []  # This is what the agent has said since it last used a tool.
        self._new_passage = False

    @property
    def final_text(self) -> str:
        return "".join(self._passage).strip()

    @property
    def _over(self) -> bool:
        return self._process.listener is not self

    async def run(self, text: str, limit: timedelta) -> str:
        """Returns why the agent stopped. Raises `Broken`."""
        clock, waited = asyncio.get_running_loop().time, self._live.waited
        deadline = clock() + limit.total_seconds() - waited()
        answer = asyncio.create_task(self._process.prompt(text, self))
        try:
            while not answer.done():
                if (left := deadline + waited() - clock()) <= 0:
                    raise Broken(f"it ran past agents.{self._agent}.timeout ({format_duration(limit)})")
                await asyncio.wait([answer], timeout=max(left, 0.1))
            await asyncio.gather(*self._recording)
            return answer.result()
        finally:
            self._process.listener = None
            await to_the_end(cancel(answer, *self._asking, *self._recording))

    def update(self, update: object) -> None:
        if isinstance(update, schema.AgentMessageChunk) and isinstance(
            update.content, schema.TextContentBlock
        ):
            self._say(text_only(update.content.text))
        elif isinstance(update, schema.ToolCallStart | schema.ToolCallProgress):
            self._new_passage = self._new_passage or isinstance(update, schema.ToolCallStart)
            self._calls[update.tool_call_id] = call = _merged(self._calls.get(update.tool_call_id), update)
            for number, asked in self._open.items():
                if asked.tool_call_id == update.tool_call_id:
                    self._open[number] = _merged(asked, update)
            if update.status in ("completed", "failed"):
                self._ended(call, update)

    async def decide(self, request: schema.RequestPermissionRequest) -> Mapping[str, Any]:
        self._new_passage = True
        ids = Counter(option.option_id for option in request.options)
        # Ignore an id that two options share, because the agent could take it for the other option.
        options = {each.kind: each.option_id for each in request.options if ids[each.option_id] == 1}
        call = _merged(self._calls.get(request.tool_call.tool_call_id), request.tool_call)
        allowed = await self._may(call, "" if "allow_once" in options else _NO_ONCE)
        chosen = None if self._over else options.get("allow_once" if allowed else "reject_once")
        return CANCELLED if chosen is None else {"outcome": {"outcome": "selected", "optionId": chosen}}

    async def _may(self, call: schema.ToolCallUpdate, problem: str) -> bool:
        """Whether the call may run. If it changes while it waits for approval, it is judged again."""
        while (number := next(self._requests)) < MOST_REQUESTS:
            self._open[number] = call
            try:
                subcall = await self._permitted(call, problem)
            finally:
                now = self._open.pop(number)
            if not subcall or (now.raw_input, now.content) == (call.raw_input, call.content):
                return subcall is not None
            _spawn(self._recording, self._live.ended(subcall, Result(False, _CHANGED, _CHANGED)))
            call = now
        self._process.end(f"it asked for leave over {MOST_REQUESTS} times in one task")
        return False

    async def _permitted(self, call: schema.ToolCallUpdate, problem: str) -> SubcallRequest | None:
        request = Request(self._agent, call, self._process.workspace, self._secrets)
        async with self._in_order:
            subcall = await in_thread(request.subcall, problem)
        if self._over:
            return None
        self._subcalls.setdefault(call.tool_call_id, []).append(subcall)
        asking = _spawn(self._asking, self._live.permit(subcall))
        try:
            await asyncio.wait([asking])
        except asyncio.CancelledError:
            if not (self._over or self._process.fault):  # The agent withdrew its request.
                _spawn(self._recording, self._live.ended(subcall, None))
            raise
        return subcall if not self._over and asking.result() else None

    def _say(self, text: str) -> None:
        self._written += len(text)
        if self._written > MOST_CHARACTERS:
            return self._process.end(f"it wrote over {MOST_CHARACTERS:,} characters in one task")
        if self._new_passage and text.strip():
            text = "\n\n" * bool(self._passage) + text
            self._passage, self._new_passage = [], False
        self._passage.append(text)
        return self._live.say(text)

    def _ended(self, call: schema.ToolCallUpdate, report: Report) -> None:
        del self._calls[call.tool_call_id]
        if not (subcalls := self._subcalls.pop(call.tool_call_id, [])):
            title = self._secrets.mask(text_only(call.title or "a tool")).partition("\n")[0][:120]
            return self._live.progress(f"{title}\n")
        output = Excerpt(self._secrets, head=1_000, tail=1_000)
        output.feed(_output_of(report).encode(errors="replace"), last=True)
        result = Result(report.status == "completed", output.text("The agent has the rest."))
        for subcall in subcalls:
            _spawn(self._recording, self._live.ended(subcall, result))
        return None


def _merged(known: schema.ToolCallUpdate | None, report: Report) -> schema.ToolCallUpdate:
    """Add a report to what is known of a call. A report may hold only the fields that have changed."""
    if not known or isinstance(report, schema.ToolCallStart):  # A new call may reuse an id.
        known = schema.ToolCallUpdate(tool_call_id=report.tool_call_id)
    news = {name: value for name in _DESCRIBING if (value := getattr(report, name))}
    if isinstance(known.raw_input, dict) and isinstance(report.raw_input, dict):
        news["raw_input"] = known.raw_input | report.raw_input
    return known.model_copy(update=news)


def _spawn(group: set[asyncio.Task[Any]], work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    group.add(task := asyncio.create_task(work))
    return task


def _output_of(report: Report) -> str:
    blocks = (
        item.content for item in report.content or () if isinstance(item, schema.ContentToolCallContent)
    )
    text = "\n".join(block.text for block in blocks if isinstance(block, schema.TextContentBlock))
    return text or ("" if report.raw_output is None else json.dumps(report.raw_output, ensure_ascii=False))
