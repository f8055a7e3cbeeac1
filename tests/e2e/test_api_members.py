"""What the API gives a member: approvals, transcripts, plans and jobs, and nothing of anyone else's."""

import asyncio
import re
import threading

import pytest
from sqlalchemy import event

from bot.api import insiders
from tests.e2e.test_api_rights import link_for, reload, session
from tests.e2e.test_background import job
from tests.e2e.test_plans import plan, sh, step
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.stage import code_of, rule
from tests.web import served

pytestmark = pytest.mark.only_on("sqlite", to_save_time=True)
CHAT = "/v1/conversations/c1"
APPROVE = {"decision": "approve"}


@pytest.fixture
async def api(slack):
    async with served(slack) as api:
        slack.config["channels"]["web:ana"] = {"workspace": {"path": "work"}}
        yield api


async def read(api, user, path, **headers):
    answer = await api(user, "GET", path, **headers)
    assert answer.status == 200, answer.text
    return answer.json


async def send(s, api, text, **headers):
    status = (await api("ana", "POST", f"{CHAT}/messages", {"text": text}, **headers)).status
    await s.idle()
    return status


async def test_a_message_that_a_limit_refuses_gets_an_error_and_can_be_sent_again(slack, api):
    s, key = slack, {"Idempotency-Key": "k"}
    s.config["limits"] = {"message_chars": 100, "requests_per_minute": 1}
    await s.start()
    assert await send(s, api, "x" * 101) == 413
    assert await send(s, api, "first") == 202
    refused = await api("ana", "POST", f"{CHAT}/messages", {"text": "second"}, **key)
    assert refused.status == 429 and "limits.requests_per_minute" in refused.json["detail"]
    assert "second" not in str(await read(api, "ana", CHAT))
    await s.time_passes(seconds=61)
    assert await send(s, api, "second", **key) == 202 and len(s.model.requests) == 2

    s.config["limits"] = {"daily_tokens": 1, "queued": 1}
    await reload(s)
    assert await send(s, api, "third") == 429
    assert [await send(s, api, "!sh touch a") for _ in range(3)] == [202, 202, 429]
    assert (await api("ana", "POST", f"{CHAT}/undo")).status == 429
    assert (await api("ana", "POST", f"{CHAT}/stop")).status == 202


async def test_a_second_sign_in_ends_the_first_and_a_bad_link_does_not(slack, api):
    s = slack
    await s.start()
    first = await session(api, await link_for(s, "ana"))
    assert (await api(None, "POST", "/login", {"token": "made-up"}, **first)).status == 401
    assert (await read(api, None, "/v1/me", **first))["person"] == "ana"
    assert (await api(None, "POST", "/login", {"token": await link_for(s, "ben")}, **first)).status == 200
    assert (await api(None, "GET", "/v1/me", **first)).status == 401


async def test_everyone_whom_a_wildcard_covers_can_decide_until_slack_makes_them_a_guest(
    slack, api, monkeypatch
):
    s = slack
    monkeypatch.setattr(insiders, "_FRESH_SECONDS", 0)
    del s.config["people"]["eve"], s.config["http"]["tokens"]["eve"]
    s.config["access"]["members"] = ["slack:*"]
    s.channel |= {"approvers": ["slack:*"], "quorum": 2, "self_approval": False}
    await s.start()
    eve = await session(api, await link_for(s, "eve"))
    await s.ask("!sh echo x >> count")
    path = f"/v1/approvals/{code_of(await s.prompt())}"
    await s.idle()
    for user, headers in (("ben", {}), (None, eve)):  # One has a token, and the other is not in [people].
        (shown,) = (await read(api, user, "/v1/approvals", **headers))["approvals"]
        assert shown["can_approve"]
    csrf = {"X-CSRF-Token": (await read(api, None, "/v1/me", **eve))["csrf"]}
    assert (await api(None, "POST", path, APPROVE, **eve, **csrf)).status == 200
    assert (await api("ben", "POST", path, APPROVE)).json["outcome"] == "approved"
    await until(s.lines)
    s.chat.guests |= {"ben", "eve"}
    assert (await api("ben", "GET", path)).status == 403
    assert (await api(None, "GET", path, **eve)).status == 401


async def test_a_vote_that_no_longer_counts_is_not_shown_and_an_expired_call_can_be_asked_again(slack, api):
    s = slack
    s.channel |= {"approvers": ["ana", "ben", "dee"], "quorum": 2}
    await s.start()
    await s.ask("!sh echo oops >&2; exit 3")
    path = f"/v1/approvals/{code_of(await s.prompt())}"
    await s.idle()
    assert (await api("ben", "POST", path, APPROVE)).json["approved_by"] == ["ben"]
    s.config["access"]["members"] = ["ana"]
    await reload(s)
    shown = await read(api, "ana", path)
    assert not shown["approved_by"] and shown["quorums"][0]["counted"] == 0
    await api("dee", "POST", path, APPROVE)
    await s.time_passes(minutes=11)
    shown = await read(api, "ana", path)
    assert (shown["outcome"], shown["approved_by"], shown["can_retry"]) == ("expired", [], True)

    assert [(await api("ana", "POST", f"{path}/retry")).status for _ in range(2)] == [202, 409]
    await s.idle()
    again = f"/v1/approvals/{(await read(api, 'ana', '/v1/approvals'))['approvals'][0]['code']}"
    for user in ("ana", "dee"):
        await api(user, "POST", again, APPROVE)
    await s.idle()
    failed, expired = (await read(api, "ana", "/v1/approvals?state=closed"))["approvals"]
    assert (failed["result"]["state"], failed["result"]["error"]) == ("failed", "oops")
    assert not expired["can_retry"]


