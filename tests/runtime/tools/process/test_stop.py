"""Every descendant holds a FIFO open, so its end-of-file proves that all of them are gone."""

import asyncio
import os
import sys
from pathlib import Path

import pytest

BOT = """
import asyncio, os, sys
from pathlib import Path
from types import SimpleNamespace
from runtime.secrets import Secrets
from runtime.settings import Settings
from runtime.tools.process import launch
from runtime.tools.workspace import workspaces
from runtime.tools.builtin.shell import Shell
from runtime.tools.workspace.workspaces import Workspaces
way, path, command = sys.argv[1:]
launch.LINUX = way != "groups"
if way == "landlock":
    del workspaces.SANDBOXES["bubblewrap"]
table = {"path": Path(path), "sandbox": "off" if way in ("subreaper", "groups") else "required"}
table["stop_grace"] = "0.2s"
workspace = Workspaces(Settings.model_validate({"workspace": table}), [], os.environ).of("slack:C1")
asyncio.run(Shell(Secrets({})).run({"command": command}, workspace, "call-1", SimpleNamespace(progress=len)))
"""


class Family:
    def __init__(self, bench, way):
        self.folder = bench.put("child", "trap '' TERM HUP; touch up$1; sleep 30").parent
        os.mkfifo(self.folder / "held")
        self.fifo = os.open(self.folder / "held", os.O_RDONLY | os.O_NONBLOCK)
        starts = ["sh child 0 &", "nohup sh child 1 &", "( (sh child 2 | cat) & );"]
        if way != "groups":
            starts += ["setsid sh child 3 &", "(setsid sh -c 'setsid sh child 4 &' &);"]
        ready = " -a ".join(f"-e up{n}" for n in range(len(starts)))
        self.command = f"exec 7>held; {' '.join(starts)} until [ {ready} ]; do sleep 0.01; done; touch ready"

    async def ready(self):
        async with asyncio.timeout(20):
            while not (self.folder / "ready").exists():
                await asyncio.sleep(0.01)
        assert self.alive()

    def alive(self):
        try:
            return os.read(self.fifo, 1) != b""
        except BlockingIOError:
            return True


@pytest.fixture
def family(contained, way):
    family = Family(contained(), way)
    yield family
    os.close(family.fifo)


async def test_background_children_end_with_the_command_and_never_hold_the_call(contained, family):
    async with asyncio.timeout(20):
        assert (await contained().sh(family.command)).ok
    assert not family.alive()


async def test_a_timeout_ends_every_descendant_and_keeps_the_output(contained, family):
    result = await contained(timeout="1s", stop_grace="0.2s").sh(
        f"echo begun; {family.command}; sleep 30 | cat"
    )
    assert (result.ok, result.note) == (False, "timed out after 1 s")
    assert result.text.startswith("begun\n") and "up0" in result.changed
    assert not family.alive()


async def test_cancelling_raises_only_once_every_descendant_has_ended(contained, family):
    call = asyncio.create_task(contained().sh(f"{family.command}; yes"))
    await family.ready()
    while not call.done():
        call.cancel()
        await asyncio.sleep(0)
    assert call.cancelled() and not family.alive()


async def test_killing_the_bot_ends_every_descendant(family, way):
    command, root = f"{family.command}; sleep 30", Path(__file__).parents[4]
    bot = await asyncio.create_subprocess_exec(
        sys.executable, "-c", BOT, way, family.folder.parent, command, cwd=root
    )
    try:
        await family.ready()
    finally:
        bot.kill()
        await bot.wait()
    async with asyncio.timeout(10):
        while family.alive():
            await asyncio.sleep(0.01)


async def test_cancelling_at_any_moment_is_quick_and_leaks_no_descriptor(contained):
    bench = contained(stop_grace="5m")
    await bench.sh("true")
    before = len(os.listdir("/dev/fd"))
    for delay in (0, 0.0005, 0.001, 0.002, 0.004, 0.008, 0.02, 0.03, 0.04, 0.05, 0.06, 0.08):
        call = asyncio.create_task(bench.sh("sleep 300"))
        await asyncio.sleep(delay)
        call.cancel()
        with pytest.raises(asyncio.CancelledError):
            await call
    await asyncio.sleep(0.05)
    assert len(os.listdir("/dev/fd")) <= before


# Like Helm, this prints a line when it gets SIGTERM, and then needs a moment to release its lock.
DEPLOY = (
    "trap 'sleep 0.1; echo cancelled; sleep 0.1; rm lock; exit 1' TERM; (: > lock; exec sleep 300) & wait"
)


async def appears(path):
    async with asyncio.timeout(20):
        while not path.exists():
            await asyncio.sleep(0.01)


async def test_a_stop_lets_every_process_clean_up_and_starts_nothing_more(contained, way):
    bench = contained(stop_grace="5m")
    bench.put("deploy", DEPLOY)
    lines = ["sh deploy; touch next", "(sh deploy || touch next); touch next"]
    if way != "groups":
        lines += ["sh deploy 2>&1 | tail; touch next", "setsid -w sh deploy; touch next"]
    for line in lines:
        call = asyncio.create_task(bench.sh(line))
        await appears(bench.folder / "lock")
        call.cancel()
        await asyncio.wait([call], timeout=20)
        assert call.cancelled() and os.listdir(bench.folder) == ["deploy"], line


async def test_a_timeout_is_gentle_too_and_shows_in_the_result(contained):
    bench = contained(timeout="1s")
    bench.put("deploy", DEPLOY)
    result = await bench.sh("sh deploy; touch next")
    assert (result.timed_out, result.changed) == (True, ())
    assert result.text == "cancelled\n[timed out after 1 s]"


async def test_only_a_second_cancellation_cuts_the_grace_short(contained):
    bench = contained(stop_grace="5m")
    bench.put("stubborn", "trap 'touch asked' TERM; touch up; while :; do sleep 0.05; done")
    call = asyncio.create_task(bench.sh("sh stubborn"))
    await appears(bench.folder / "up")
    call.cancel()
    await appears(bench.folder / "asked")
    assert not (await asyncio.wait([call], timeout=0.2))[0]
    call.cancel()
    await asyncio.wait([call], timeout=20)
    assert call.cancelled()
