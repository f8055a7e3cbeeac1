"""The console gives nobody a second vote, and no way to approve their own request."""

import pytest

from tests.e2e.test_api_rights import session
from tests.stage import code_of
from tests.web import served

pytestmark = pytest.mark.only_on("sqlite", to_save_time=True)


@pytest.fixture
def s(both):
    """Eve has an account on each platform, and the config does not know that they are one person."""
    del both.config["people"]["eve"]
    both.config["access"]["members"] += [chat.account("eve") for chat in both.chats]
    both.config["policy"] |= {"approvers": ["members"], "self_approval": False}
    return both


@pytest.fixture
async def api(s):
    async with served(s) as api:
        del s.config["http"]["tokens"]["eve"]
        yield api


async def console_of(s, api, user, chat):
    """Sign in from that platform, and return a function that posts with the session."""
    await s.say("!login", user, chat.direct(user))
    link = (await s.sees("/login#", chat.direct(user))).text
    headers = await session(api, link.partition("/login#")[2].split()[0])
    headers["X-CSRF-Token"] = (await api(None, "GET", "/v1/me", **headers)).json["csrf"]
    return lambda path, body: api(None, "POST", path, body, **headers)


async def approve(console, code):
    return (await console(f"/v1/approvals/{code}", {"decision": "approve"})).status


@pytest.mark.parametrize("user", ["ben", "eve"])
async def test_one_person_counts_once_from_every_chat_and_console(s, api, user):
    s.channel["quorum"] = 2
    await s.start()
    consoles = [await console_of(s, api, user, chat) for chat in s.chats]
    await s.ask("!sh echo ran >> count")
    code = code_of(prompt := await s.prompt())
    assert await approve(consoles[0], code) == 200
    assert await approve(consoles[1], code) == (409 if user == "ben" else 403)
    await s.answer(prompt, 1, user)
    await s.say(f"!approve {code}", user, s.chats[1].direct(user))
    await s.idle()
    assert len(s.audit("vote.counted")) == 1 and not s.lines()


@pytest.mark.parametrize("user", ["ben", "eve"])
async def test_nobody_approves_their_own_request_from_another_chat_or_console(s, api, user):
    await s.start()
    consoles = [await console_of(s, api, user, chat) for chat in s.chats]
    await s.ask("!sh true", user)
    for console in consoles:
        await console("/v1/conversations/c1/messages", {"text": "!sh true"})
    await s.idle()
    codes = [code for (code,) in s.query("select code from approval")]
    assert len(codes) == (2 if user == "ben" else 3)  # Ben's consoles are one, so his third request waits.
    for code in codes:
        for console, chat in zip(consoles, s.chats, strict=True):
            assert await approve(console, code) == 403
            await s.say(f"!approve {code}", user, chat.direct(user))
    await s.idle()
    assert not s.audit("vote.counted")


async def test_a_policy_change_from_the_console_does_not_come_from_the_channels_platform(s, api):
    """Dee's entry lacks her Slack account, which must not pass for a second person."""
    s.config["people"]["dee"] = {}
    s.config["access"]["members"].append(s.chat.account("dee"))
    await s.start()
    change = {"effect": "allow", "tool": "shell", "match": "touch *"}
    assert (await api("dee", "POST", f"/v1/channels/{s.place.channel}/grants", change)).json == {"id": None}
    prompt = await s.prompt(s.chat.group(1))
    await s.answer(prompt, 1, "dee")
    await s.idle()
    assert not s.audit("policy.changed")
    await s.answer(prompt, 1, "ben")
    await s.idle()
    assert s.audit("policy.changed")


async def test_an_unlinked_account_can_approve_a_change_by_an_admin_who_is_linked_on_that_platform(s, api):
    await s.start()
    change = {"effect": "allow", "tool": "shell", "match": "touch *"}
    await api("dee", "POST", f"/v1/channels/{s.place.channel}/grants", change)
    await s.answer(await s.prompt(s.chat.group(1)), 1, "eve")
    await s.idle()
    assert s.audit("policy.changed")
