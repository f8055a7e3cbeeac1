"""Kills the real process at each commit of a plan and of its rollback, and starts it again."""

import asyncio
import itertools
import signal

import pytest

from tests.effort import FULL
from tests.fakes.model import FakeModel, Reply
from tests.fakes.telegram import FakeTelegram
from tests.kill_points import at_each
from tests.promises import Requester, check_audit
from tests.stage import Stage

ORDER = ["do1", "do2", "check", "undo2", "undo1"]


def sh(word, more=""):
    return {"tool": "shell", "args": {"command": f"echo {word} >> count{more}"}}


STEPS = [
    sh("do1") | {"undo": sh("undo1")},
    sh("do2") | {"undo": sh("undo2")},
    sh("check", "; false"),
    sh("do4"),
]


async def scene(folder, point, url):
    """Return the plan's final state, or None if the scene ended before that commit."""
    folder.mkdir()
    async with FakeTelegram() as chat, FakeModel() as model:
        s, deaths, chat.enforce_rates = Stage(folder, [chat], model, url), 0, False
        model.on("move", Reply(calls=[("plan", {"title": "Move", "steps": STEPS})]), Reply("That is all."))
        ana = Requester(chat, s.place, "1")
        await s.ask("move the api")
        s.fork(die_after_commit=point)
        try:
            async with asyncio.timeout(120):
                while not s.count("That is all."):
                    await asyncio.sleep(0.05)
                    await ana.look()
                    if s.process.returncode is not None:
                        assert s.process.returncode == -signal.SIGKILL and not deaths
                        deaths += 1
                        s.fork()
            state, *steps = check_audit(s.audit()).values()
            succeeded = steps.count("ok") + steps.count("failed")
            if state == "unknown":  # Nothing runs after that step, in either direction.
                assert (
                    s.lines() in (ORDER[:succeeded], ORDER[: succeeded + 1]) and steps.count("unknown") == 1
                )
            else:
                assert (state, s.lines()) == ("failed", ORDER)
            assert len(s.audit("call.waiting")) == 1 and "Traceback" not in s.log
        except (AssertionError, TimeoutError) as error:
            error.add_note(f"killed at commit {point}: {s.texts()}\n{s.log}")
            raise
        finally:
            await s.stop()
        return state if deaths else None


@pytest.mark.timeout(600)
async def test_a_kill_at_any_commit_runs_nothing_twice_or_out_of_order(request, tmp_path, store):
    def play(point, url):
        return scene(tmp_path / str(point), point, url)

    states = await at_each(itertools.count(4, 1 if FULL else 4), play, request, store)
    assert len(states) >= (25 if FULL else 6) and "failed" in states
