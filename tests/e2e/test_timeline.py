"""`!timeline`."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo

from markdown_it import MarkdownIt

from runtime.records import postmortem
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.stage import code_of, shell

MARKUP = "fix `it` ``now``\n# heading [link](http://example.com) <b>x</b>"


async def test_the_timeline_tells_the_story_in_order_and_keeps_text_as_text(slack, monkeypatch):
    s = slack
    s.config["schedules"] = {"timezone": "Asia/Kolkata"}
    steps = [{"tool": "shell", "args": {"command": command}} for command in ("touch a", "false")]
    plan = Reply(calls=[("plan", {"title": "Two steps", "steps": steps})])
    s.model.on("fix", shell("rm x"), plan, Reply(MARKUP))
    await s.start()
    await s.ask("!timeline")
    await s.sees("Nothing is recorded")
    await s.ask(MARKUP)
    await s.say(f"!deny {code_of(await s.prompt())} too risky")
    await s.answer(await s.prompt(count=2), 1, "dee")
    await s.sees("heading")
    await s.idle()
    await s.say("!sh sleep 60")
    await s.answer(await s.prompt(count=3), 1)
    await until(lambda: "sleep" in s.audit("call.started")[-1]["args"])
    await s.say("!stop", "ben")
    await s.sees("Stopped by")
    await s.idle()

    async def timeline():
        def write(tx):
            return postmortem.write(tx, tx.conversation(s.place))

        return await s.app.runtime.store.run(write)

    text = await timeline()
    story = [
        *(
            "`Ana` asked",
            "needed approval",
            "`Ana` denied",
            "too risky",
            "Denied",
            "Two steps",
            "`Dee` approved",
        ),
        *("step 1 of 2", "Succeeded", "**Failed**: step 2 of 2", "The model answered", "sleep 60"),
        *("`Ben` **stopped** the turn", "ended early"),
    ]
    assert re.search(".*".join(map(re.escape, story)), text, re.DOTALL)
    denied_at = datetime.fromisoformat(s.audit("call.denied")[0]["at"]).astimezone(ZoneInfo("Asia/Kolkata"))
    assert f"**{denied_at:%H:%M:%S}** Denied" in text and "(UTC+0530)" in text
    tags = set(re.findall(r"<(\w+)", html := MarkdownIt().render(text)))
    assert tags == {"h1", "h2", "p", "ul", "li", "strong", "code"} and html.count("<h1") == 1

    await s.say("!timeline")
    await s.sees("# Timeline")
    monkeypatch.setattr("runtime.service.commands.timeline._LONGEST_IN_CHAT", 100)
    await s.say("!timeline 1h")
    await until(lambda: s.chat.uploads)
    assert [(upload.name, upload.data) for upload in s.chat.uploads] == [("timeline.md", text.encode())]

    monkeypatch.setattr(postmortem, "MOST_ENTRIES", 3)
    cut = await timeline()
    assert "Earlier events are left out" in cut and "Ben" in cut and "too risky" not in cut
