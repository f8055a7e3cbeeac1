"""Kills the real process at each commit and each outside call of the main scene, and starts it again."""

import asyncio
import itertools
import signal

import pytest

from tests.fakes.model import FakeModel, Reply
from tests.kill_points import at_each
from tests.promises import Requester, as_read, check_audit
from tests.stage import Stage

INTRO, END = "I will restart the api now.", "The api is back."
# Calls that leave nothing behind on the platform.
QUIET = ("getMe", "getWebhookInfo", "setMyCommands", "sendChatAction", "auth.test", "apps.connections.open")


async def scene(folder, platform, kind, point, url):
    """Returns whether the scene lasted long enough to reach that point."""
    folder.mkdir()
    async with platform() as chat, FakeModel() as model:
        s, countdown = Stage(folder, [chat], model, url), itertools.count(point - 1, -1)

        async def outside_call(method="", when=""):
            if kind == "call" and method not in QUIET and next(countdown) == 0:
                s.process.send_signal(signal.SIGKILL)
                await s.process.wait()

        async def model_call(request):
            await outside_call()

        chat.on_request, model.on_request, chat.enforce_rates = outside_call, model_call, False
        command = "echo x >> count; until [ -e go ]; do sleep 0.05; done"
        first = Reply(INTRO, calls=[("shell", {"command": command})], chunk=10, delay=0.01)
        model.on("restart", first, Reply(END))
        ana, deaths, running = Requester(chat, s.place, "1"), 0, False
        await s.ask("restart the api")
        s.fork(die_after_commit=point if kind == "commit" else 0)
        try:
            async with asyncio.timeout(90):
                while not (s.count(END) and not chat.unacked and settled(s) and s.process.returncode is None):
                    await asyncio.sleep(0.03)
                    await ana.look()
                    if s.lines() and not running:
                        running = True
                        await outside_call()
                        (s.work / "go").touch()
                    if s.process.returncode is not None:
                        assert s.process.returncode == -signal.SIGKILL and not deaths
                        deaths += 1
                        s.fork()
            check(s)
        except (AssertionError, TimeoutError) as error:
            error.add_note(f"killed at {kind} {point}: {s.texts()}\n{s.log}")
            raise
        finally:
            await s.stop()
        return bool(deaths)


def settled(s):
    return not s.query("select 1 from outgoing where pending union select 1 from turn where ended_at is null")


def check(s):
    (state,) = check_audit(s.audit()).values()
    read = [(post, text) for post, text in as_read(s.chat.seen(s.place)) if not is_remark(text)]
    intro, prompt, status, *notice, end = (text for _, text in read)
    assert (intro, end) == (INTRO, END)
    assert prompt.startswith("Approved by Ana") and not any(post.buttons for post, _ in read)
    if state == "ok":
        assert s.lines() == ["x"] and status.startswith("✓ Ran") and not notice
    else:
        assert state == "unknown" and s.lines() in ([], ["x"])
        assert len(notice) == 1 and "Outcome unknown" in notice[0]
        assert "Outcome unknown" in s.model.requests[-1].results[0]
    assert {request.request for request in s.model.requests} == {"Ana: restart the api"}
    assert not s.chat.violations and not s.model.violations and "Traceback" not in s.log


def is_remark(text):
    return "answer again" in text


@pytest.mark.timeout(400)
@pytest.mark.parametrize(("kind", "at_least"), [("commit", 18), ("call", 12)])
async def test_a_kill_at_any_point_keeps_the_promises(request, tmp_path, platform, store, kind, at_least):
    def play(point, url):
        return scene(tmp_path / str(point), platform, kind, point, url)

    reached = await at_each(itertools.count(1), play, request, store)
    assert len(reached) >= at_least
