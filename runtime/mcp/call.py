"""Tracks a call in flight: its progress, its questions, and a deadline that pauses while people answer."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from datetime import timedelta
from typing import Any

from mcp.types import ElicitResult

from runtime.mcp.forms import Form
from runtime.mcp.text import brief
from runtime.secrets import Secrets
from runtime.tools.contract import Live
from runtime.tools.waiting import to_the_end


class Call:
    def __init__(self, server: str, live: Live, secrets: Secrets) -> None:
        self._server, self._live, self._secrets = server, live, secrets
        self._forms: list[asyncio.Task[ElicitResult]] = []
        self._one_form = asyncio.Lock()
        self._over = False
        self.sent = False  # If true, the server may have received the call.
        self.missed_question = False

    @asynccontextmanager
    async def within(self, limit: timedelta) -> AsyncIterator[None]:
        """Run the block under the deadline, and then withdraw any open question. Raises TimeoutError."""
        try:
            async with asyncio.timeout(limit.total_seconds()) as self._deadline:
                yield
        finally:
            self._over = True
            for form in self._forms:
                if not form.cancelling():
                    form.cancel()
            await to_the_end(asyncio.gather(*self._forms, return_exceptions=True))

    async def progress(self, progress: float, total: float | None, message: str | None) -> None:
        if not self._over:
            count = f"{progress:g}/{total:g}" if total else f"{progress:g}"
            self._live.progress(f"{count} {brief(message or '', self._secrets, 500)}".rstrip() + "\n")

    async def elicit(self, message: str, schema: Mapping[str, Any]) -> ElicitResult:
        # Use a separate task. The SDK cancels its own task at every await, which would break the clean-up.
        form = asyncio.create_task(self._fill(message, schema))
        self._forms.append(form)
        try:
            await asyncio.wait([form])
        finally:
            if not form.cancelling():
                form.cancel()
        return ElicitResult(action="cancel") if form.cancelled() else form.result()

    async def _fill(self, message: str, schema: Mapping[str, Any]) -> ElicitResult:
        async with self._one_form:
            return await Form(self._server, message, self._ask, self._secrets).fill(schema)

    async def _ask(self, question: str, options: Sequence[str]) -> str | None:
        if self._over or self._deadline.expired():
            return None
        clock = asyncio.get_running_loop().time
        left = (self._deadline.when() or 0) - clock()
        self._deadline.reschedule(None)
        try:
            return await self._live.ask(question, options)
        finally:
            if not self._over:
                self._deadline.reschedule(clock() + left)
