"""Exports each ended turn as one trace, which is built from its records and holds nobody's words."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from bot.config.values import clean_web_url
from runtime.protocol import StartupError, StoreUnavailable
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


class Tracer:
    def __init__(self, runtime: Runtime) -> None:
        self._queries = runtime.queries
        self._exporter: Exporter | None = None
        self._exporting: list[asyncio.Task[None]] = []
        self._ended: dict[int, float] = {}  # Each turn's deliveries are waited for until this time.
        runtime.watchers.append(self._committed)

    async def use(self, exporter: "Exporter | None") -> None:
        """Send later traces to this exporter, and close the one before it."""
        old, self._exporter = self._exporter, exporter
        if exporter and not self._exporting:
            self._exporting.append(asyncio.create_task(self._export_regularly()))
        if old:
            await asyncio.to_thread(old.close)

    async def close(self) -> None:
        await cancel(*self._exporting)
        if self._exporter:
            await self._export(last=True)
            await self.use(None)

    def _committed(self, activity: Activity) -> None:
        if self._exporter:
            self._ended |= dict.fromkeys(activity.ended_turns, time.monotonic() + _DELIVERY_WAIT)

    async def _export_regularly(self) -> None:
        while True:
            await asyncio.sleep(_EXPORT_INTERVAL)
            await self._export()

    async def _export(self, *, last: bool = False) -> None:
        with suppress(StoreUnavailable):  # The turns are tried again in the next round.
            for number, until in list(self._ended.items()):
                can_wait = not last and time.monotonic() < until
                if can_wait and await self._queries.has_undelivered(number):
                    continue
                if (trace := await self._queries.trace(number)) and self._exporter:
                    self._exporter.add(trace)
                del self._ended[number]
