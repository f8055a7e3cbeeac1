"""Faults in which one chat brings a large or odd input."""

import asyncio
import time

from benchmarks.stalls.harness import LONGEST
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.odd_inputs import many_rules


async def nothing(stage):
    """No fault"""
    await stage.start()
    async with stage.probing():
        await asyncio.sleep(2)


async def _proposes(stage, command):
    """The command ends with one that a rule denies, which shows that all of it was judged."""
    rules = [rule.model_dump(include={"effect", "tool", "match"}) for rule in many_rules().rules]
    stage.bot.config["policy"]["rules"] = rules
    calls = [("shell", {"command": f"{command}\nkubectl delete pod web-0"})]
    stage.model.on("go", Reply(calls=calls, chunk=1000), Reply("That is all."))
    await stage.start()
    async with stage.probing():
        began, (_, place) = time.monotonic(), stage.say("go")
        answer = await stage.chat.wait(place, "That is all.", timeout=LONGEST)
    assert "denies this" in "".join(stage.chat.texts(place))
    return f"Denied in {answer.at - began:.1f} s"


async def nested_command(stage):
    """5,300 nested `$(...)`, against 500 rules"""
    return await _proposes(stage, f"echo {'$(' * 5300}{')' * 5300}")


async def malformed_command(stage):
    """`a=(` 33,000 times, against 500 rules"""
    return await _proposes(stage, "a=(" * 33_000)


async def many_commands(stage):
    """5,000 kubectl commands in one call, against 500 rules"""
    return await _proposes(stage, "\n".join(f"kubectl delete pod p{n}" for n in range(5000)))


def _arrived(stage, place):
    return "".join([*stage.chat.texts(place), *(upload.data.decode() for upload in stage.chat.uploads)])


async def odd_reply(stage):
    """A reply of `*a ` 130,000 times"""
    stage.model.on("go", Reply("*a " * 130_000, chunk=1000))
    await stage.start()
    async with stage.probing():
        _, place = stage.say("go")
        await until(lambda: stage.chat.uploads, LONGEST)
    assert _arrived(stage, place).count("*a") == 130_000
    return f"{len(stage.chat.texts(place))} bubbles and a file"


async def flood(stage):
    """170,000 characters streamed at once, and `!stop` 5 s later"""
    stage.model.on("go", Reply("The pod was slow, and came back.\n\n" * 5000))
    await stage.start()
    async with stage.probing():
        person, place = stage.say("go")
        await asyncio.sleep(5)
        before = len(stage.chat.texts(place))
        stage.chat.type(person, "!stop")
        await stage.chat.wait(place, "topped ", timeout=LONGEST)
    assert len(stage.chat.uploads) == 1
    return f"{len(stage.chat.texts(place)) - before - 1} more bubbles after `!stop`, and a file"


async def noisy_command(stage):
    """A command prints 10 MB of passwords and cursor moves"""
    stage.bot.config["policy"]["mode"] = "auto"
    command = (
        r"""yes "$(printf 'password=Zq81kfP0a3 \033[2Kand some more words to fill the line')" | head -c 10M"""
    )
    stage.model.on("go", Reply(calls=[("shell", {"command": command})]), Reply("That is all."))
    await stage.start()
    async with stage.probing():
        await stage.chat.wait(stage.say("go")[1], "That is all.", timeout=LONGEST)
    (saved,) = stage.bot.folder.glob("workspace/*/.*/output/*.txt")
    assert saved.stat().st_size > 10**6 and "Zq81kfP0a3" not in saved.read_text()


async def large_attachment(stage):
    """A log of 19 MB is attached"""
    stage.bot.config["access"]["admins"].append(stage.chat.account("ana"))
    await stage.start()
    log, place = b"GET /health 200 token=Zq81kfP0a3xY took 12 ms\n" * 420_000, stage.chat.direct("ana")
    async with stage.probing():
        await stage.chat.attach(place, "ana", "Read this", "api.log", log)
        await stage.chat.wait(place, "api.log is long", timeout=LONGEST)


FAULTS = (
    nothing,
    nested_command,
    malformed_command,
    many_commands,
    odd_reply,
    flood,
    noisy_command,
    large_attachment,
)
