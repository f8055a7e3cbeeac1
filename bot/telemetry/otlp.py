"""The only module that imports OpenTelemetry's SDK, which is an optional extra."""

import threading
from collections.abc import Mapping
from datetime import datetime
from importlib.metadata import version

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import set_span_in_context
from opentelemetry.util.re import parse_env_headers

from bot.config.values import OTLP_HEADERS
from runtime.service.queries import Trace

CLOSE_WAIT = 1.0  # A stop waits this many seconds for the collector.


class Exporter:
    """Sends traces from its own thread and a bounded queue, so a slow collector delays nothing."""

    def __init__(self, url: str, environ: Mapping[str, str]) -> None:
        # The headers are passed on here, because the SDK does not see the .env.
        headers = parse_headers(next(filter(None, map(environ.get, OTLP_HEADERS)), ""))
        service = environ.get("OTEL_SERVICE_NAME") or "sayso"
        resource = Resource.create({"service.name": service, "service.version": version("sayso")})
        # This is not the global provider, because libraries would add their own spans to that, with content.
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url, headers=headers)))
        self._tracer = self._provider.get_tracer("sayso")

    def add(self, trace: Trace) -> None:
        start = _nanoseconds(min(each.start for each in trace.stretches))
        root = self._tracer.start_span("turn", Context(), attributes=trace.attributes, start_time=start)
        for each in trace.stretches:
            self._tracer.start_span(
                f"{each.layer} {each.name}",
                set_span_in_context(root),
                attributes={"sayso.layer": each.layer},
                start_time=_nanoseconds(each.start),
            ).end(_nanoseconds(each.end))
        root.end(_nanoseconds(max(each.end for each in trace.stretches)))

    def close(self) -> None:
        closing = threading.Thread(target=self._provider.shutdown, daemon=True)
        closing.start()
        closing.join(CLOSE_WAIT)


def parse_headers(text: str) -> dict[str, str]:
    """Read the headers as the SDK does. Its parser is undocumented, so only this function uses it."""
    return dict(parse_env_headers(text, liberal=True))


def _nanoseconds(moment: datetime) -> int:
    return round(moment.timestamp() * 10**6) * 1000
