"""Who may call what, signing in, and what the server does with bad requests."""

import asyncio
import logging
import os
import re
import sys
from http.cookies import SimpleCookie
from types import SimpleNamespace

import pytest

from bot.api import auth
from bot.cli import main
from runtime.conversations import outbox
from tests.fakes.chat import USERS, until
from tests.web import served, token_of

# A new route fails the first test until its rights are written here.
MEMBERS = {
    "POST /v1/conversations/{id}/messages": 202,
    "POST /v1/conversations/{id}/stop": 202,
    "GET /v1/conversations/{id}/events": 200,
    "POST /v1/conversations/{id}/undo": 202,
    "POST /v1/conversations/{id}/ask": 202,
    "GET /v1/conversations/{id}": 200,
    "GET /v1/conversations": 200,
    "GET /v1/approvals/{code}": 404,
    "POST /v1/approvals/{code}/answer": 404,
    "POST /v1/approvals/{code}/retry": 404,
    "GET /v1/jobs": 200,
    "POST /v1/jobs/{id}/stop": 404,
    "GET /v1/plans": 200,
    "GET /v1/approvals": 200,
    "POST /v1/approvals/{code}": 404,
    "GET /v1/turns": 200,
    "GET /v1/filters": 200,
    "GET /v1/turns/{id}": 404,
    "GET /v1/turns/{id}/timeline": 404,
    "GET /v1/freezes": 200,
    "GET /v1/on-call": 200,
    "GET /v1/history": 200,
    "GET /v1/me": 200,
    "GET /v1/changes": 200,
    "POST /logout": 200,
    "GET /metrics": 200,
    "GET /openapi.json": 200,
}
ADMINS = {
    "GET /v1/channels": 200,
    "GET /v1/channels/{channel}": 200,
    "POST /v1/channels/{channel}/grants": 200,
    "POST /v1/channels/{channel}/replay": 200,
    "DELETE /v1/channels/{channel}/grants/{grant}": 200,
    "POST /v1/channels/{channel}/test": 200,
    "GET /v1/audit": 200,
    "GET /v1/audit/export": 200,
    "GET /v1/usage": 200,
    "POST /v1/freezes": 200,
    "DELETE /v1/freezes/{id}": 404,
    "GET /v1/health": 200,
    "POST /v1/health/check": 200,
}
BODIES = {
    "NewMessage": {"text": "!whoami"},
    "Decision": {"decision": "deny"},
    "Answer": {"option": 1},
    "SideQuestion": {"code": "Z2Z2", "text": "why?"},
    "NewGrant": {"mode": "read-only"},
    "Trial": {"tool": "shell", "text": "ls"},
    "NewFreeze": {"label": "all", "ends": "1h", "reason": "a test"},
    "Link": {"token": "made-up"},
}


@pytest.fixture
async def api(slack, monkeypatch):
    del slack.config["model"]
    monkeypatch.setattr(auth, "time", SimpleNamespace(monotonic=lambda: 0))  # the minute never turns
    async with served(slack) as api:
        yield api


async def link_for(s, user="ana"):
    place = s.chat.direct(user)
    count = s.count("/login#", place) + 1
    await s.say("!login", user, place)
    await s.sees("/login#", place, count=count)
    return re.findall(r"/login#([\w-]+)", " ".join(s.texts(place)))[-1]


async def redeem(api, token):
    return await api(None, "POST", "/login", {"token": token})


def cookie_of(response):
    return SimpleCookie(response.headers["Set-Cookie"])[auth.COOKIE]


async def session(api, token):
    return {"Cookie": f"{auth.COOKIE}={cookie_of(await redeem(api, token)).value}"}


async def reload(s):
    s.write_config()
    await s.app.reload()


