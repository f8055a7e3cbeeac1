"""Each provider's rules, against its strict fake."""

import asyncio
import json
from itertools import permutations

import pytest

from runtime.model import client
from runtime.model.contract import Exchange, ModelFailed, PastStep, ToolSpec
from tests.fakes.model import PREFIXES, SUMMARY, FakeModel, Reply

INSTRUCTIONS = "You look after the team's services, and you are brief. " * 100
OUTPUT = "The pod is running and has not been restarted since the last deploy. " * 20


def step(number, **more):
    return Reply(f"Step {number}.", [("shell", {"command": f"step {number}"})], f"Thought {number}.", **more)


def cached_share(asker):
    return sum(usage.cached_tokens for usage in asker.usage) / sum(
        usage.input_tokens for usage in asker.usage
    )


async def test_every_response_goes_back_whole_and_most_input_comes_from_the_cache(strict, connect):
    strict.on("work", *map(step, range(11)), Reply("Done.", thinking="It is done."))
    asker = connect(strict.config(context_tokens=100_000), strict.env)
    asker.instructions = INSTRUCTIONS
    first = await asker.turn("work", result=OUTPUT)
    assert len(strict.requests) == 12 and first.steps[-1].text == "Done."
    if strict.wire != "ollama":  # It reuses the beginning too, but does not say so.
        assert cached_share(asker) >= 0.8
    assert (await asker.turn("thanks", first)).steps[-1].text == "You said: thanks"
    assert strict.losses == []


async def test_a_full_window_leaves_a_summary_and_still_uses_the_cache(strict, connect):
    strict.on("work", *map(step, range(11)), Reply("Done."))
    strict.window = 20_000
    asker = connect(strict.config(context_tokens=20_000), strict.env)
    asker.instructions = INSTRUCTIONS
    earlier = [Exchange(f"question {n}", (PastStep(f"{n}: {OUTPUT}"),)) for n in range(22)]
    await asker.ask(*earlier, "hello")
    asker.usage.clear()
    assert (await asker.turn("work", *earlier, result=OUTPUT)).steps[-1].text == "Done."
    assert 1 <= sum(request.wants_summary for request in strict.requests) <= 2
    note = strict.requests[-1].users[0]
    assert "written by the model" in note and note.endswith(SUMMARY)
    assert strict.wire == "ollama" or cached_share(asker) >= 0.7


async def test_a_turn_goes_on_when_its_tools_change_between_steps(strict, connect):
    strict.on("work", *map(step, range(4)), Reply("Done."))
    asker = connect(strict.config(), strict.env)

    def add_tool(number):
        asker.tools = (
            [*asker.tools, ToolSpec("new", "New.", {"type": "object"})] if number == 2 else asker.tools
        )

    first = await asker.turn("work", after_step=add_tool)
    assert first.steps[-1].text == "Done." and len(strict.requests) == 5
    assert strict.wire not in ("anthropic", "bedrock") or strict.requests[-1].thinking == [
        "Thought 2.",
        "Thought 3.",
    ]
    asker.instructions = "A note was added."
    await asker.turn("thanks", first)


async def test_any_provider_takes_over_from_any_other_in_mid_turn(connect):
    wires = [*PREFIXES, "gemini-compatible"]
    fakes = {wire: await FakeModel(wire, model=PREFIXES.get(wire)).__aenter__() for wire in wires}
    try:
        environ = {name: value for fake in fakes.values() for name, value in fake.env.items()}
        for fake in fakes.values():
            fake.on("work", step(1), step(2), step(3), Reply("Done."))
        # Each fails once, so every turn goes to the fallback and back again.
        pairs = [pair for number, pair in enumerate(permutations(fakes.values(), 2)) if number % 4 == 0]
        for main, fallback in pairs:
            asker = connect(main.config(retries=0, fallbacks=[fallback.config()]), environ)
            before = len(fallback.requests)
            turn = await asker.turn("work", after_step=lambda n, m=main: m.once(Reply(status=500), n == 1))
            assert turn.steps[-1].text == "Done." and len(fallback.requests) == before + 1
            assert main.violations + fallback.violations == [], (main.wire, fallback.wire)
        assert {fallback for _, fallback in pairs} == set(fakes.values())
    finally:
        for fake in fakes.values():
            await fake.__aexit__()


@pytest.mark.parametrize("wire", ["anthropic", "openai", "openrouter", "deepseek"])
async def test_pings_keep_a_thinking_model_alive(connect, wire):
    async with FakeModel(wire, model=PREFIXES[wire]) as fake:
        fake.once(Reply("At last.", pings=1.6))
        assert (await connect(fake.config(timeout="1s", retries=0)).ask()).text == "At last."


@pytest.mark.parametrize("index", [True, None])
async def test_parallel_calls_that_share_an_index_stay_apart(connect, index):
    calls = [("shell", {"command": "uptime"}), ("shell", {"command": "df -h"})]
    async with FakeModel("gemini-compatible") as fake:
        fake.on("both", Reply(calls=calls, same_index=index, chunk=5), Reply("Done."))
        turn = await connect(fake.config()).turn("both")
    assert [(c.proposal.tool, json.loads(c.proposal.args)) for c in turn.steps[0].calls] == calls
    assert fake.violations == []


