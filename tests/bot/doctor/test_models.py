import json
import sys

import pytest
from aiohttp import web

from bot.config.models import KEY_VARIABLES
from bot.doctor import context_window
from bot.doctor.round_trip import CALL, COUNT
from runtime.model.providers.windows import Window
from tests.fakes.model import PREFIXES, FakeModel, Reply

PING = Reply(calls=[("ping", {"word": "hello"})])
WORKS = "answers, streams, calls tools, takes their results and carries on in a second turn"


def table(heading, keys):
    return "\n".join([heading, *(f"{key} = {json.dumps(value)}" for key, value in keys.items()), ""])


@pytest.fixture
def pages(monkeypatch):
    """What the fake's server answers beside its chat route."""
    served = {}

    async def page(request):
        found = request.path in served
        return web.json_response(served.get(request.path), status=200 if found else 404)

    def application(real=web.Application, **options):
        app = real(**options)
        app.router.add_get("/{path:.*}", page)
        return app

    monkeypatch.setattr(web, "Application", application)
    return served


@pytest.fixture
async def model(pages):
    async with FakeModel() as fake:
        fake.on(CALL, PING, Reply("It said pong."))
        yield fake


@pytest.mark.parametrize("prefix", PREFIXES)
async def test_each_provider_makes_the_round_trip_and_gets_no_key_but_its_own(examine, monkeypatch, prefix):
    async with FakeModel(prefix, model=PREFIXES[prefix]) as fake:
        fake.on(CALL, PING, Reply("It said pong."))
        environ = dict.fromkeys(KEY_VARIABLES, "sk-for-the-provider-alone") | fake.env
        for name, value in environ.items():  # The SDKs look there too.
            monkeypatch.setenv(name, value)
        seen = await examine(table("[model]", fake.config(context_tokens=32000)), **environ)
    seen.calm()
    seen.one("ok", WORKS)
    seen.one("ok", "uses a window of 32,000 tokens, from context_tokens")
    assert (len(fake.requests), fake.violations, fake.losses) == (3, [], [])
    assert [len(request.calls) for request in fake.requests] == [0, 1, 1]
    assert "sk-for-the-provider-alone" not in fake.keys_seen


async def test_a_window_is_reported_with_its_source(examine, model, pages):
    text = table("[model]", {"name": "openai:fake-model", "base_url": model.url, "api_key": model.api_key})
    (await examine(text)).only("warning", "assumes 8,192", "Set context_tokens")
    pages["/props"] = {"default_generation_settings": {"n_ctx": 32768}}
    (await examine(text)).one("ok", "32,768 tokens, says its server")


async def test_channels_models_are_checked_once_each_with_their_own_instructions(examine, model):
    own = model.config(name="openai:small", context_tokens=16384)
    wordy = table('[channels."slack:C03"]', {"instructions": "be kind " * 6000})
    text = "".join(
        table(f'[channels."slack:{name}".model]', own)
        + table(f'[[channels."slack:{name}".model.fallbacks]]', model.config(name="openai:spare"))
        for name in ("C01", "C02")
    )
    seen = await examine(text + wordy)
    seen.calm()
    seen.one("ok", "openai:small (in slack:C01, slack:C02) answers")
    seen.one("ok", "Fallback openai:spare (in slack:C01, slack:C02) answers")
    assert len(model.requests) == 6


async def test_a_server_that_wants_the_providers_key_is_told_why_it_gets_none(examine, model):
    keyless = {"name": "openai:fake-model", "base_url": model.url}
    seen = await examine(table("[model]", keyless), OPENAI_API_KEY=model.api_key)
    seen.only("fault", "refused the API key", "OPENAI_API_KEY goes only to the provider's own address")
    assert model.api_key not in model.keys_seen


async def test_a_private_ca_is_trusted_once_the_env_file_names_it(examine, home):
    async with FakeModel(tls=True) as fake:
        fake.on(CALL, PING, Reply("It said pong."))
        text = table("[model]", fake.config(context_tokens=32000))
        (await examine(text)).only("fault", "TLS certificate", "SSL_CERT_FILE")
        (home / "ca.pem").write_bytes(fake.ca_file.read_bytes())
        (home / ".env").write_text("SSL_CERT_FILE=ca.pem")
        (home / ".env").chmod(0o600)
        (await examine(text, SSL_CERT_FILE="/the/systems/own.pem")).calm()


async def test_a_retired_model_is_named_as_such(examine):
    async with FakeModel("anthropic", model="claude-sonnet-4-5") as fake:
        seen = await examine(table("[model]", fake.config()))
    seen.one("warning", "was retired on 2026-11-30", "Fix: Choose a current model")


