from dataclasses import replace

import pytest

from runtime.model import client
from runtime.model.contract import Exchange, Listener, PastCall, PastStep, ToolSpec
from runtime.protocol import CallState
from runtime.settings import ModelSettings
from tests.fakes.model import PREFIXES, FakeModel

SHELL = ToolSpec("shell", "Run a command.", {"type": "object", "properties": {"command": {"type": "string"}}})


class Asker(Listener):
    """A model under test, and its listener."""

    def __init__(self, config, environ):
        self.model = client.open_model(ModelSettings.model_validate(config), environ)
        self.deltas, self.usage, self.restarts = [], [], 0
        self.instructions, self.tools = "Be brief.", [SHELL]
        self.summaries, self.waits = {}, []

    async def ask(self, *history):
        history = [Exchange(item) if isinstance(item, str) else item for item in history or ["hello"]]
        history = [replace(exchange, turn=turn) for turn, exchange in enumerate(history)]
        self.deltas = []
        answer = await self.model.ask(self.instructions, history, self.tools, self, self.summaries)
        assert "".join(self.deltas) == answer.text
        return answer

    def add(self, text):
        self.deltas.append(text)

    def restart(self):
        self.deltas, self.restarts = [], self.restarts + 1

    def spent(self, usage):
        self.usage.append(usage)

    def trimmed(self, model, summary):
        self.summaries[model] = summary

    async def waiting(self, model, seconds):
        self.waits.append(seconds)

    async def turn(self, request, *earlier, result="fine", after_step=None):
        """Run a whole turn after the `earlier` exchanges, as the runtime would, and return it."""
        exchange = Exchange(request)
        while True:
            answer, number = await self.ask(*earlier, exchange), len(exchange.steps) + 1
            calls = tuple(
                PastCall(f"c{len(earlier)}-{number}-{n}", call, CallState.OK, f"{number}: {result}")
                for n, call in enumerate(answer.calls)
            )
            step = PastStep(answer.text, answer.response, calls, number=number)
            exchange = replace(exchange, steps=(*exchange.steps, step))
            if not calls:
                return exchange
            if after_step:
                after_step(number)


@pytest.fixture(params=["openai", "anthropic"])
async def fake(request):
    async with FakeModel(request.param) as fake:
        yield fake
    assert fake.violations == []


@pytest.fixture(params=[*PREFIXES, "gemini-compatible"])
async def strict(request):
    """Each provider, with a current model."""
    async with FakeModel(request.param, model=PREFIXES.get(request.param)) as fake:
        yield fake
    assert fake.violations == []


@pytest.fixture
async def other(fake):
    """A provider that speaks the other wire format."""
    async with FakeModel("anthropic" if fake.wire == "openai" else "openai") as other:
        yield other
    assert other.violations == []


@pytest.fixture
async def connect(monkeypatch):
    monkeypatch.setattr(client, "FIRST_WAIT", 0.001)
    askers = []

    def connect(config, environ=None):
        askers.append(Asker(config, environ or {}))
        return askers[-1]

    yield connect
    for asker in askers:
        await asker.model.close()


@pytest.fixture
def asker(fake, connect):
    return connect(fake.config())
