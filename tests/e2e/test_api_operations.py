"""Freezes, who is on call, and history search, over the API."""

import pytest

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.stage import code_of
from tests.web import served

quick = pytest.mark.only_on("sqlite", to_save_time=True)
PROD = {"label": "prod", "ends": "45 min", "reason": "failover"}


@pytest.fixture
def s(slack):
    slack.channel["label"] = "prod"
    return slack


@pytest.fixture
async def api(s):
    async with served(s) as api:
        yield api


async def asks(s, user, text, place=None):
    await s.ask(text, user, place)
    await s.sees(text, place)
    await s.idle()


async def found(api, user, channel, words="kiwi"):
    answer = await api(user, "GET", f"/v1/history?channel={channel}&q={words}")
    return answer.status if answer.status != 200 else [turn.split()[-1] for turn in answer.json["turns"]]


async def frozen(api, user="dee"):
    return (await api(user, "GET", "/v1/freezes")).json["freezes"]


@quick
async def test_a_freeze_is_announced_and_enforced_and_the_only_admin_lifts_it(s, api):
    s.config["policy"]["mode"] = "auto"
    await s.start()
    assert (await api("ana", "POST", "/v1/freezes", PROD)).status == 403 and s.audit("freeze.refused")
    for wrong, why in [
        ({"ends": "soon"}, "cannot read"),
        ({"ends": "3d or so"}, '"or so"'),
        ({"ends": "2020-01-01 09:00"}, "passed"),
        ({"ends": "91d"}, "90 days"),
        ({"reason": " "}, "reason"),
        ({"label": "stage"}, "labels are: prod"),
        ({"label": ""}, "either"),
        ({"label": "", "channel": "slack:CNOWHERE"}, "no channel"),
    ]:
        assert why in (await api("dee", "POST", "/v1/freezes", PROD | wrong)).json["detail"]
    assert not await frozen(api)

    made = (await api("dee", "POST", "/v1/freezes", PROD)).json["freeze"]
    await s.sees("froze prod", s.chat.group(1))
    await s.ask("!sh touch m")
    assert "failover" in (await s.prompt()).text
    assert [len(await frozen(api, user)) for user in ("ana", "ben")] == [1, 0]
    assert (await api("ana", "DELETE", f"/v1/freezes/{made['id']}")).status == 403
    assert (await api("dee", "DELETE", f"/v1/freezes/{made['id']}")).json == {"state": "lifted"}
    await s.sees("was lifted", s.chat.group(1))

    in_a_week = s.moment(days=7)[1:17].replace(" ", "T")
    for ends in (
        "for 1h30m",
        "Monday 09:00",
        "until tomorrow noon",
        f"{in_a_week}Z",
        f"{in_a_week}:00+02:00",
    ):
        one = {"channel": s.place.channel, "ends": ends, "reason": "why"}
        assert (await api("dee", "POST", "/v1/freezes", one)).json["freeze"]["channels"] == [s.place.channel]


@pytest.mark.parametrize("second_answers_in", ["chat", "api"])
async def test_lifting_takes_a_second_admin(s, api, second_answers_in):
    s.config["access"]["admins"] = ["dee", "ben"]
    await s.start()
    path = f"/v1/freezes/{(await api('dee', 'POST', '/v1/freezes', PROD)).json['freeze']['id']}"
    assert (await api("dee", "DELETE", path)).json == {"state": "asked"}
    prompt = await s.prompt(s.chat.group(1))
    await s.idle()
    assert (await api("dee", "DELETE", path)).json == {"state": "asked"}
    await s.idle()
    (freeze,) = await frozen(api, "ben")
    assert freeze["lifting"] == {"code": code_of(prompt), "by": "dee", "yours": False}
    if second_answers_in == "chat":
        await s.answer(prompt, 1, "ben")
    else:
        assert (await api("ben", "DELETE", path)).json == {"state": "approved"}
    (entry,) = await until(lambda: s.audit("freeze.lifted"))
    assert (entry["by"]["person"], entry["approved_by"][0]["person"]) == ("dee", "ben")
    assert not await frozen(api)


@quick
async def test_on_call_follows_the_rota_and_shows_a_member_only_their_channels(s, api):
    (rota := s.folder / "rota").write_text("ben\nstranger@example.com\n")
    s.config["groups"] = {"oncall": {"command": ["cat", str(rota)]}, "other": {"command": ["false"]}}
    s.channel |= {"approvers": ["group:oncall"], "notify": ["group:oncall"]}
    await s.start()
    await asks(s, "ana", "hello")
    seen = (await api("ana", "GET", "/v1/on-call")).json
    assert seen["groups"] == [{"name": "oncall", "known": True, "people": ["ben"], "more": 0, "unmatched": 1}]
    assert [each["channel"] for each in seen["rosters"]] == [s.place.channel, "web:ana"]
    assert seen["rosters"][0]["pools"][0]["people"] == seen["rosters"][0]["notified"]["people"] == ["ben"]

    rota.write_text("ana\n")
    await s.app.runtime.groups.refresh("oncall")
    seen = (await api("dee", "GET", "/v1/on-call")).json
    assert [(each["known"], each["people"]) for each in seen["groups"]] == [(True, ["ana"]), (False, [])]
    assert [each["channel"] for each in (await api("ben", "GET", "/v1/on-call")).json["rosters"]] == [
        "web:ben"
    ]


async def test_history_stays_within_what_a_person_could_see_in_chat(s, api):
    listed, direct, channel = s.chat.thread(2), s.chat.direct("ana"), s.place.channel
    s.config["channels"][listed.channel] = {"members": ["ana", "ben"]}
    s.model.on("console", Reply("noted"))
    await s.start()
    await asks(s, "ana", "kiwi first")
    await asks(s, "ana", "kiwi listed", listed)
    await asks(s, "ana", "kiwi private", direct)
    await api("ana", "POST", "/v1/conversations/c/messages", {"text": "kiwi console"})
    await s.idle()

    places = [channel, listed.channel, direct.channel, "web:ana"]
    assert [await found(api, "ana", each) for each in places] == [
        ["first"],
        ["listed"],
        ["private"],
        ["noted"],
    ]
    assert [await found(api, "ben", each) for each in places] == [403, ["listed"], 403, 403]
    assert [await found(api, "dee", each) for each in places] == [["first"], ["listed"], 403, 403]

    await asks(s, "ben", "kiwi second")
    assert await found(api, "ben", channel) == await found(api, "dee", channel) == ["second", "first"]
    assert await found(api, "ana", channel) == ["first"]  # She may have left the channel since.
    assert await found(api, "ana", channel, "second+nonsense") == []
    assert await found(api, "ana", channel, "x" * 301) == 422

    s.channel["members"] = ["ben"]
    s.write_config()
    await s.app.reload()
    assert await found(api, "ana", channel) == 403