async def test_every_route_as_no_one_a_wrong_token_an_outsider_a_member_and_an_admin(slack, api, caplog):
    s, seen = slack, {}
    for name in ("bot", "hosts", "runtime"):
        caplog.set_level(logging.DEBUG, name)
    await s.start()
    for route in s.app.api.routes:
        path = route.path.format(id=999, code="ZZZZ", channel=s.place.channel, grant=1)
        statuses = seen[f"{route.method} {route.path}"] = []
        for user in (None, "nobody", "eve", "ana", "dee"):
            body = route.body and BODIES[route.body.__name__]
            async with api.client.request(route.method, path, json=body, headers=api.headers(user)) as got:
                statuses.append(got.status)
                assert (got.content_type == "application/problem+json") == (got.status >= 400)
                assert (got.status == 401) == ("WWW-Authenticate" in got.headers)
                assert got.headers["Cache-Control"] == "no-store"
    assert seen == {
        "POST /login": [401] * 5,
        **{name: [401, 401, 403, status, status] for name, status in MEMBERS.items()},
        **{name: [401, 401, 403, 403, status] for name, status in ADMINS.items()},
    }
    await api("ana", "POST", "/v1/conversations/c/messages", {"text": f"!sh echo {token_of('ben')}"})
    await until(lambda: "echo [secret]" in str(s.audit()))
    records = caplog.text + str(s.audit())
    assert not [user for user in (*USERS, "nobody") if token_of(user) in records]


async def test_a_link_signs_in_once_and_its_cookie_needs_the_csrf_token(slack, api, caplog):
    s = slack
    await s.start()
    await s.ask("!login")
    await s.sees("in a direct chat")
    assert not s.count("/login#")
    token = await link_for(s)
    for method in ("GET", "HEAD"):  # as a preview would, even one that sends the token along
        preview = await api(None, method, f"/login?token={token}")
        assert preview.status == 200 and "Set-Cookie" not in preview.headers
    async with api.client.post("/login", data=f'{{"token": "{token}"}}') as from_a_form:
        assert from_a_form.status == 415
    assert (await api(None, "GET", "/v1/me", Cookie=f"{auth.COOKIE}={token}")).status == 401

    tries = await asyncio.gather(redeem(api, token), redeem(api, token))
    signed, refused = sorted(tries, key=lambda each: each.status)
    assert (signed.status, refused.status) == (200, 401)
    cookie = cookie_of(signed)
    assert cookie["httponly"] and cookie["samesite"] == "Strict" and not cookie["secure"]
    assert (await redeem(api, cookie.value)).status == 401
    jar = {"Cookie": f"{auth.COOKIE}={cookie.value}"}
    me = (await api(None, "GET", "/v1/me", **jar)).json
    assert (me["person"], me["admin"]) == ("ana", False)

    for wrong in ({}, {"X-CSRF-Token": "0" * 64}):
        assert (await api(None, "POST", "/logout", **jar, **wrong)).status == 403
    assert (await api(None, "POST", "/logout", **jar, **{"X-CSRF-Token": me["csrf"]})).status == 200
    assert (await api(None, "GET", "/v1/me", **jar)).status == 401
    records = caplog.text + str(s.audit())
    assert len(s.audit("console.signed_in")) == 1 and token not in records and cookie.value not in records


async def test_links_and_sessions_end_with_time_and_with_their_person(slack, api):
    s = slack
    s.config["http"]["public_url"] = "https://sayso.example.com"
    await s.start()
    late, bens_spare = await link_for(s), await link_for(s, "ben")
    assert cookie_of(await redeem(api, await link_for(s)))["secure"]
    ana, ben = [await session(api, await link_for(s, user)) for user in ("ana", "ben")]
    s.config["access"]["members"] = ["ana"]
    await reload(s)
    assert (await api(None, "GET", "/v1/me", **ben)).status == 401
    assert (await redeem(api, bens_spare)).status == 401
    await s.time_passes(minutes=10)
    assert (await redeem(api, late)).status == 401
    assert (await api(None, "GET", "/v1/me", **ana)).status == 200
    await s.time_passes(hours=12)
    assert (await api(None, "GET", "/v1/me", **ana)).status == 401


