"""The HTTP API as a host: messages, events and decisions."""

import asyncio
import json
from contextlib import asynccontextmanager

import pytest

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.stage import code_of, shell
from tests.web import served

COUNT = "echo x >> count"


@pytest.fixture
async def api(slack):
    async with served(slack) as api:
        slack.config["channels"]["web:ana"] = {"workspace": {"path": "work"}}
        yield api


@asynccontextmanager
async def watching(api, user, conversation="c1", **headers):
    """Gives a list that fills with (id, name, data), and ends with None if the stream does."""
    events = []

    async def read(response):
        fields = {}
        async for line in response.content:
            name, _, value = line.decode().rstrip("\n").partition(": ")
            fields[name] = value
            if name == "data":
                events.append((fields.pop("id", None), fields["event"], json.loads(value)))
        events.append(None)

    path = f"/v1/conversations/{conversation}/events"
    async with api.client.get(path, headers=api.headers(user) | headers) as response:
        assert response.status == 200
        reading = asyncio.create_task(read(response))
        yield events
        reading.cancel()


async def event(events, name):
    return (await until(lambda: [each for each in events if each and each[1] == name]))[-1]


async def test_a_turn_streams_waits_across_a_restart_and_resumes_where_the_client_left_off(slack, api):
    s, path = slack, "/v1/conversations/c1/messages"
    first = Reply("I will **do** <b>it</b> now.", calls=[("shell", {"command": COUNT})], chunk=4, delay=0.05)
    s.model.on("go", first, Reply("Finished."))
    await s.start()
    async with watching(api, "ana") as events, watching(api, "ben") as others:
        for _ in range(2):
            assert (await api("ana", "POST", path, {"text": "go"}, **{"Idempotency-Key": "k"})).status == 202
        last, _, prompt = await event(events, "prompt")
        assert [name for id, name, _ in events if id] == ["said", "text", "prompt"] and not others
        assert await event(events, "draft") and prompt["call"] == COUNT
        assert "<strong>do</strong> &lt;b&gt;" in (await event(events, "text"))[2]["html"]
        await s.restart()
        await until(lambda: events[-1] is None)

    (listed,) = (await api("ana", "GET", "/v1/approvals")).json["approvals"]
    assert listed["code"] == prompt["code"] and listed["can_approve"] and listed["conversation"] == "c1"
    assert (await api("ben", "GET", "/v1/approvals")).json["approvals"] == []
    decide = ("POST", f"/v1/approvals/{prompt['code']}", {"decision": "approve"})
    assert [(await api(user, *decide)).status for user in ("ben", "ana", "dee")] == [404, 200, 409]
    async with watching(api, "ana", **{"Last-Event-ID": last}) as events:
        await event(events, "ended")
        assert (
            events[0][2]["outcome"] == "approved" and (await event(events, "text"))[2]["text"] == "Finished."
        )
    assert s.lines() == ["x"] and len(s.model.requests) == 2

    turn = (await api("ana", "GET", "/v1/turns/1")).json
    assert {stretch["layer"] for stretch in turn["timeline"]} == {
        "runtime",
        "model",
        "people",
        "tool",
        "host",
    }
    assert turn["calls"][0]["voters"] == ["ana: approve"] and turn["request"] == "go"
    assert (await api("dee", "GET", "/v1/turns/1")).json["request"] is None
    assert (await api("ben", "GET", "/v1/turns/1")).status == 404
    assert [
        each["title"] for each in (await api("ana", "GET", "/v1/conversations")).json["conversations"]
    ] == ["go"]
    today = (await api("dee", "GET", "/v1/usage")).json["days"][-1]
    assert today["tokens"] == turn["input_tokens"] + turn["output_tokens"] > 0 and today["prompts"] == 1


async def test_a_typed_number_and_stop_work_as_in_chat(slack, api):
    s, path = slack, "/v1/conversations/c1"
    s.model.on("go", shell("touch began; sleep 30"))
    await s.start()
    async with watching(api, "ana") as events:
        await api("ana", "POST", f"{path}/messages", {"text": "go"})
        await event(events, "prompt")
        await api("ana", "POST", f"{path}/messages", {"text": "1"})
        await until((s.work / "began").exists)
        assert (await api("ana", "POST", f"{path}/stop")).status == 202
        assert (await event(events, "stopped"))[2]["ran"][0]["state"] == "stopped"


async def test_a_slack_request_is_decided_here_by_the_same_people(slack, api):
    s = slack
    s.channel |= {"approvers": ["members"], "quorum": 2, "self_approval": False}
    await s.start()
    await s.say(f"!sh {COUNT}")
    prompt = await s.prompt()
    decide = ("POST", f"/v1/approvals/{code_of(prompt)}", {"decision": "approve"})
    assert [(await api(user, *decide)).status for user in ("ana", "ben", "ben")] == [403, 200, 409]
    await s.say("1", "ben")
    await s.sees("already counted")
    assert (await api("dee", *decide)).json["outcome"] == "approved"
    await s.sees("Ran shell")
    assert "Approved by ben and dee" in prompt.text and s.lines() == ["x"]
    assert [entry["why"] for entry in s.audit("vote.refused")] == ["own_request", *["already_counted"] * 2]


async def test_an_admin_edits_policy_within_the_files_ceiling(slack, api):
    s, guarded, locked = slack, slack.chat.group(2), slack.chat.group(3)
    s.config["channels"] |= {
        guarded.channel: {"approvers": ["ben"], "self_approval": False},
        locked.channel: {"locked": True},
    }
    await s.start()
    change = {"effect": "allow", "tool": "shell", "match": "ls *", "lasts": "45m"}

    async def at(place, method, tail="", body=None, user="dee"):
        return await api(user, method, f"/v1/channels/{place.channel}{tail}", body)

    async def verdict(place):
        return (await at(place, "POST", "/test", {"tool": "shell", "text": "ls"})).json["effect"]

    assert (await at(s.place, "POST", "/grants", change, "ana")).status == 403
    assert (await at(locked, "POST", "/grants", change)).status == 403
    assert (await at(s.place, "POST", "/grants", change | {"tool": "shel"})).status == 422
    assert (await at(s.place, "POST", "/grants", change)).json == {"id": 1} and await verdict(
        s.place
    ) == "allow"
    await s.sees("dee changed this channel's policy for 45 min", s.chat.group())
    assert (await at(s.place, "GET")).json["grants"][0]["change"] == 'allow shell "ls *"'
    assert (await at(s.place, "DELETE", "/grants/1")).status == 200 and await verdict(s.place) == "ask"
    assert (await at(guarded, "POST", "/grants", change)).json == {"id": None} and await verdict(
        guarded
    ) == "ask"
    await s.answer(await s.prompt(guarded), 1, "ben")
    await s.idle()
    assert await verdict(guarded) == "allow"
    found = (await api("dee", "GET", "/v1/audit?q=policy.refused")).json["entries"]
    assert [entry["by"]["person"] for entry in found] == ["dee", "ana"]


async def test_a_person_who_is_removed_is_out_at_once(slack, api):
    s = slack
    await s.start()
    async with watching(api, "ana") as events:
        s.config["access"]["members"] = ["ben"]
        s.write_config()
        await s.app.reload()
        await until(lambda: events == [None], 5)
    assert (await api("ana", "GET", "/v1/approvals")).status == 403
