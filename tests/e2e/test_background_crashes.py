"""Kills the real process at each boundary of a job and of a watch, and starts it again.

A boundary is a commit that moves a call or changes a job, or the middle of a command. With
SAYSO_TEST_ALL_POINTS=1 it is every commit of the scene.
"""

import asyncio
import itertools
import os
import signal
from functools import partial

import pytest

from tests.fakes.model import FakeModel, Reply
from tests.fakes.slack import FakeSlack
from tests.faults import die_after_a_change_to_a_call_or_job
from tests.kill_points import at_each
from tests.promises import Requester, as_read, check_audit
from tests.stage import Stage

END = "That has ended."
# The script names the files, since a change to one that the command itself names would end the watch.
SCRIPT = "echo x >> count; until [ -e go ]; do sleep 0.05; done; [ $1 = job ] || [ $(wc -l < count) -ge 2 ]"
CALLS = {
    "job": ("shell", {"command": "sh work.sh job", "background": True}),
    "watch": ("watch", {"command": "sh work.sh watch", "every": "1s"}),
}
UNFINISHED = (
    "select 1 from outgoing where pending union select 1 from turn where ended_at is null "
    "union select 1 from background_job where ended_at is null"
)


def fault_at(point):
    if os.environ.get("SAYSO_TEST_ALL_POINTS"):
        return {"die_after_commit": point}
    return {"before": partial(die_after_a_change_to_a_call_or_job, point)}


async def scene(folder, kind, point, url):
    """Return whether the scene lasted long enough to reach that point. Point 0 is within the command."""
    folder.mkdir()
    async with FakeSlack() as chat, FakeModel() as model:
        s, chat.enforce_rates = Stage(folder, [chat], model, url), False
        (s.work / "work.sh").write_text(SCRIPT)
        model.on("begin", Reply(calls=[CALLS[kind]]), Reply("It has begun."))
        model.on("Background work has ended", Reply(END))
        ana, deaths = Requester(chat, s.place, "1"), 0
        await s.ask("begin")
        s.fork(**(fault_at(point) if point else {}))
        try:
            async with asyncio.timeout(90):
                while not s.count(END) or s.query(UNFINISHED) or s.process.returncode is not None:
                    await asyncio.sleep(0.03)
                    await ana.look()
                    if s.lines() and not (s.work / "go").exists():
                        if not point:
                            s.process.send_signal(signal.SIGKILL)
                            await s.process.wait()
                        (s.work / "go").touch()
                    if s.process.returncode is not None:
                        assert s.process.returncode == -signal.SIGKILL and not deaths
                        deaths += 1
                        s.fork()
            check(s, kind, point)
        except (AssertionError, TimeoutError) as error:
            error.add_note(f"killed at {point}: {s.texts()}\n{s.log}")
            raise
        finally:
            await s.stop()
        return bool(deaths)


def check(s, kind, point):
    state, *runs = check_audit(s.audit()).values()
    texts = [text for _, text in as_read(s.chat.seen(s.place))]
    (message,) = [text for text in texts if f"{kind.title()} 1" in text]
    assert sum(text.startswith("Approved by") for text in texts) == texts.count(END) == 1
    assert s.query("select count(*) from turn") == [(2,)]
    told = str(s.model.requests[-1].raw)
    if kind == "watch":
        assert state == runs[-1] == "ok" and message.startswith("✓")
        assert len(runs) - runs.count("unknown") <= len(s.lines()) <= len(runs)
        assert ("unknown" in runs) == ("Outcome unknown" in message) == ("Outcome unknown" in told)
    elif state == "ok":
        assert s.lines() == ["x"] and message.startswith("✓")
    else:
        assert state == "unknown" and s.lines() in ([], ["x"])
        assert "Outcome unknown" in message and "Outcome unknown" in told
    assert point or "unknown" in (state, *runs)
    assert not s.chat.violations and not s.model.violations and "Traceback" not in s.log


@pytest.mark.timeout(400)
@pytest.mark.parametrize(("kind", "at_least"), [("job", 6), ("watch", 9)])
@pytest.mark.only_on("sqlite", "postgres")
async def test_a_kill_at_any_boundary_runs_nothing_twice_or_unapproved(
    request, tmp_path, store, kind, at_least
):
    def play(point, url):
        return scene(tmp_path / str(point), kind, point, url)

    reached = await at_each(itertools.count(), play, request, store)
    assert len(reached) >= at_least