async def test_nobody_reads_a_direct_chat_or_a_channel_that_is_not_theirs(slack, api):
    s, direct = slack, slack.chat.direct("ana")
    question = Reply(calls=[("ask_user", {"question": "Which hush?", "options": ["hush-a", "hush-b"]})])
    s.config["policy"]["rules"] = [rule("allow", "cat *")]
    (s.work / "file").write_text("hush-output")
    s.model.on("hush-plan", plan(step(1)), Reply("hush-answer"))
    s.model.on("hush-job", job("cat file"), Reply("hush-answer"))
    s.model.on("hush-ask", question, Reply("hush-answer"))
    s.channel["members"] = ["ana"]
    await s.start()
    await s.say("hush-plan", "ana", direct)
    code = code_of(await s.prompt(direct))
    await s.say(f"!ask {code} hush-question", "ana", direct)
    await s.sees("is still open", direct)
    await s.idle()
    await api("ana", "POST", f"/v1/approvals/{code}", {"decision": "deny", "reason": "hush-reason"})
    await s.idle()
    await s.say("hush-job", "ana", direct)
    await s.sees("Job 1 succeeded", direct)
    await s.idle()
    await s.say("hush-ask", "ana", direct)
    asked = code_of(await s.sees("Which hush?", direct))
    await send(s, api, "hush-web")
    await s.ask("!sh touch members-only")
    other = code_of(await s.prompt())
    await s.idle()

    lists = ["approvals", "approvals?state=closed", "plans", "jobs", "turns", "conversations"]
    paths = [*lists, "conversations/c1", *(f"approvals/{each}" for each in (code, asked, other))]
    paths += [
        f"turns/{turn}{part}" for (turn,) in s.query("select id from turn") for part in ("", "/timeline")
    ]
    seen = {
        user: " ".join([(await api(user, "GET", f"/v1/{path}")).text for path in paths])
        for user in ("ana", "ben", "dee")
    }
    for words in ("hush-reason", "hush-output", "hush-question", "Which hush?", "hush-web", "members-only"):
        assert words in seen["ana"]
    assert "Move api" in seen["dee"] and "cat file" in seen["dee"]
    # An admin sees calls, as in the audit log, and none of the words around them.
    assert not re.findall(".{0,150}hush.{0,20}", seen["dee"])
    assert not [each for each in ("hush", "members-only", "slack:", "Move api") if each in seen["ben"]]
    assert (await api("ben", "POST", "/v1/jobs/1/stop")).status == 404
    assert (await api("dee", "POST", f"/v1/approvals/{asked}/answer", {"option": 1})).status == 404
    assert (await api("ana", "POST", f"/v1/approvals/{asked}/answer", {"option": 2})).json["note"] == "hush-b"


@pytest.mark.only_on("sqlite", "postgres")
async def test_a_transcript_is_read_in_pages_with_its_plan_and_what_is_under_way(slack, api):
    s = slack
    s.model.on("move", plan(step(1), sh("echo no route; exit 1"), step(3)), Reply("Rolled back."))
    await s.start()
    for text in ("hello", "move", "later"):
        await send(s, api, text)
    waiting = await read(api, "ana", f"{CHAT}?limit=2")
    assert (waiting["turn"], waiting["queued"], waiting["more"]) == (2, 1, True)
    await api("ana", "POST", f"/v1/approvals/{waiting['prompts'][0]}", APPROVE)
    await until(lambda: len(s.model.requests) == 4)
    await s.idle()

    whole = await read(api, "ana", CHAT)
    assert (whole["turn"], whole["prompts"], whole["more"]) == (None, [], False)
    paged, page = [], {"more": True}
    while page["more"]:
        page = await read(
            api, "ana", f"{CHAT}?limit=3" + (f"&before={paged[0]['position']}" if paged else "")
        )
        paged = page["entries"] + paged
    assert paged == whole["entries"]
    changes, page = [], waiting | {"more": True}
    while page["more"]:
        page = await read(api, "ana", f"{CHAT}?limit=2&after={page['latest']}")
        changes += page["entries"]
    changed = [each for each in whole["entries"] if each["id"] > waiting["latest"]]
    assert sorted(changes, key=lambda each: each["position"]) == changed

    (shown,) = (await read(api, "ana", "/v1/plans"))["plans"]
    assert [each["plan"] for each in whole["entries"] if each["plan"]] == [shown]
    assert shown["steps"][1]["error"] == "no route"
    states = [(each["state"], each["undo"] and each["undo"]["state"]) for each in shown["steps"]]
    assert states == [("ok", "ok"), ("failed", None), ("refused", None)] and s.lines() == ["do1", "undo1"]


