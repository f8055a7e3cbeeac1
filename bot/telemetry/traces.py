"""Exports each ended turn as one trace, which is built from its records and holds nobody's words."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import TYPE_CHECKING

from bot.config.values import clean_web_url
from runtime.protocol import StartupError, StoreUnavailable
from runtime.service.queries import Queries
from runtime.service.runtime import Activity, Runtime
from runtime.util.tasks import cancel

if TYPE_CHECKING:
    from bot.telemetry.otlp import Exporter

# A turn ends before its last words are delivered, so its trace waits some seconds for the delivery.
_DELIVERY_WAIT, _EXPORT_INTERVAL = 30, 0.5
_ENDPOINTS = {"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "", "OTEL_EXPORTER_OTLP_ENDPOINT": "/v1/traces"}


def exporter_for(environ: Mapping[str, str]) -> "Exporter | None":
    """Return an exporter if the environment asks for one. Raises `StartupError`."""
    name = next((name for name in _ENDPOINTS if environ.get(name, "").strip()), None)
    if not name or environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return None
    try:
        url = clean_web_url(environ[name])
    except ValueError as error:
        raise StartupError(f"{name}: {error}.") from None
    try:
        from bot.telemetry.otlp import Exporter
    except ImportError:
        fix = "Install sayso with its `otel` extra (uv sync --extra otel), or unset the variable."
        raise StartupError(f"{name} is set, but OpenTelemetry's SDK is not installed. {fix}") from None
    return Exporter(url.rstrip("/") + path if (path := _ENDPOINTS[name]) else url, environ)


@asynccontextmanager
async def tracing(runtime: Runtime, exporter: "Exporter") -> AsyncIterator[None]:
    tracer = _Tracer(runtime.queries, exporter)
    runtime.watchers.append(tracer.committed)
    task = asyncio.create_task(tracer.watch())
    try:
        yield
    finally:
        await cancel(task)
        await tracer.export(last=True)
        await asyncio.to_thread(exporter.close)


class _Tracer:
    def __init__(self, queries: Queries, exporter: "Exporter") -> None:
        self._queries, self._exporter = queries, exporter
        self._ended: dict[int, float] = {}  # Each turn's deliveries are waited for until this time.

    def committed(self, activity: Activity) -> None:
        self._ended |= dict.fromkeys(activity.ended_turns, time.monotonic() + _DELIVERY_WAIT)

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(_EXPORT_INTERVAL)
            await self.export()

    async def export(self, *, last: bool = False) -> None:
        with suppress(StoreUnavailable):  # The turns are tried again in the next round.
            for number, until in list(self._ended.items()):
                patient = not last and time.monotonic() < until
                if patient and await self._queries.has_undelivered(number):
                    continue
                if trace := await self._queries.trace(number):
                    self._exporter.add(trace)
                del self._ended[number]
