"""Prometheus metrics, by layer. No label holds a person, a channel or anybody's words."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest

from runtime.service.runtime import Activity

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_MACHINE_BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900)
_PEOPLE_BUCKETS = (1, 5, 15, 30, 60, 120, 300, 600, 1800, 3600, 4 * 3600, 24 * 3600)
_TIMES = {
    "queue_wait": ("runtime", "From a request's arrival to the start of its turn"),
    "first_token": ("model", "From asking the model to its first token"),
    "tool_time": ("tool", "How long a call ran"),
    "approval_wait": ("people", "From a prompt's delivery to its end"),
    "delivery_lag": ("host", "From storing an event to its delivery"),
}


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self._depth = Gauge(
            "sayso_outbox_depth", "Events that wait for delivery", ["layer"], registry=registry
        ).labels("host")
        tokens = Counter("sayso_tokens", "The model's tokens", ["layer", "direction"], registry=registry)
        self._recorders: dict[str, Callable[[float], None]] = {
            "input_tokens": tokens.labels("model", "input").inc,
            "output_tokens": tokens.labels("model", "output").inc,
        }
        for name, (layer, text) in _TIMES.items():
            buckets = _PEOPLE_BUCKETS if layer == "people" else _MACHINE_BUCKETS
            times = Histogram(f"sayso_{name}_seconds", text, ["layer"], buckets=buckets, registry=registry)
            self._recorders[name] = times.labels(layer).observe

    def committed(self, activity: Activity) -> None:
        for name, value in activity.measurements:
            self._recorders[name](max(value, 0))  # The clock can be set back.

    def text(self, outbox_depth: int) -> bytes:
        self._depth.set(outbox_depth)
        return generate_latest(self._registry)