async def test_a_wait_of_a_minute_is_waited_out_and_announced(strict, connect, monkeypatch):
    waits, sleep = [], asyncio.sleep
    monkeypatch.setattr(client.asyncio, "sleep", lambda seconds: waits.append(seconds) or sleep(0))
    asker = connect(strict.config(), strict.env)
    strict.once(Reply(status=429, retry_after=60))
    assert (await asker.ask()).text == "You said: hello"
    assert round(max(waits)) == 60 and asker.waits == [max(waits)]
    assert len(strict.requests) == 2


async def test_a_long_wait_goes_to_the_fallback_first(fake, other, connect):
    fake.limit_for(60)
    asker = connect(fake.config(fallbacks=[other.config()]))
    await asker.ask()
    assert (len(fake.requests), len(other.requests), asker.waits) == (1, 1, [])


async def test_a_tool_past_the_providers_limit_can_still_be_called(connect):
    async with FakeModel("openai") as fake:
        wrapped = {"name": "tool_150", "arguments": '{"a": 1}'}
        fake.on("work", Reply(calls=[("call_other_tool", wrapped)]), Reply("Done."))
        asker = connect(fake.config())
        asker.tools = [ToolSpec(f"tool_{n}", "A tool.", {"type": "object"}) for n in range(200)]
        [call] = (await asker.turn("work")).steps[0].calls
    assert (call.proposal.tool, call.proposal.args) == ("tool_150", '{"a": 1}')
    assert len(fake.requests[0].tools) == 128 and "tool_199" in fake.requests[0].system
    assert fake.violations == []


async def test_only_a_request_that_is_over_the_minutes_tokens_is_made_smaller(connect):
    earlier = [Exchange(f"question {n}", (PastStep(OUTPUT),)) for n in range(40)]
    async with FakeModel("openai") as fake:
        asker = connect(fake.config())
        fake.once(Reply(status=429, error="Rate limit reached: Limit 30000, Used 29000, Requested 2000."))
        await asker.ask(*earlier, "hello")
        assert fake.requests[0].raw == fake.requests[1].raw
        fake.tokens_per_minute = 8000
        assert (await asker.ask(*earlier, "hello")).text == "You said: hello"
        assert 2000 < fake.requests[-1].tokens <= 8000


async def test_a_local_model_is_not_assumed_to_have_a_large_window(connect):
    earlier = [Exchange(f"question {n}", (PastStep(OUTPUT),)) for n in range(40)]
    async with FakeModel("ollama", window=4096) as fake:
        await connect(fake.config()).ask(*earlier, "hello")
    assert fake.losses == [] and fake.requests[-1].tokens < 4096


async def test_cached_tokens_cost_their_own_price(connect):
    async with FakeModel("anthropic", model=PREFIXES["anthropic"]) as fake:
        asker = connect(fake.config(price={"input": 10.0, "output": 0.0, "cache_read": 2.0}))
        asker.instructions = INSTRUCTIONS
        await asker.turn("again", await asker.turn("hello"))
    last = fake.requests[-1]
    plain = last.tokens - last.cached - last.cache_written
    assert last.cached > 1000
    assert asker.usage[-1].usd == pytest.approx(
        (plain * 10 + last.cached * 2 + last.cache_written * 12.5) / 1e6
    )


async def test_settings_reach_the_provider_and_none_is_sent_unasked(fake, connect):
    await connect(fake.config()).ask()
    await connect(fake.config(settings={"extra_body": {"team": "sre"}, "max_tokens": 99})).ask()
    plain, given = (request.raw for request in fake.requests)
    assert not {"temperature", "top_p", "thinking"} & plain.keys()
    assert (given["team"], given["max_tokens"]) == ("sre", 99)


@pytest.mark.parametrize("wire", ["openai", "google", "bedrock"])
async def test_a_private_ca_is_trusted_only_when_it_is_named(connect, wire):
    async with FakeModel(wire, tls=True) as fake:
        with pytest.raises(ModelFailed, match="TLS certificate"):
            await connect(fake.config(), fake.env).ask()
        assert fake.requests == []
        await connect(fake.config(), fake.env | {"SSL_CERT_FILE": str(fake.ca_file)}).ask()
        assert len(fake.requests) == 1


async def test_a_server_other_than_aws_never_sees_the_session_token(connect, monkeypatch):
    async with FakeModel("bedrock") as fake:
        secrets = {"AWS_SESSION_TOKEN": "session-marker", "AWS_BEARER_TOKEN_BEDROCK": "bearer-marker"}
        for name, value in (fake.env | secrets).items():
            monkeypatch.setenv(name, value)
        await connect(fake.config(api_key=None), fake.env | secrets).ask()
    assert fake.keys_seen == [fake.env["AWS_ACCESS_KEY_ID"]]
