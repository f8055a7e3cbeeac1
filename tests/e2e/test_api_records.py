"""What the Turns, Audit, Usage and Policy pages get from the API."""

import csv
import io
import json
import re
from urllib.parse import urlencode

import pytest

from runtime.service.console import audit
from tests.fakes.chat import Fault
from tests.fakes.model import Reply
from tests.stage import ASKS, rule, run_sayso, shell
from tests.web import served

README_LINE = "echo restarted >> api.log"


@pytest.fixture
async def api(slack):
    async with served(slack) as client:
        yield client


async def get(api, path, user="dee", **query):
    answer = await api(user, "GET", f"{path}?{urlencode(query)}")
    assert answer.status == 200, answer.text
    return answer.json or answer.text


async def done(s, text, user="ana", place=None, answer=None, by=None):
    """Ask, answer the prompt with this number if there is one, and wait for the end."""
    earlier = s.count(ASKS, place)
    await s.ask(text, user, place)
    if answer:
        await s.answer(await s.prompt(place, earlier + 1), answer, by or user)
    await s.idle()


def model_bars(turn):
    return [each["name"] for each in turn["timeline"] if each["layer"] == "model"]


async def test_a_turn_says_what_came_of_it_and_can_be_filtered(slack, api):
    s, elsewhere = slack, slack.chat.thread(2)
    s.config["policy"]["rules"] = [rule("allow", "ls *")]
    await s.start()
    s.model.on("broken", Reply(status=401))
    s.model.on("list", shell("ls first-missing second-missing"), Reply("It failed.", usage=False))
    s.model.on("lost", Reply("Nobody reads this."))
    s.model.on("fine", shell("ls -d ."), Reply("Fine."))
    await done(s, "broken")
    await done(s, "list", "ben")
    await done(s, "!sh touch x", answer=2)
    await done(s, "fine", place=s.chat.direct("ana"))
    s.chat.faults.append(Fault("gone", times=9))
    await done(s, "lost", place=elsewhere)

    turns = (await get(api, "/v1/turns"))["turns"][::-1]
    assert [turn["outcome"] for turn in turns] == [
        "failed",
        "call_failed",
        "call_denied",
        "done",
        "undelivered",
    ]
    (failure,) = turns[0]["failures"]
    assert failure["layer"] == "model" and s.count(failure["what"]) and s.count(failure["fix"])
    assert turns[4]["failures"][-1]["layer"] == "host"
    broken, detail = await get(api, "/v1/turns/1"), await get(api, "/v1/turns/2")
    assert (model_bars(broken), model_bars(detail)) == (["step 1, failed"], ["step 1", "step 2"])
    assert "second-missing" in detail["calls"][0]["result"]
    assert detail["models"] == [s.config["model"]["name"]] and detail["estimated"]

    async def ids(user="dee", **query):
        return [turn["id"] for turn in (await get(api, "/v1/turns", user, **query))["turns"]]

    for turn in turns:
        assert await ids(outcome=turn["outcome"]) == [turn["id"]]
    assert await ids(person="ben") == [2] and await ids(channel=elsewhere.channel) == [5]
    assert await ids(channel=s.place.channel, person="ana", before=3) == [1]
    assert await ids("ben", person="ana") == []
    own = await get(api, "/v1/filters", "ben")
    assert (own["channels"], own["people"]) == ([s.place.channel], ["ben"])

    # A timeline quotes requests, so nobody gets one of another person's direct chat.
    timeline = (await get(api, "/v1/turns/2/timeline"))["markdown"]
    assert "`broken`" in timeline and failure["what"] in timeline and "'second-missing': No" in timeline
    own, others = [(await get(api, "/v1/turns/4", user))["calls"][0] for user in ("ana", "dee")]
    assert own["result"] and not others["result"] and others["call"] == "ls -d ."
    assert "`fine`" in (await get(api, "/v1/turns/4/timeline", "ana"))["markdown"]
    for user, turn, status in (("dee", 4, 403), ("ben", 4, 404), ("ben", 2, 403)):
        assert (await api(user, "GET", f"/v1/turns/{turn}/timeline")).status == status


