"""An alert starts with its runbook, and with what was done the last time that it fired."""

import json

from tests.e2e.test_alerts import ALERT
from tests.e2e.test_alerts import hooked as hooked
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.stage import ASKS, shell

LAST_FIRED = "This alert last fired on"


def varied(**changes):
    text = json.dumps(ALERT)
    for old, new in changes.items():
        text = text.replace(old, new)
    return json.loads(text)


async def test_an_alert_gets_its_runbook_and_says_what_was_done_last_time(each, hooked):
    s, post = each, hooked(each)
    (s.folder / "high-error-rate.md").write_text("# High error rate\n\nErrors.\n\nRestart the walrus.")
    s.config["skills"] = {"paths": ["high-error-rate.md"]}
    s.channel["approvers"] = ["ben"]
    s.model.on("Look into it", shell("echo restart >> count"), Reply("It is back."))

    def posts(text):
        return [each for each in s.chat.posts if text in each.text]

    async def fire(alert):
        await post(alert)
        await s.idle()

    await s.start()
    await fire(ALERT)
    (first,) = s.model.requests
    assert "Restart the walrus." in first.all_results[0] and "Look into it" in first.request
    assert not posts("walrus") and not posts(LAST_FIRED) and len(s.audit("skill.read")) == 1
    await s.answer(posts(ASKS)[0], 1, "ben")
    await until(lambda: posts("It is back."))
    await s.idle()

    s.model.on("Look into it", Reply("Seen."))
    await fire(varied(api="web"))  # The same name is firing now, which is no repeat.
    await fire(varied(firing="resolved"))
    assert not posts(LAST_FIRED)
    await s.time_passes(minutes=30)
    await fire(ALERT)
    await s.time_passes(days=2)
    await fire(varied(**{"10:02": "11:02"}))
    await fire(varied(HighErrorRate="Other"))
    assert "walrus" not in json.dumps(s.model.requests[-1].raw)
    again, later = posts(LAST_FIRED)
    for text in (again.text, later.text, json.dumps(s.model.requests[-2].raw)):
        assert "echo restart >> count" in text and "Approved by Ben; succeeded" in text
        assert "An earlier approval allows nothing now" in text

    await fire(varied(api="db"))
    assert "38% of api requests fail" in posts(LAST_FIRED)[2].text and s.lines() == ["restart"]