async def test_a_bad_setting_and_a_missing_extra_are_named_with_their_place(examine, model, monkeypatch):
    monkeypatch.setitem(sys.modules, "runtime.model.providers.google", None)
    seen = await examine(
        table("[model]", model.config())
        + "settings = { temprature = 0.1 }\n"
        + table('[channels."slack:C01".model]', model.config(name="google:gemini-3.8-flash"))
    )
    seen.one("fault", "model.settings.temprature", "Did you mean temperature?")
    seen.one("fault", 'channels."slack:C01".model.name', "--extra google")


async def test_each_fallback_is_checked_on_its_own(examine, model):
    async with FakeModel() as gone:
        pass
    seen = await examine(
        table("[model]", model.config(api_key="sk-wrong-marker"))
        + table("[[model.fallbacks]]", model.config(name="openai:spare"))
        + table("[[model.fallbacks]]", gone.config(name="openai:gone"))
        + table("[[model.fallbacks]]", {"name": "openai:keyless"})
    )
    seen.one("fault", "fake-model refused the API key", "Fix: Check api_key")
    seen.one("ok", "Fallback openai:spare answers")
    seen.one("fault", "gone could not be reached", "Fix: Check the server")
    seen.one("fault", "keyless needs an API key")
    assert "marker" not in seen.text


@pytest.mark.parametrize(
    ("asked", "reply", "level", "words"),
    [
        (COUNT, Reply("one two", chunk=100), "warning", "in one piece"),
        (
            COUNT,
            Reply(status=404, error="Pull it first."),
            "fault",
            'not found (HTTP 404). It said: "Pull it',
        ),
        (COUNT, Reply(status=400, error="Bad field."), "fault", "Fix: Check the model's name"),
        (CALL, Reply("Hello!"), "fault", "did not call a tool"),
        (CALL, Reply(status=400, error="No tools here."), "fault", "No tools here."),
        (CALL, PING, "fault", "kept calling"),
        (CALL, Reply("<tool_call>ping hello</tool_call>"), "fault", "as text that sayso cannot read"),
    ],
)
async def test_a_model_that_falls_short(examine, model, asked, reply, level, words):
    model.on(asked, reply)
    (await examine(table("[model]", model.config()))).only(level, words)


async def test_a_call_written_as_text_and_a_refused_result_are_told_apart(examine, model):
    written = Reply('<tool_call>{"name": "ping", "arguments": {"word": "hello"}}</tool_call>')
    model.on(CALL, written, Reply("It said pong."))
    (await examine(table("[model]", model.config()))).only(
        "warning", "wrote its tool call as text", "--jinja"
    )
    model.on(CALL, PING, Reply(status=400, error="Unknown role."))
    (await examine(table("[model]", model.config()))).only(
        "fault", "when sent its call's result", "Unknown role"
    )


async def test_a_model_that_never_ends_is_given_up_on(examine, model):
    model.on(COUNT, Reply("one ", endless=True, delay=0.01))
    (await examine(table("[model]", model.config(timeout="0.2s")))).only("fault", "0.2 s")


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/props", {"default_generation_settings": {"n_ctx": 16384}}),
        ("/v1/models", {"data": [{"id": "other"}, {"id": "fake-model", "max_model_len": 16384}]}),
        ("/api/ps", {"models": [{"name": "fake-model:latest", "context_length": 16384}]}),
    ],
)
async def test_a_window_smaller_than_the_config_says(examine, model, pages, path, body):
    pages[path] = body
    right = table("[[model.fallbacks]]", model.config(context_tokens=16384))
    seen = await examine(table("[model]", model.config(context_tokens=32000)) + right)
    seen.only("fault", "Set context_tokens = 16384")
    seen.one("ok", "Fallback", "It has 16,384, says its server")


def test_the_librarys_window_may_be_out_of_date_so_a_larger_one_is_only_a_warning():
    (found,) = context_window.findings("gpt-4o", Window(128_000, "library"), 500_000, None, 1000)
    assert (found.level, found.fix) == ("warning", "Set context_tokens = 128000.")


async def test_instructions_and_tools_must_leave_room(examine, model):
    (await examine(table("[model]", model.config(context_tokens=4096)))).only("warning", "little room")
    wordy = table('[channels."slack:C01"]', {"instructions": "be kind " * 6000})
    (await examine(table("[model]", model.config(context_tokens=16384)) + wordy)).only("fault", "no room")
