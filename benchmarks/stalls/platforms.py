"""Faults in which a platform is out of reach, or keeps failing."""

import asyncio
import math
import time

from benchmarks.stalls.harness import LONGEST
from tests.fakes.model import Reply
from tests.fakes.slack import FakeSlack


async def slack_down_at_start(stage):
    """Slack is out of reach at start-up, and comes back"""
    async with FakeSlack() as slack:
        await slack.go_down()
        stage.bot.config["slack"] = slack.config()
        stage.bot.config["access"]["admins"].append(slack.account("ana"))
        await stage.start()
        async with stage.probing():
            await asyncio.sleep(3)
            await slack.come_back()
            began = time.monotonic()
            await slack.say(slack.direct("ana"), "ana", "!whoami")
            answer = await slack.wait(slack.direct("ana"), "You are", timeout=LONGEST)
        await stage.bot.stop()
    return f"Slack answered {answer.at - began:.0f} s after its return"


async def failing_bubble(stage):
    """One bubble always gets a server error"""
    stage.model.on("go", Reply("This bubble is cursed."))
    stage.chat.fail("500", times=math.inf, when=lambda post: "cursed" in post.text)
    await stage.start()
    async with stage.probing():
        began, (person, place) = time.monotonic(), stage.say("go")
        await asyncio.sleep(3)
        stage.chat.type(person, "!whoami")
        later = await stage.chat.wait(place, "You are", timeout=LONGEST)
    assert any(b"cursed" in upload.data for upload in stage.chat.uploads)
    return f"It went as a file, and the next bubble came after {later.at - began:.0f} s"


FAULTS = (slack_down_at_start, failing_bubble)
