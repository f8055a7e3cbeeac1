"""Metrics and traces, as a scraper and a collector on loopback get them."""

import asyncio
import sys
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from bot.telemetry.traces import exporter_for
from runtime.protocol import StartupError
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.web import served

ENDPOINT = "OTEL_EXPORTER_OTLP_ENDPOINT"


@pytest.fixture
async def collector(monkeypatch):
    seen = SimpleNamespace(posts=[], answers=asyncio.Event())

    async def take(request):
        seen.posts.append((request.path, request.headers.get("X-Key"), await request.read()))
        await seen.answers.wait()
        return web.Response(content_type="application/x-protobuf")

    async with RawTestServer(take) as server:
        monkeypatch.setenv(ENDPOINT, str(server.make_url("/")))
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "X-Key=made-up")
        monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
        yield seen
        seen.answers.set()


def spans_of(collector):
    requests = [ExportTraceServiceRequest.FromString(body) for *_, body in collector.posts]
    return [span for each in requests for span in each.resource_spans[0].scope_spans[0].spans]


async def test_a_turn_is_measured_and_traced_by_layer_without_anybodys_words(collector, slack):
    s = slack
    calls = [("shell", {"command": "echo marker-argument; echo DB_PASSWORD=swordfish"}), ("marker_tool", {})]
    s.model.on("marker-request", Reply("marker-plan", calls=calls), Reply("marker-answer"))
    collector.answers.set()
    async with served(s) as api:
        await s.start()
        await s.ask("marker-request")
        await s.answer(await s.prompt(), 1)
        await s.sees("marker-answer")
        await s.idle()
        text = (await api("ben", "GET", "/metrics")).text
        turn = (await api("ana", "GET", "/v1/turns/1")).json
        s.query("update outgoing set pending = true where id = 1")
        assert 'sayso_outbox_depth{layer="host"} 1.0' in (await api("ben", "GET", "/metrics")).text
        s.query("update outgoing set pending = false")
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    found = {(each.name, *sorted(each.labels.values())): each.value for each in samples}
    assert found["sayso_queue_wait_seconds_count", "runtime"] == 1
    assert found["sayso_first_token_seconds_count", "model"] == 2
    assert found["sayso_tool_time_seconds_count", "tool"] == 1
    assert found["sayso_approval_wait_seconds_count", "people"] == 1
    assert found["sayso_delivery_lag_seconds_count", "host"] >= 3
    assert found["sayso_outbox_depth", "host"] == 0
    assert found["sayso_tokens_total", "input", "model"] == turn["input_tokens"] > 0
    assert found["sayso_tokens_total", "model", "output"] == turn["output_tokens"] > 0

    (root,) = await until(lambda: [span for span in spans_of(collector) if span.name == "turn"])
    parts = [span for span in spans_of(collector) if span != root]
    assert [span.name for span in parts] == [f"{each['layer']} {each['name']}" for each in turn["timeline"]]
    assert {(span.trace_id, span.parent_span_id) for span in parts} == {(root.trace_id, root.span_id)}
    for path, key, body in collector.posts:
        assert (path, key) == ("/v1/traces", "made-up") and b"marker" not in body and b"swordfish" not in body


async def test_a_model_request_that_failed_has_a_span(collector, slack):
    slack.model.on("broken", Reply(status=401))
    collector.answers.set()
    await slack.start()
    await slack.ask("broken")
    await until(lambda: [span for span in spans_of(collector) if span.name == "turn"])
    assert [span.name for span in spans_of(collector) if "model" in span.name] == ["model step 1, failed"]


async def test_a_collector_that_never_answers_holds_up_neither_turns_nor_a_stop(collector, slack):
    s = slack
    s.model.on("one", Reply("First."))
    s.model.on("two", Reply("Second."))
    await s.start()
    await s.ask("one")
    await until(lambda: collector.posts)
    await s.ask("two")
    await s.sees("Second.")
    await s.stop()
    assert len(collector.posts) == 1  # the exporter still waits for its first answer


def test_a_missing_sdk_or_a_bad_endpoint_is_named_at_start(monkeypatch):
    monkeypatch.delitem(sys.modules, "bot.telemetry.otlp", raising=False)
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.trace", None)
    assert exporter_for({}) is None
    with pytest.raises(StartupError, match="`otel` extra"):
        exporter_for({"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1:1/v1/traces"})
    with pytest.raises(StartupError, match=f"{ENDPOINT}: write a whole URL"):
        exporter_for({ENDPOINT: "localhost:4318"})