async def test_failed_attempts_are_limited_for_a_minute_but_open_sessions_go_on(slack, api):
    s = slack
    await s.start()
    jar, token = await session(api, await link_for(s)), await link_for(s)
    assert {(await redeem(api, "made-up")).status for _ in range(10)} == {401}
    assert {(await api("nobody", "GET", "/v1/me")).status for _ in range(100)} == {401}
    for held in (await redeem(api, token), await api("ana", "GET", "/v1/me")):
        assert (held.status, held.headers["Retry-After"]) == (429, "60")
    assert (await api(None, "GET", "/v1/me", **jar)).status == 200
    auth.time.monotonic = lambda: 60
    assert (await redeem(api, token)).status == (await api("ana", "GET", "/v1/me")).status == 200


async def test_the_command_line_gives_members_a_link_beside_the_running_bot(slack, api, monkeypatch, capsys):
    async def login(name):
        monkeypatch.setattr(sys, "argv", ["sayso", "login", name, "--config", str(s.folder / "config.toml")])
        return await asyncio.to_thread(main), *capsys.readouterr()

    s = slack
    s.config["people"]["Web Only"] = {}
    s.config["access"]["members"] += ["Web Only", "slack:U0999"]
    await s.start()
    names = ["Web Only", "slack:U0999", "eve", "anna"]
    *made, outsider, typo = [await login(name) for name in names]
    for name, (code, out, err) in zip(names, made, strict=False):
        assert code == 0 and out.startswith(f"{api.url}/login#"), err
        jar = await session(api, out.strip().partition("#")[2])
        assert (await api(None, "GET", "/v1/me", **jar)).json["person"] == name
    assert outsider[:2] == typo[:2] == (2, "")
    assert "not a member" in outsider[2] and 'did you mean "ana"' in typo[2]
    assert sorted(entry["to"]["person"] for entry in s.audit("console.link_issued")) == names[:2]


async def test_a_reload_ends_removed_and_changed_tokens_and_takes_new_ones(slack, api):
    s, tokens = slack, slack.config["http"]["tokens"]
    await s.start()
    async with api.client.get("/v1/conversations/c/events", headers=api.headers("ana")) as stream:
        del tokens["ana"]
        tokens["ben"] = token_of("new")
        await reload(s)
        await asyncio.wait_for(stream.read(), 10)
    statuses = [(await api(user, "GET", "/v1/me")).status for user in ("ana", "ben", "new", "dee")]
    assert statuses == [401, 401, 200, 200]
    assert (await api("new", "GET", "/v1/me")).json["person"] == "ben"


async def test_a_token_that_ends_while_its_stream_catches_up_ends_the_stream(slack, api, monkeypatch):
    loop, read = asyncio.get_running_loop(), outbox.shown_since

    def revoked_meanwhile(*args):
        monkeypatch.setattr(outbox, "shown_since", read)
        loop.call_soon_threadsafe(slack.app.api.accept_only, {})
        return read(*args)

    await slack.start()
    monkeypatch.setattr(outbox, "shown_since", revoked_meanwhile)
    answer = await asyncio.wait_for(api("ana", "GET", "/v1/conversations/c/events"), 10)
    assert answer.text == "retry: 1000\n\n"


