import random

import aiohttp
import pytest

from runtime.model.contract import Exchange, ModelFailed, PastCall, PastStep, Proposal
from runtime.protocol import CallState
from tests.fakes.model import Reply

TEXTS = ["", " \n", "plain", "nul\0", "lone\ud800", "日本語"]
IDS = ["", "call_0", "call_1", "call_2", "c1", "c2", "functions.shell:0", "x" * 99, "é"]
NAMES = ["shell", "", "no such.tool", "工具", "n" * 99]
ARGS = [
    "",
    "{}",
    '{"a": 1}',
    '{"a": ',
    "[1]",
    "null",
    '"x"',
    '{"a": NaN}',
    '{"a": 1e999}',
    '{"a": "\\ud800"}',
]
ARGS += ['{"a":' * 150 + "1" + "}" * 150, "[" * 2000, "\0\ud800"]


def call(number, result, provider_id="", args='{"command": "seq 9"}'):
    return PastCall(f"c{number}", Proposal(provider_id, "shell", args), CallState.OK, result)


async def test_any_history_is_accepted_and_each_call_has_its_one_result(fake, asker):
    rng = random.Random(1)
    numbers = iter(range(10**6))

    def odd_call():
        proposal = Proposal(rng.choice(IDS), rng.choice(NAMES), rng.choice(ARGS))
        return PastCall(f"c{next(numbers) % 9}", proposal, rng.choice(list(CallState)), rng.choice(TEXTS))

    def odd_step():
        return PastStep(rng.choice(TEXTS), None, some(odd_call))

    def some(make):
        return tuple(make() for _ in range(rng.randrange(4)))

    for _ in range(25):
        history = [Exchange(rng.choice(TEXTS), some(odd_step)) for _ in range(rng.randint(1, 4))]
        await asker.ask(*history)
        calls = sum(len(step.calls) for exchange in history for step in exchange.steps)
        assert len(fake.requests[-1].calls) == len(fake.requests[-1].all_results) == calls


async def test_the_providers_id_is_used_where_it_is_well_formed_and_new(fake, asker):
    calls = tuple(call(n, f"out{n}", given) for n, given in enumerate(["abc", "abc", "", "a.b"]))
    await asker.ask(Exchange("go", (PastStep("", calls=calls),)))
    assert [sent[0] for sent in fake.requests[0].calls] == ["abc", "c1", "c2", "c3"]
    assert fake.requests[0].results == ["out0", "out1", "out2", "out3"]


async def test_unanswered_requests_share_one_user_message(fake, asker):
    await asker.ask("first", "second")
    [request] = fake.requests
    assert (request.users, request.request) == (["first", "second"], "second")
    assert [message["role"] for message in request.raw["messages"]].count("user") == 1


async def test_thinking_goes_back_only_to_its_own_model(fake, asker, other, connect):
    fake.once(Reply(thinking="A private thought.", calls=[("shell", {})]))
    answer = await asker.ask()
    assert answer.text == ""
    done = PastCall("c1", answer.calls[0], CallState.OK, "out")
    turn = Exchange("hello", (PastStep("", answer.response, (done,)),))
    await asker.ask(turn)
    assert fake.requests[-1].thinking == ["A private thought."]
    await connect(other.config()).ask(turn)
    assert other.requests[0].results == ["out"]
    assert "private" not in str(other.requests[0].raw)


async def test_a_huge_result_is_cut_and_the_next_message_is_answered(fake, connect):
    fake.window = 8000
    asker = connect(fake.config(context_tokens=8000))
    step = PastStep("", calls=(call(1, "\n".join(map(str, range(1, 300_001)))),))
    await asker.ask(Exchange("count", (step,)))
    await asker.ask(Exchange("count", (step, PastStep("Done."))), "thanks")
    assert [request.request for request in fake.requests] == ["count", "thanks"]
    for request in fake.requests:
        [result] = request.all_results
        assert result.startswith("1\n2\n") and result.endswith("\n300000") and "left out" in result


async def test_sixty_turns_fit_a_small_window(fake, connect):
    fake.window = 3000
    asker = connect(fake.config(context_tokens=3000))
    history = []
    for turn in range(60):
        step = PastStep(
            "Looking.", calls=tuple(call(2 * turn + n, "pod-7 Running 12d\n" * 80) for n in (0, 1))
        )
        await asker.ask(*history, Exchange(f"request {turn}", (step,)))
        sent = fake.requests[-1]
        assert (sent.system, sent.request, len(sent.results)) == ("Be brief.", f"request {turn}", 2)
        history.append(Exchange(f"request {turn}", (step, PastStep("Fine."))))
    assert f"{120 - len(sent.calls)} ok" in sent.users[0]


async def test_a_window_smaller_than_the_config_says_gets_a_tighter_fit(fake, connect):
    fake.window = 2000
    older = [Exchange(f"paste {n}: " + "12345 " * 100, (PastStep("Seen."),)) for n in range(30)]
    answer = await connect(fake.config(retries=0)).ask(*older, "and now?")
    assert answer.text == "You said: and now?"
    assert len(fake.violations) == sum(request.tokens > 2000 for request in fake.requests) > 0
    fake.violations.clear()


async def test_a_local_servers_own_words_for_too_long_get_a_tighter_fit(fake, asker):
    fake.once(Reply(status=400, error="request (15352 tokens) exceeds the available context size (4096)"))
    await asker.ask("1234 " * 3000)
    assert fake.requests[-1].tokens < fake.requests[0].tokens * 0.6


async def test_a_window_that_nothing_fits_is_named(fake, asker, connect):
    with pytest.raises(ModelFailed, match="too small a window"):
        await connect(fake.config(context_tokens=300)).ask()
    assert fake.requests == []
    fake.window = 10
    with pytest.raises(ModelFailed, match="too small a window"):
        await asker.ask("word " * 2000)
    fake.violations.clear()


async def test_the_fake_refuses_what_the_providers_refuse(fake):
    user = {"role": "user", "content": "hi"}

    def pair(call_id="a", name="shell"):
        if fake.wire == "openai":
            asked = {"tool_calls": [{"id": call_id, "function": {"name": name, "arguments": "{}"}}]}
            return [{"role": "assistant"} | asked, {"role": "tool", "tool_call_id": call_id, "content": "x"}]
        return [
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": call_id, "name": name, "input": {}}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": call_id, "content": "x"}]},
        ]

    refused = {
        "calls without results": [pair()[0], user],
        "result without a call": [pair()[1]],
        "duplicate call id": pair() + pair(),
        "bad call id": pair("a.b"),
        "bad tool name": pair(name="a b"),
        "empty assistant message": [{"role": "assistant", "content": None}, user],
    }
    url = fake.url + ("/chat/completions" if fake.wire == "openai" else "/v1/messages")
    async with aiohttp.ClientSession() as http:

        async def status(messages, key=fake.api_key):
            body = {"model": "m", "stream": True, "max_tokens": 9, "messages": [user, *messages]}
            async with http.post(url, json=body, headers={"Authorization": f"Bearer {key}"}) as response:
                return response.status

        assert await status(pair()) == 200
        assert (await status([], "wrong"), fake.violations.pop()) == (401, "wrong API key")
        for problem, messages in refused.items():
            assert await status(messages) == 400
            assert problem in fake.violations.pop()
