"""The fake providers, driven by pydantic-ai's own model classes and the real SDKs."""

import asyncio
import ssl
import time
from contextlib import AsyncExitStack
from dataclasses import replace

import aiohttp
import pytest
from pydantic_ai.direct import model_request_stream
from pydantic_ai.exceptions import ModelHTTPError
from pydantic_ai.messages import (
    BinaryContent,
    ModelRequest,
    ModelResponse,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.tools import ToolDefinition

from tests.fakes.model import PREFIXES, SUMMARY, FakeModel, Reply

EVERY = [*PREFIXES, "gemini-compatible"]
CALL = Reply("On it.", calls=[("shell", {"command": "true"})])
SHELL = ToolDefinition(name="shell", description="Runs a command.")
DROP = {"type": "adaptive", "block_binding": {"prefix_mismatch_behavior": "drop_block"}}
HELLO = {"role": "user", "content": "hello"}


def library_model(fake, chat=False):
    """The SDKs are imported here, as they are slow to import and every test process collects this file."""
    from openai import AsyncOpenAI
    from pydantic_ai.models import anthropic, bedrock, deepseek, google, ollama, openai, openrouter
    from pydantic_ai.providers import infer_provider_class as provider

    where = {"base_url": fake.url, "api_key": fake.api_key}
    match fake.wire:
        case "anthropic":
            made = provider("anthropic")(**where)
            made.client.max_retries = 0
            return anthropic.AnthropicModel(fake.model, provider=made)
        case "google" | "vertex":
            made = provider("google" if fake.wire == "google" else "google-cloud")(**where)
            return google.GoogleModel(fake.model, provider=made)
        case "bedrock":
            return bedrock.BedrockConverseModel(fake.model, provider=provider("bedrock")(base_url=fake.url))
    client = AsyncOpenAI(base_url=fake.url, api_key=fake.api_key or "none", max_retries=0)
    kind = {
        "deepseek": deepseek.DeepSeekChatModel,
        "openrouter": openrouter.OpenRouterModel,
        "ollama": ollama.OllamaModel,
        "gemini-compatible": openai.OpenAIChatModel,
    }.get(fake.wire, openai.OpenAIChatModel if chat else openai.OpenAIResponsesModel)
    return kind(fake.model, provider=provider(fake.config()["name"].split(":")[0])(openai_client=client))


class Conversation:
    def __init__(self, fake, chat):
        self.fake, self.model = fake, library_model(fake, chat)
        self.messages, self.system, self.tools = [], "Be brief.", [SHELL]
        self.settings = {"openai_store": False} if fake.wire in ("openai", "azure") else {}

    async def say(self, *contents, result="ok"):
        """Sends the results of the last reply's calls, and then the contents."""
        calls = self.messages[-1].tool_calls if self.messages else []
        parts = [ToolReturnPart(call.tool_name, result, call.tool_call_id) for call in calls]
        parts += [UserPromptPart(content) for content in contents]
        messages = [*self.messages, ModelRequest(parts, instructions=self.system)]
        offer = ModelRequestParameters(function_tools=self.tools)
        async with model_request_stream(
            self.model, messages, model_settings=self.settings, model_request_parameters=offer
        ) as stream:
            async for _ in stream:
                pass
        self.messages = [*messages, stream.get()]
        return self.messages[-1]

    async def refusal(self, *contents):
        with pytest.raises(ModelHTTPError) as caught:
            await self.say(*contents)
        return caught.value

    def keep_only_text_and_calls(self):
        last = self.messages[-1]
        calls = [ToolCallPart(call.tool_name, call.args, call.tool_call_id) for call in last.tool_calls]
        self.messages[-1] = ModelResponse([TextPart(last.text), *calls])


@pytest.fixture
async def start(monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    async with AsyncExitStack() as stack:

        async def start(wire, chat=False, **options):
            fake = await stack.enter_async_context(FakeModel(wire, **{"model": PREFIXES.get(wire)} | options))
            fake.on("restart", CALL, Reply("Done."))
            for name, value in fake.env.items():
                monkeypatch.setenv(name, value)
            return fake, Conversation(fake, chat)

        yield start


async def post(fake, path, body, headers=None, **options):
    headers = {"Authorization": f"Bearer {fake.api_key}"} if headers is None else headers
    url = fake.url.removesuffix("/v1") + path
    async with aiohttp.ClientSession() as http, http.post(url, json=body, headers=headers, **options) as got:
        return got.status, (await got.read()).decode(errors="replace")


@pytest.mark.parametrize("thinking", ["", "A private thought."])
@pytest.mark.parametrize("wire", EVERY)
async def test_a_whole_response_sent_back_is_accepted(start, wire, thinking):
    fake, talk = await start(wire)
    calls = [("shell", {"command": "true"}), ("shell", {"command": "date"})]
    fake.on("restart", Reply("On it.", calls, thinking, pings=0.01), Reply(calls=calls[:1]), Reply("Done."))
    first = await talk.say("restart it")
    assert [(call.tool_name, call.args_as_dict()) for call in first.tool_calls] == calls
    assert first.text == "On it." and thinking in (first.thinking or "")
    await talk.say(result="fine")
    assert (await talk.say("<sayso-context>noon</sayso-context>")).text == "Done."
    request = fake.requests[-1]
    assert (request.step, request.results, request.contexts) == (2, ["fine", "fine", "ok"], ["noon"])
    image = BinaryContent(b"\xff\xfe\xfb", media_type="image/png")
    answer = await talk.say(["thanks\n\n<sayso-context>one</sayso-context>", image])
    request = fake.requests[-1]
    assert (answer.text, answer.usage.input_tokens) == ("You said: thanks", request.tokens)
    assert (request.system, request.tools, request.users) == (
        "Be brief.",
        ["shell"],
        ["restart it", "thanks"],
    )
    assert request.images == [("image/png", image.data)]
    assert (fake.violations, fake.losses, len(fake.keys_seen)) == ([], [], 1)


@pytest.mark.parametrize(
    ("wire", "error"),
    [
        ("anthropic", "cannot be modified"),
        ("bedrock", "cannot be modified"),
        ("deepseek", "must be passed back"),
        ("gemini-compatible", "missing a thought_signature"),
    ],
)
async def test_lost_reasoning_is_refused(start, wire, error):
    fake, talk = await start(wire)
    await talk.say("restart it")
    talk.keep_only_text_and_calls()
    assert error in str((await talk.refusal()).body) and error in fake.violations[0]


@pytest.mark.parametrize("wire", ["openai", "azure", "openrouter", "google", "vertex"])
async def test_lost_reasoning_that_the_provider_tolerates_is_a_loss(start, wire):
    fake, talk = await start(wire)
    await talk.say("restart it")
    talk.keep_only_text_and_calls()
    assert (await talk.say()).text == "Done."
    assert (len(fake.losses), fake.violations) == (1, [])


async def test_a_lost_phase_is_a_loss(start):
    fake, talk = await start("openai")
    (await talk.say("restart it")).parts[1].provider_details = None
    await talk.say()
    assert len(fake.losses) == 1


@pytest.mark.parametrize("wire", ["anthropic", "bedrock", "openai", "azure", "openrouter"])
async def test_a_signature_from_another_provider_is_refused(start, wire):
    _, other = await start("bedrock" if wire == "anthropic" else "anthropic")
    foreign = (await other.say("hello")).parts[0].signature
    fake, talk = await start(wire)
    (await talk.say("hello")).parts[0].signature = foreign
    assert (await talk.refusal("again")).status_code == 400
    assert "signature" in fake.violations[0] or "could not be verified" in fake.violations[0]


@pytest.mark.parametrize("change", ["system", "tools", "message", "gap"])
async def test_thinking_is_bound_to_what_came_before_it(start, change):
    fake, talk = await start("anthropic")
    for text in ("one", "two", "three"):
        await talk.say(text)
    match change:
        case "system":
            talk.system = "Be briefer."
        case "tools":
            talk.tools = [replace(SHELL, name="other")]
        case "message":
            talk.messages[0].parts[0].content = "changed"
        case "gap":
            talk.messages[3].parts = talk.messages[3].parts[1:]
    talk.settings["anthropic_thinking"] = DROP | {"block_binding": {"prefix_mismatch_behavior": "error"}}
    assert "The block is bound to a different conversation." in str((await talk.refusal("four")).body)
    talk.settings["anthropic_thinking"] = DROP
    await talk.say("four")
    assert (len(fake.violations), len(fake.losses)) == (1, 1 if change == "gap" else 3)


async def test_the_oldest_thinking_may_go_and_the_rest_outlives_the_fake(start):
    _, before = await start("anthropic")
    for text in ("one", "two"):
        await before.say(text)
    fake, talk = await start("anthropic")
    talk.messages = before.messages
    talk.messages[1].parts = talk.messages[1].parts[1:]
    await talk.say("three")
    assert (fake.requests[0].thinking, fake.violations, fake.losses) == ([""], [], [])


async def test_a_model_that_does_not_bind_refuses_block_binding(start):
    _, talk = await start("anthropic", model="fake-model")
    talk.settings["anthropic_thinking"] = DROP
    assert "Extra inputs are not permitted" in str((await talk.refusal("hello")).body)


@pytest.mark.parametrize("wire", EVERY)
async def test_an_unchanged_beginning_is_read_from_the_cache(start, wire):
    fake, talk = await start(wire)
    talk.system, talk.settings["cache"] = "word " * 2000, True
    await talk.say("restart it")
    usage = (await talk.say()).usage
    first, second = fake.requests
    assert first.cached == 0 and first.tokens - 128 < second.cached <= first.tokens
    assert (usage.input_tokens, usage.cache_read_tokens) == (second.tokens, second.cached)
    assert usage.cache_write_tokens == second.cache_written
    assert first.cache_written == (first.tokens if wire in ("anthropic", "bedrock") else 0)
    talk.messages, talk.system = [], f"A new {talk.system}"
    await talk.say("restart it")
    assert fake.requests[-1].cached < 128 and not fake.violations


@pytest.mark.parametrize(("words", "cache"), [(2000, False), (10, True)])
@pytest.mark.parametrize("wire", ["anthropic", "bedrock"])
async def test_claude_caches_nothing_unmarked_or_short(start, wire, words, cache):
    fake, talk = await start(wire)
    talk.system, talk.settings["cache"] = "word " * words, cache
    await talk.say("restart it")
    await talk.say()
    assert [(request.cached, request.cache_written) for request in fake.requests] == [(0, 0)] * 2


async def test_marks_are_few_and_look_back_only_so_far(start):
    fake, _ = await start("anthropic")

    async def send(count, marks):
        blocks = [{"type": "text", "text": "word " * 2000} for _ in range(count)]
        for block in blocks[-marks:]:
            block["cache_control"] = {"type": "ephemeral"}
        body = {"model": fake.model, "stream": True, "max_tokens": 9}
        status, _ = await post(fake, "/v1/messages", body | {"messages": [HELLO | {"content": blocks}]})
        return status, bool(fake.requests[-1].cached)

    sent = [await send(*each) for each in [(1, 1), (21, 1), (20, 1), (5, 5)]]
    assert sent == [(200, False), (200, False), (200, True), (400, False)]


@pytest.mark.parametrize("wire", [wire for wire in EVERY if wire != "ollama"])
async def test_limits_are_errors_that_the_sdk_can_read(start, wire):
    fake, talk = await start(wire, tokens_per_minute=500)
    error = await talk.refusal("word " * 500)
    assert error.status_code == 429 and f"Limit 500, Requested {fake.requests[0].tokens}" in str(error.body)
    fake.limit_for(600)
    for error in [await talk.refusal("hello"), await talk.refusal("hello")]:
        assert error.status_code == 429 and (wire == "gemini-compatible" or 500 < error.retry_after <= 600)
    fake.limit_for(0)
    assert (await talk.say("hello")).text == "You said: hello" and not fake.violations
    fake.window = 100
    assert (await talk.refusal("word " * 200)).status_code == 400 and len(fake.violations) == 1


async def test_ollama_cuts_a_long_prompt_silently_and_needs_no_key(start):
    fake, talk = await start("ollama", window=100)
    await talk.say("word " * 200)
    assert (len(fake.losses), fake.violations, "api_key" in fake.config()) == (1, [], False)
    body = {"model": "m", "stream": True, "messages": [HELLO]}
    await post(fake, "/v1/chat/completions", body, {"Authorization": f"Bearer {FakeModel().api_key}"})
    assert len(fake.violations) == 1 and fake.keys_seen[-1] == FakeModel().api_key


@pytest.mark.parametrize("wire", ["openai", "azure"])
async def test_chat_completions_limits_tools(start, wire):
    fake, _ = await start(wire)
    body = {"model": fake.model, "stream": True, "messages": [HELLO], "tools": [{"function": {"name": "a"}}]}
    assert "use /v1/responses" in (await post(fake, "/v1/chat/completions", body))[1]
    _, talk = await start(wire, chat=True, model="gpt-4o")
    talk.tools = [replace(SHELL, name=f"tool{number}") for number in range(129)]
    assert "array_above_max_length" in str((await talk.refusal("hello")).body)
    talk.tools.pop()
    assert (await talk.say("hello")).text == "You said: hello"


async def test_a_reasoning_item_needs_the_item_that_followed_it(start):
    fake, talk = await start("openai")
    await talk.say("one")
    await talk.say("two")
    body = fake.requests[-1].raw
    body["input"] = [item for item in body["input"] if item.get("role") != "assistant"]
    assert "required following item" in (await post(fake, "/v1/responses", body))[1]


async def test_azure_wants_a_version_only_on_the_older_path(start):
    fake, _ = await start("azure")
    body = {"model": "m", "stream": True, "messages": [HELLO]}
    statuses = [
        (await post(fake, f"{path}/chat/completions{query}", body, {"api-key": fake.api_key}))[0]
        for path in ("/v1", "/deployments/prod")
        for query in ("", "?api-version=2024-10-21")
    ]
    assert statuses == [200, 400, 404, 200] and fake.requests[-1].model == "prod"


async def test_bedrock_has_rules_of_its_own(start):
    fake, _ = await start("bedrock")
    user = {"role": "user", "content": [{"text": "hello"}]}
    use = {"role": "assistant", "content": [{"toolUse": {"toolUseId": "a", "name": "shell", "input": {}}}]}
    result = {"role": "user", "content": [{"toolResult": {"toolUseId": "a", "content": [{"text": "ok"}]}}]}
    path = f"/model/{fake.model}/converse-stream"
    assert (await post(fake, path, {"messages": [user]}))[0] == 200
    for problem, messages in {
        "must alternate": [user, user],
        "toolConfig field must be defined": [user, use, result],
        "is blank": [user | {"content": [{"text": " "}]}],
        "nothing available to cache": [user | {"content": [{"cachePoint": {}}, {"text": "hello"}]}],
    }.items():
        assert problem in (await post(fake, path, {"messages": messages}))[1]


async def test_bedrock_checks_the_signature(start, monkeypatch):
    fake, _ = await start("bedrock")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert (await Conversation(fake, False).refusal("hello")).status_code == 403


@pytest.mark.parametrize("wire", [wire for wire in EVERY if wire not in ("bedrock", "ollama")])
async def test_a_wrong_key_is_refused(start, wire):
    fake, talk = await start(wire)
    await talk.say("hello")
    path = fake.requests[0].path.removeprefix("/" + fake.url.removesuffix("/v1").split("/", 3)[-1])
    status, _ = await post(fake, f"{path}?alt=sse", fake.requests[0].raw, {"Authorization": "Bearer wrong"})
    assert status == (400 if wire == "google" else 401)
    assert fake.keys_seen == [*fake.secrets, "wrong"] and len(fake.violations) == 1


@pytest.mark.filterwarnings("ignore:Model .* is deprecated")
@pytest.mark.parametrize("wire", ["anthropic", "bedrock"])
async def test_a_retired_model_is_not_found(start, wire):
    _, talk = await start(wire, model=PREFIXES[wire][:-3] + "4-5")
    assert (await talk.refusal("hello")).status_code == 404


@pytest.mark.parametrize("wire", ["anthropic", "bedrock"])
async def test_an_empty_reply_has_no_thinking_either(start, wire):
    fake, talk = await start(wire)
    fake.on("restart", CALL, Reply())
    await talk.say("restart it")
    answer = await talk.say()
    assert (list(answer.parts), answer.finish_reason) == ([], "stop")


@pytest.mark.parametrize("wire", EVERY)
async def test_a_reply_can_end_early_or_go_on_after_its_calls(start, wire):
    fake, talk = await start(wire)
    fake.once(Reply("Half", finish="length"))
    assert (await talk.say("hello")).finish_reason == "length"
    fake.once(replace(CALL, after="More."))
    texts = [part.content for part in (await talk.say("again")).parts if isinstance(part, TextPart)]
    assert "".join(texts) == "On it.More."
    await talk.say()
    assert (fake.violations, fake.losses) == ([], [])


async def test_an_empty_assistant_message_is_refused(start):
    fake, _ = await start("anthropic")
    messages = [HELLO, {"role": "assistant", "content": []}, HELLO]
    body = {"model": fake.model, "stream": True, "max_tokens": 9, "messages": messages}
    assert "empty assistant message" in (await post(fake, "/v1/messages", body))[1]


async def test_a_reply_can_begin_with_only_pings(start):
    fake, talk = await start("anthropic")
    fake.once(Reply("Late.", pings=0.2))
    began = time.monotonic()
    assert isinstance((await talk.say("hello")).parts[0], ThinkingPart) and time.monotonic() - began >= 0.2
    fake.once(Reply("Late.", pings=0.2))
    assert (await post(fake, "/v1/messages", fake.requests[0].raw))[1].count("event: ping") > 1


@pytest.mark.parametrize(("same_index", "indexes"), [(False, (1, 1)), (True, (2, 0)), (None, (0, 0))])
async def test_parallel_calls_can_share_an_index_or_have_none(same_index, indexes):
    async with FakeModel() as fake:
        fake.once(Reply(calls=[("shell", ""), ("shell", "")], same_index=same_index))
        _, text = await post(
            fake, "/v1/chat/completions", {"model": "m", "stream": True, "messages": [HELLO]}
        )
    assert tuple(text.count(f'"tool_calls": [{{"index": {index}') for index in (0, 1)) == indexes


async def test_a_summary_is_given_without_a_script(start):
    fake, talk = await start("ollama")
    assert (await talk.say("<sayso-summary-request> They asked for a restart.")).text == SUMMARY
    fake.on("<sayso-summary-request>", Reply("Scripted."))
    assert (await talk.say("<sayso-summary-request> Again.")).text == "Scripted."
    await talk.say("hello")
    assert [request.wants_summary for request in fake.requests] == [True, True, False]


async def test_https_needs_the_private_ca():
    body = {"model": "m", "stream": True, "messages": [HELLO]}
    async with FakeModel(tls=True) as fake:
        with pytest.raises(aiohttp.ClientConnectorCertificateError):
            await post(fake, "/v1/chat/completions", body)
        trusting = await asyncio.to_thread(ssl.create_default_context, cafile=fake.ca_file)
        trusting.verify_flags |= ssl.VERIFY_X509_STRICT
        assert (await post(fake, "/v1/chat/completions", body, ssl=trusting))[0] == 200