async def test_a_stopped_request_has_a_bar_and_a_voter_with_no_turn_can_be_filtered_by(slack, api):
    s, ben, direct = slack, slack.chat.account("ben"), slack.chat.direct("ben")
    del s.config["people"]["ben"], s.config["http"]["tokens"]["ben"]
    s.config["access"]["members"] = ["ana", "slack:*"]
    s.channel["approvers"] = ["slack:*"]
    s.model.on("think", shell("touch a"), Reply("Let me see.", hang=True))
    await s.start()
    await done(s, "!login", "ben", direct)
    token = re.search(r"/login#([\w-]+)", s.texts(direct)[-1])[1]
    cookie = (await api(None, "POST", "/login", {"token": token})).headers["Set-Cookie"].partition(";")[0]
    own = await api(None, "GET", "/v1/on-call", Cookie=cookie)
    assert own.json["names"]["channels"] == {f"web:{ben}": "Ben's console"}
    await s.ask("think")
    await s.answer(await s.prompt(), 1, "ben")
    await s.sees("Let me see")
    await done(s, "!stop")
    assert model_bars(await get(api, "/v1/turns/1")) == ["step 1", "step 2, stopped"]

    filters = await get(api, "/v1/filters")
    assert (filters["channels"], filters["people"]) == ([s.place.channel], ["ana", "dee", "eve", ben])
    assert (await get(api, "/v1/channels"))["names"]["channels"][direct.channel] == "A direct chat"
    policy = await get(api, f"/v1/channels/{s.place.channel}")
    assert policy["names"]["people"] == {"slack:*": "any full member on Slack"}


async def test_an_export_is_exactly_what_the_same_filters_list(slack, api, monkeypatch):
    s, direct = slack, slack.chat.direct("ana")
    s.channel["approvers"] = ["ben"]
    for name, size in (("_SEARCHED_AT_ONCE", 5), ("_CHECKED_AT_ONCE", 3)):
        monkeypatch.setattr(audit, name, size)
    await s.start()
    await done(s, '!sh echo "Größe" 100%', answer=1, by="ben")
    await done(s, f"!sh echo private {s.place.channel} 2020-02-02", place=direct, answer=1)
    log = s.audit()
    today = log[-1]["at"][:10]
    here = [entry for entry in log if entry["channel"] == s.place.channel]
    first = [entry for entry in here if "args" in entry]
    by_ben = [e for e in here if e.get("voter") or e.get("votes") or e.get("cleared_by")]
    cases = [
        ({}, log),
        ({"channel": s.place.channel}, here),
        ({"q": s.place.channel}, here),
        ({"q": s.place.channel, "channel": direct.channel}, []),
        ({"q": "2020-02-02"}, []),
        ({"q": today}, [entry for entry in log if entry["at"].startswith(today)]),
        ({"q": 'GRÖßE" 100%'}, first),
        ({"q": '"echo 100%"'}, first),
        ({"q": f"{today}T"}, []),  # Each vote has a time too.
        ({"q": "policy_version"}, []),
        ({"q": log[-1]["hash"][:12]}, []),
        ({"person": "Ben"}, by_ben),
        ({"person": s.chat.account("ben")}, by_ben),
        ({"since": here[-1]["at"], "until": today}, [e for e in log if e["at"] >= here[-1]["at"]]),
        ({"changes": "true", "channel": s.place.channel}, [e for e in here if e["event"] == "call.started"]),
    ]
    assert first and by_ben
    for filters, expected in cases:
        listed, page = [], {"next": 10**6}
        while page["next"]:
            page = await get(api, "/v1/audit", **filters, limit=2, quick="true", before=page["next"])
            listed = page["entries"][::-1] + listed
        lines = (await get(api, "/v1/audit/export", **filters)).splitlines()
        table = await get(api, "/v1/audit/export", **filters, format="csv")
        rows = csv.DictReader(io.StringIO(table.lstrip("\ufeff")))
        whole = (await get(api, "/v1/audit", **filters))["entries"][::-1]
        for found in (listed, whole, map(json.loads, lines), rows):
            assert [int(each["seq"]) for each in found] == [entry["seq"] for entry in expected], filters
    assert [vote["person"] for vote in listed[0]["approved_by"]] == ["ben"] and listed[0]["outcome"] == "ok"

    for filters, code in (({}, 0), ({"channel": direct.channel}, 3)):
        (s.folder / "export").write_text(await get(api, "/v1/audit/export", **filters))
        assert (await run_sayso("audit", "verify", s.folder / "export"))[0] == code
    for query, status in (("chanel=x", 400), ("channel=", 400), ("since=monday", 422)):
        assert (await api("dee", "GET", f"/v1/audit/export?{query}")).status == status


