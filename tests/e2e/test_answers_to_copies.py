"""What someone who was just woken types under a prompt's copy."""

import pytest

from runtime.protocol import Place
from tests.e2e.test_alerts import hooked as hooked
from tests.e2e.test_freezes import WRITE, tell
from tests.fakes import alert_samples as sample
from tests.fakes.model import Reply
from tests.stage import code_of

pytestmark = pytest.mark.only_on("sqlite", to_save_time=True)


async def says(s, text, place):
    await s.ask(text, "ben", place)
    await s.idle()
    return s.chat.posts[-1].text


async def test_a_number_with_words_never_goes_to_the_model_and_a_code_makes_it_a_denial(each):
    s, bens, wider = each, each.chat.direct("ben"), each.chat.group(2)
    s.channel |= {"approvers": ["ben"], "notify": ["ben"], "route": wider.channel}
    await s.start()
    await tell(s, f"!sh {WRITE}", "ana")
    copy = await s.prompt(wider)
    code = code_of(copy)
    under_copy = [Place(wider.channel, copy.id)] if s.chat.name == "slack" else []
    for place in (bens, wider, *under_copy):
        assert f"send: !deny {code} REASON" in await says(s, "2, wait, the backup is still running", place)
    assert f"send only: !approve {code}" in await says(s, f"1 {code} but only on staging", bens)
    await says(s, f"2 {code.lower()}: the backup is running", bens)
    assert copy.text.startswith("Denied by Ben: the backup is running")
    assert not s.model.requests and not s.lines()
    await says(s, "2 pods are down", bens)
    assert len(s.model.requests) == 1


async def test_a_number_that_comes_too_late_gets_the_outcome_until_the_chat_moves_on(each):
    s, bens = each, each.chat.direct("ben")
    s.channel |= {"approvers": ["ben"], "notify": ["ben"]}
    await s.start()
    await tell(s, f"!sh {WRITE}", "ana")
    code = code_of(await s.prompt(bens))
    await s.time_passes(minutes=11)
    assert await says(s, "1", bens) == f"{code} is closed. Expired. To ask again, send !retry {code}"
    assert not s.model.requests and not s.lines()
    await says(s, "pick a number", bens)
    await says(s, "1", bens)
    assert len(s.model.requests) == 2


async def test_a_late_answer_does_not_reveal_a_reason_from_a_direct_chat(telegram):
    s, anas, bens = telegram, telegram.chat.direct("ana"), telegram.chat.direct("ben")
    s.config["policy"] |= {"approvers": ["ana", "ben"], "notify": ["ben"]}
    await s.start()
    await s.say(f"!sh {WRITE}", "ana", anas)
    code = code_of(await s.prompt(bens))
    await s.say(f"!deny {code} this is private", "ana", anas)
    await s.sees("Denied by Ana: this is private", anas)
    assert await says(s, f"1 {code}", bens) == f"{code} is closed. Denied by Ana."


async def test_a_question_reaches_whoever_is_on_call_only_in_an_alerts_turn(each, hooked):
    s, post, bens, dees = each, hooked(each), each.chat.direct("ben"), each.chat.direct("dee")
    s.channel |= {"approvers": ["ben", "dee"], "notify": ["ben"], "escalate": {"after": "5m", "to": "dee"}}
    asks = Reply(calls=[("ask_user", {"question": "Which pod?", "options": ["api", "worker"]})])
    s.model.on("Look", asks, Reply("Noted."))
    await s.start()
    await s.ask("Look at the pods")
    await s.idle()
    assert s.count("Which pod?") and not s.texts(bens)
    await post(sample.alertmanager("PodCrashing", "critical"))
    copy = await s.sees("Which pod?", bens)
    await s.idle()
    assert "For: PodCrashing" in copy.text and not s.texts(dees)
    await s.time_passes(minutes=6)
    await s.sees("Which pod?", dees)
    await says(s, "the worker", bens)
    assert copy.text.startswith("Answered by Ben: the worker")
    assert "Ben answered: the worker" in s.model.requests[-1].results[0]
    await s.time_passes(minutes=5)
    await s.sees("✗ The question failed")
