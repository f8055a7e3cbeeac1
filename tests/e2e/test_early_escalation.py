"""A prompt does not wait for people whom it has not reached, or who cannot approve it."""

import pytest

from tests.e2e.test_freezes import WRITE, tell
from tests.e2e.test_groups import with_rota
from tests.stage import ASKS, code_of, rule

pytestmark = pytest.mark.only_on("sqlite", to_save_time=True)


def with_steps(s, *on_call):
    """The rota is notified, Dee is asked after 4 minutes, and the channel that this returns after 8."""
    with_rota(s, *on_call)
    wider = s.chat.group(2)
    s.channel |= {
        "approvers": ["group:oncall", "dee"],
        "notify": ["group:oncall"],
        "escalate": [{"after": "4m", "to": "dee"}, {"after": "8m", "to": wider.channel}],
    }
    return wider


@pytest.mark.parametrize(
    ("gap", "cause"),
    [
        ("empty", "Nobody whom I can reach is in the group oncall now"),
        ("down", "I cannot look up the group oncall"),
        ("blocked", "I could not send ben a direct message"),
    ],
)
async def test_a_prompt_that_reached_nobody_takes_one_step_at_once(telegram, gap, cause):
    s, dees = telegram, telegram.chat.direct("dee")
    wider = with_steps(s, *["ben"] * (gap == "blocked"))
    if gap == "down":
        (s.folder / "rota.txt").unlink()
    s.chat.fail("gone", times=float("inf"), when=lambda post: post.place == s.chat.direct("ben"))
    await s.start()
    await s.ask(f"!sh {WRITE}")
    code = code_of(await s.prompt(dees))
    await s.idle()
    prompt, why, step = s.texts()
    assert prompt.startswith(ASKS) and why.startswith(cause)
    assert step == f"I reached nobody who can approve {code}, so I am asking dee now."
    await s.restart()
    await s.time_passes(minutes=5)
    assert not s.texts(wider) and s.count(ASKS, dees) == 1
    await s.time_passes(minutes=4)
    await s.prompt(wider)


@pytest.mark.parametrize("frozen_first", [True, False])
async def test_a_prompt_does_not_wait_for_a_requester_who_cannot_approve_it(slack, frozen_first):
    s, dees = slack, slack.chat.direct("dee")
    with_steps(s, "ben")
    steps = [("!freeze for 1h release", "dee"), (f"!sh {WRITE}", "ben")]
    await s.start()
    for text, user in steps if frozen_first else reversed(steps):
        assert not s.texts(dees)
        await tell(s, text, user)
    assert "other than Ben" in (await s.prompt(dees)).text


async def test_a_step_that_reaches_nobody_is_followed_by_the_next_at_once(slack):
    s = slack
    wider = with_steps(s, "ben")
    s.config["groups"]["secondary"] = {"command": ["true"]}
    s.channel["escalate"][0]["to"] = "group:secondary"
    await s.start()
    await tell(s, f"!sh {WRITE}", "ana")
    assert len(s.texts()) == 1 and not s.texts(wider)
    await s.time_passes(minutes=5)
    assert s.count(ASKS, wider) == s.count("is in the group secondary now") == 1


async def test_an_escalation_does_not_let_silence_approve_for_an_empty_rota(slack):
    s = slack
    with_steps(s)
    s.channel["rules"] = [rule("ask", "touch *", on_timeout="approve")]
    await s.start()
    await tell(s, "!sh touch made", "ana")
    for _ in range(3):
        await s.time_passes(minutes=4, seconds=10)
    assert (await s.prompt(s.chat.direct("dee"))).text.startswith("Expired.")
    assert not (s.work / "made").exists()