async def test_each_platform_names_its_channels_and_people(both):
    s = both
    async with served(s) as api:
        places = [chat.thread() for chat in s.chats]
        del s.config["people"]["ben"], s.config["http"]["tokens"]["ben"]
        bens = [chat.account("ben") for chat in s.chats]
        s.config["access"]["members"] = ["ana", *bens]
        s.config["policy"]["approvers"] = ["requester", *bens]
        await s.start()
        for place in places:
            s.chat_of(place).direct("ben")  # Telegram names only those who have written to the bot.
            await s.ask("!sh touch a", "ana", place)
            await s.prompt(place)
        async with api.client.get("/v1/changes", headers=api.headers("ana")) as changes:
            while len((names := (await read(api, "ana", "/v1/approvals"))["names"])["people"]) < 2:
                await changes.content.readuntil(b"event: changed")
    assert names["people"] == dict.fromkeys(bens, "Ben")
    assert names["channels"][places[0].channel] == "#team-c00000001"
    assert names["channels"][places[1].channel] == s.chats[1]._chat(places[1]).json()["title"]


def copy_rows(s, table, first, count, **changed):
    """Add copies of the table's first row. `changed` holds SQL, in which `i` is the copy's number."""
    columns = [name for _, name, *_ in s.query(f"pragma table_info({table})")]
    values = ", ".join(changed.get(name, f'"{name}"') for name in columns)
    s.query(
        f"insert into {table} "
        f"with recursive n(i) as (select {first} union all select i + 1 from n limit {count}) "
        f"select {values} from n, (select * from {table} order by rowid limit 1)"
    )


@pytest.mark.only_on("sqlite")
async def test_a_members_pages_read_no_more_as_the_database_grows(slack, api):
    s, steps = slack, []
    s.model.on("go", job("true"), Reply("Begun."))
    await s.start()
    await send(s, api, "go")
    await send(s, api, "1")
    await until(lambda: s.query("select 1 from background_job where result_turn"))
    await s.idle()
    await read(api, "ana", "/v1/jobs")  # The first read makes the engine.
    readers = s.app.runtime.store._readers._engine
    event.listen(readers, "checkout", lambda db, *_: db.set_progress_handler(lambda: steps.append(1), 10))

    async def steps_after_adding(first, count):
        copy_rows(s, "conversation", first, count, id="i", thread="'t' || i", channel="'slack:C1'")
        copy_rows(s, "turn", first, count, id="i", conversation_id="iif(i % 2, 1, i)")
        copy_rows(s, "call", first, count, id="'c' || i", turn_id="i")
        copy_rows(s, "approval", first, count, id="i", call_id="'c' || i", code="'A' || i")
        copy_rows(s, "background_job", first, count, id="i", call_id="'c' || i", ended_at=s.moment(days=-2))
        copy_rows(s, "outgoing", first, count, id="i", slot="'s' || i")
        found = {}
        for user in ("ana", "ben", "dee"):
            for path in (
                "approvals",
                "approvals?state=closed",
                "plans",
                "jobs",
                "conversations",
                "conversations/c1",
            ):
                steps.clear()
                await read(api, user, f"/v1/{path}")
                found[user, path] = len(steps)
        return found

    small, large = await steps_after_adding(1000, 1500), await steps_after_adding(3000, 4500)
    assert all(small.values())
    assert not {each: (small[each], count) for each, count in large.items() if count > 1.2 * small[each] + 5}


async def test_a_code_lets_nobody_ask_about_a_prompt_that_they_cannot_see(slack, api):
    s = slack
    await s.start()
    for place in (s.chat.direct("ana"), s.place):
        await s.ask("!sh touch hush", place=place)
        code = code_of(await s.prompt(place))
        await api("ben", "POST", f"{CHAT}/ask", {"code": code, "text": "what is it?"})
        await s.say(f"!ask {code} what is it?", "ben", s.chat.direct("ben"))
        await s.sees(f"No prompt {code}", s.chat.direct("ben"))
        await s.idle()
        assert f"No prompt {code}" in (await api("ben", "GET", CHAT)).text
    assert not s.model.requests
    await s.ask(f"!ask {code} what is it?", "ben")  # A member can ask where the prompt is shown.
    await s.sees("is still open")


@pytest.mark.parametrize("patience", [60, 0.01])
async def test_a_read_lets_waiting_transactions_go_first_but_not_for_ever(slack, monkeypatch, patience):
    await slack.start()
    store, order, go = slack.app.runtime.store, [], threading.Event()
    monkeypatch.setattr("runtime.store.store._READS_GIVE_WAY", patience)
    changes = asyncio.gather(store.run(lambda _: go.wait(30)), store.run(lambda _: order.append("change")))
    reading = asyncio.create_task(store.read(lambda _: order.append("read")))
    await asyncio.wait([reading], timeout=0.3 if patience > 1 else 20)
    go.set()
    await asyncio.gather(changes, reading)
    assert order == (["change", "read"] if patience > 1 else ["read", "change"])
