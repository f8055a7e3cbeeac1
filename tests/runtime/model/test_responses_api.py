"""OpenAI's newer models take tools only over its Responses API."""

import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from runtime.model.contract import Exchange, Image, PastCall, PastStep, Proposal, Usage
from runtime.protocol import CallState

MODEL = "gpt-6.1-sol"
HEAD = {"id": "resp_1", "object": "response", "created_at": 1_800_000_000, "model": MODEL, "output": []}
THOUGHT = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "sealed"}
CALL = {"type": "function_call", "id": "fc_1", "call_id": "call_1", "name": "shell", "arguments": ""}
USAGE = {
    "input_tokens": 50,
    "output_tokens": 9,
    "total_tokens": 59,
    "input_tokens_details": {"cached_tokens": 0},
    "output_tokens_details": {"reasoning_tokens": 0},
}
BODY = [
    {"type": "response.created", "response": HEAD | {"status": "in_progress"}},
    {"type": "response.output_item.added", "output_index": 0, "item": THOUGHT},
    {"type": "response.output_item.done", "output_index": 0, "item": THOUGHT},
    {"type": "response.output_text.delta", "output_index": 1, "item_id": "msg_1", "delta": "On it."},
    {"type": "response.output_item.added", "output_index": 2, "item": CALL},
    {"type": "response.function_call_arguments.delta", "output_index": 2, "item_id": "fc_1", "delta": "{}"},
]
DONE = {"type": "response.completed", "response": HEAD | {"status": "completed", "usage": USAGE}}
LENGTH = {
    "type": "response.incomplete",
    "response": HEAD | {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}},
}


@pytest.fixture
async def served(connect):
    streams, requests = [], []

    async def respond(request):
        requests.append(await request.json())
        body = "".join(f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in streams.pop(0))
        return web.Response(text=body, content_type="text/event-stream")

    app = web.Application()
    app.router.add_post("/v1/responses", respond)
    async with TestServer(app) as server:
        yield connect({"name": f"openai:{MODEL}", "base_url": str(server.make_url("/v1"))}), streams, requests


async def test_a_call_and_its_result_make_the_round_trip(served):
    asker, streams, requests = served
    streams += [[*BODY, DONE]] * 2
    answer = await asker.ask("hello")
    assert (answer.text, answer.calls) == ("On it.", (Proposal("call_1", "shell", "{}"),))
    assert asker.usage == [Usage(f"openai:{MODEL}", 50, 9, None)]
    call = PastCall("c1", answer.calls[0], CallState.OK, "fine")
    await asker.ask(Exchange("hello", (PastStep(answer.text, answer.response, (call,)),)))
    assert requests[1]["store"] is False
    thought, text, call, result = requests[1]["input"][-4:]
    assert (thought["id"], thought["encrypted_content"]) == ("rs_1", "sealed")
    assert (text["id"], text["content"][0]["text"]) == ("msg_1", "On it.")
    assert call == CALL | {"arguments": "{}"}
    assert result == {"type": "function_call_output", "call_id": "call_1", "output": "fine"}


async def test_a_stream_cut_short_is_retried_and_the_length_limit_is_marked(served):
    asker, streams, _ = served
    streams += [BODY, [*BODY, LENGTH]]
    assert (await asker.ask()).cut_off
    assert asker.restarts == 1


async def test_an_image_is_an_input_part(served):
    asker, streams, requests = served
    streams.append([*BODY, DONE])
    await asker.ask(Exchange("look", images=(Image("image/png", b"png"),)))
    text, image = requests[0]["input"][-1]["content"]
    assert (text["text"], image["type"]) == ("look", "input_image")
    assert image["image_url"] == "data:image/png;base64,cG5n"