async def test_errors_are_problem_json_and_every_answer_has_the_security_headers(slack, api):
    slack.config["limits"]["body_mb"] = 0.001
    await slack.start()
    say = "/v1/conversations/c/messages"
    answers = [
        await api("ana", "GET", "/nothing"),
        await api("ana", "PUT", "/v1/approvals"),
        await api("ana", "POST", say, {"text": "x" * 2000}),
        await api("ana", "POST", say, {"txet": "x"}),
    ]
    assert [each.json["status"] for each in answers] == [each.status for each in answers]
    assert [each.status for each in answers] == [404, 405, 413, 400] and answers[1].headers["Allow"] == "GET"
    assert all(each.headers["Content-Type"].startswith("application/problem+json") for each in answers)
    for each in (*answers, await api(None, "GET", "/"), await api(None, "GET", "/healthz")):
        policy = each.headers["Content-Security-Policy"]
        assert (
            "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
        )
        assert each.headers["X-Content-Type-Options"] == "nosniff"
        assert each.headers["Referrer-Policy"] == "no-referrer"
        assert "Access-Control-Allow-Origin" not in each.headers


@pytest.mark.only_on("postgres", to_save_time=True)
async def test_schemathesis_finds_no_server_error_and_no_mismatch_with_the_document(slack, api):
    s = slack
    s.config["policy"]["mode"] = "read-only"
    s.config["channels"]["web:dee"] = {"tools": []}  # so nothing can run, whatever it grants itself
    await s.start()
    # 422 is for what no schema can rule out, such as a tool that this bot does not have.
    fine = "checks.positive_data_acceptance.expected-statuses = "
    fine += '["2xx", "401", "403", "404", "409", "422", "429"]'
    (s.folder / "schemathesis.toml").write_text(fine)
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "schemathesis.cli", "run", f"{api.url}/openapi.json"),
        *("--header", f"Authorization: Bearer {token_of('dee')}", "--phases", "fuzzing"),
        *(
            "--exclude-path-regex",
            "/(events|changes)$",
            "--max-examples",
            "2",
            "--no-shrink",
            "--seed",
            "1",
        ),
        *("--exclude-checks", "ignored_auth", "--suppress-health-check", "all"),  # rights are tested above
        cwd=s.folder,
        env=os.environ | {"NO_COLOR": "1"},
        stdout=asyncio.subprocess.PIPE,
    )
    report = (await process.communicate())[0].decode()
    assert process.returncode == 0, report
    selected, total = map(int, re.search(r"Selected: (\d+)/(\d+)", report).groups())
    assert selected == total - 2 >= len(s.app.api.routes) - 3 and f"Tested: {selected}" in report


async def test_a_link_reaches_no_record_or_model_and_a_token_cannot_mint_one(slack, api):
    s = slack
    s.config["model"] = s.model.config()
    await s.start()
    token = await link_for(s)
    await s.say(f"what is {api.url}/login#{token}", place=s.chat.direct("ana"))
    await api("dee", "POST", "/v1/conversations/c/messages", {"text": "!login"})
    await s.idle()
    assert token not in str(s.model.requests[0].raw) + str(s.query("select event from outgoing"))
    assert [entry["to"]["person"] for entry in s.audit("console.link_issued")] == ["ana"]


async def test_a_session_keeps_its_wildcard_rights_and_does_not_come_back_with_its_person(slack, api):
    s = slack
    s.config["access"]["members"] = ["slack:*"]
    await s.start()
    cookie = await session(api, await link_for(s, "ben"))
    assert (await api(None, "GET", "/v1/me", **cookie, Authorization="Basic eDp5")).json["can_chat"]
    for members in ([], ["slack:*"]):
        s.config["access"]["members"] = members
        await reload(s)
        assert (await api(None, "GET", "/v1/me", **cookie)).status == 401


async def test_a_stop_is_not_taken_for_a_repeat_and_a_nul_is_no_server_error(slack, api):
    await slack.start()
    key = {"Idempotency-Key": "k"}
    await api("dee", "POST", "/v1/conversations/c/messages", {"text": "!sh true"}, **key)
    await slack.idle()
    await api("dee", "POST", "/v1/conversations/c/stop", **key)
    assert (await api("dee", "GET", "/v1/approvals")).json["approvals"] == []
    tried = await api("dee", "POST", "/v1/channels/web:dee/test", {"tool": "read_file", "text": "a\0b"})
    assert tried.json["effect"] == "deny"