async def test_usage_is_broken_down_and_outlasts_pruning(slack, api):
    s, elsewhere = slack, slack.chat.thread(2)
    await s.start()
    s.model.on("counted", shell("true"), Reply("Yes."))
    s.model.on("guessed", Reply("No.", usage=False))
    await done(s, "counted")
    await s.time_passes(minutes=5)
    await s.answer(await s.prompt(), 1)
    await s.idle()
    await done(s, "guessed", "ben", elsewhere)
    spent = "select sum(input_tokens + output_tokens) from spend group by turn_id order by turn_id"
    (counted,), (guessed,) = s.query(spent)
    await s.time_passes(days=40)
    await s.app.runtime.housekeeper.tidy()
    assert not s.query("select * from spend")

    usage = await get(api, "/v1/usage", days=90)

    def shares(key):
        return {each[key]: (each["tokens"], each["estimated_tokens"]) for each in usage[f"by_{key}"]}

    assert shares("person") == {"ana": (counted, 0), "ben": (guessed, guessed)}
    assert shares("channel") == {s.place.channel: (counted, 0), elsewhere.channel: (guessed, guessed)}
    assert shares("model") == {s.config["model"]["name"]: (counted + guessed, guessed)}
    assert sum(day["tokens"] for day in usage["days"]) == counted + guessed and not usage["whole_from"]
    (day,) = (day for day in usage["days"] if day["prompts"])
    assert day["prompts"] == 1 and 300 <= day["median_wait_seconds"] <= day["longest_wait_seconds"] < 600
    assert (await get(api, "/v1/usage", days=30))["by_model"] == []

    await s.app.runtime.outbox.move(elsewhere.channel, s.place.channel)
    usage = await get(api, "/v1/usage", days=90)
    assert shares("channel") == {s.place.channel: (counted + guessed, guessed)}


async def test_a_change_is_replayed_first_is_stored_once_and_really_ends(slack, api):
    s, path = slack, f"/v1/channels/{slack.place.channel}"
    await s.start()

    async def post(tail, **body):
        answer = await api("dee", "POST", path + tail, body)
        assert answer.status == 200, answer.text
        return answer.json

    async def revoke(grant):
        return (await api("dee", "DELETE", f"{path}/grants/{grant['id']}")).json["detail"]

    await done(s, f"!sh {README_LINE}", answer=2)
    change = {"effect": "allow", "tool": "shell", "match": README_LINE, "lasts": "45 min"}
    preview = await post("/replay", **change)
    assert preview["exact"] and preview["lasts_seconds"] == 2700 and not s.audit("policy.changed")
    (group,) = preview["replay"]["groups"]
    assert (group["was"], group["now"], group["overrides_denial"]) == ("ask", "allow", True)
    assert (await post("/replay", **change | {"match": "ls *"}))["replay"]["changed"] == 0
    for refused in ({"effect": "deny"}, {"match": "ls * | wc"}, {"effect": "deny", "exact": True}):
        assert (await api("dee", "POST", f"{path}/replay", change | refused)).status == 422

    await post("/grants", **change, exact=True)
    second = await post("/grants", **change, exact=True)
    assert [grant["id"] for grant in (await get(api, path))["grants"]] == [second["id"]]
    await done(s, f"!sh {README_LINE}")
    assert s.lines("api.log") == ["restarted"]
    assert (await post("/test", tool="shell", text=f"{README_LINE}; rm x"))["effect"] == "ask"
    assert await revoke(second) == "Removed."
    assert (await post("/test", tool="shell", text=README_LINE))["effect"] == "ask"

    spaced, plain = [await post("/grants", **change | {"match": each}) for each in ("touch  a", "touch a")]
    assert (await post("/replay", **change | {"match": "touch   a"}))["exists"]
    assert [grant["id"] for grant in (await get(api, path))["grants"]] == [plain["id"]] != [spaced["id"]]
    assert await revoke(plain) == "Removed."

    wide, narrow = [await post("/grants", **change | {"match": each}) for each in ("git *", "git log *")]
    assert f"still runs unasked, because rule {wide['id']}" in await revoke(narrow)

    # People copy a pattern with the quotes that the page and chat show around it.
    for typed in ('"mv *"', "'mv *'", "“mv *”", "`mv *`"):
        denial = await post("/grants", effect="deny", tool="shell", match=typed, lasts="For 1 h")
        assert (await post("/test", tool="shell", text=typed.replace("*", "a b")))["effect"] == "deny"
        assert (await post("/test", tool="shell", text="mv a b"))["effect"] == "deny"
        await revoke(denial)
    assert (await api("dee", "POST", f"{path}/grants", change | {"match": '""'})).status == 422
    for tool, match, is_all in (("shell", '"*"', True), ("write_file", "**", True), ("shell", "ls *", False)):
        assert (await post("/replay", effect="allow", tool=tool, match=match))["allows_all"] == is_all

    # Adding a restriction again must not be a way to cut it short.
    await done(s, '!policy deny shell "rm *" for 2 days', "dee")
    await post("/grants", effect="deny", tool="shell", match="rm *", lasts="1s")
    await s.time_passes(days=1)
    assert [grant["change"] for grant in (await get(api, path))["grants"]] == ['deny shell "rm *"']
