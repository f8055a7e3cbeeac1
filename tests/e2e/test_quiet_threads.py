"""Messages that get no reply."""

import json

import pytest

from runtime.conversations.remarks import SILENCE
from tests.e2e.test_alerts import ALERT, thread_of
from tests.e2e.test_alerts import hooked as hooked
from tests.e2e.test_freezes import WRITE, next_prompt, tell
from tests.fakes.model import Reply
from tests.stage import shell

pytestmark = pytest.mark.only_on("sqlite", to_save_time=True)


async def test_a_quiet_thread_takes_only_mentions_commands_and_answers(slack, hooked):
    s, post = slack, hooked(slack)
    s.channel["follow"] = "mention"
    question = Reply(calls=[("ask_user", {"question": "Which pod?"})])
    s.model.on("restart it", question, shell(WRITE), Reply("Restarted."))
    await s.start()
    await post(ALERT)
    s.place = thread_of(await s.sees("HighErrorRate", s.chat.group(1)))
    await s.sees("You said")
    await tell(s, "could it be the cache?", "ben")
    assert len(s.model.requests) == 1

    await s.ask("restart it")
    await s.sees("Which pod?")
    assert "could it be the cache?" in json.dumps(s.model.requests[-1].raw)
    await tell(s, "api-7", "ana")
    await s.answer(await s.prompt(), 1)
    await s.sees("Restarted.")

    await tell(s, "!unmute", "ben")
    await tell(s, "check the disk", "ben")
    assert s.count("You said: Ben: check the disk")
    await tell(s, "!mute", "ben")
    await s.restart()
    await tell(s, "check the queue", "ben")
    assert s.texts()[-1].startswith("Muted.")
    await tell(s, "!mute", "ana", s.chat.direct("ana"))
    assert s.count("only inside a channel's thread", s.chat.direct("ana"))


async def test_the_model_may_say_nothing_to_a_remark_but_never_to_a_request(slack):
    s = slack
    s.model.on("Ben:", Reply(SILENCE))
    s.model.on("same bug", Reply(f"**Ben:** {SILENCE}", chunk=3, delay=0.1))
    s.model.on("Thanks!", Reply(""))
    s.model.on("restart", shell(WRITE), Reply("Restarted."))
    s.model.on("status", Reply(SILENCE), Reply("All is well."))
    await s.start()
    await s.ask("restart")
    prompt = await next_prompt(s)
    await s.idle()
    before = s.texts()
    await tell(s, "joining the call", "ben")
    assert s.texts() == before
    await s.answer(prompt, 1)
    await s.sees("Restarted.")
    await s.idle()

    before, asked = s.texts(), len(s.model.requests)
    await tell(s, "Dee, that was the same bug as last week", "ben")
    await tell(s, "Thanks! :pray:", "ben")
    assert s.texts() == before and len(s.model.requests) == asked + 2
    assert s.query("select distinct state, end_reason from turn") == [("done", "")]

    await s.ask("status", "ben")
    await s.sees("All is well.")
    await s.idle()
    await tell(s, "is it up?", "ben")
    assert "The model gave no answer." in s.texts()[-1] and not s.count("no reply")
