"""The CPU time that tracking a folder of 1,000 files adds to a call which changes none of them."""

import asyncio
import os
import random
import tempfile
import time
from pathlib import Path
from statistics import median

from runtime.policy.contract import Subject
from runtime.secrets import Secrets
from runtime.settings import Settings
from runtime.tools.contract import Result
from runtime.tools.workspace.workspaces import Workspaces
from runtime.undo.snapshot_store import SnapshotStore
from runtime.undo.tracking import ChangeTracker, TrackedCall

FILES, FOLDERS, SAMPLES = 1000, 100, 50


def fill(folder):
    rng = random.Random(0)
    for number in range(FILES):
        path = folder / f"package-{number % 10}" / f"module-{number % FOLDERS}" / f"file-{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(rng.randbytes(5000).hex())


async def nothing():
    return Result(True, "")


async def measure(home):
    settings = Settings.model_validate({"workspace": {"path": home, "sandbox": "off"}})
    workspaces, secrets = Workspaces(settings, [], os.environ), Secrets({})
    workspace, subject = workspaces.of("slack:C1"), Subject("shell", "write", command="true")
    fill(workspace.folder)
    await asyncio.sleep(0.1)  # A file that was written just now is read again at the next call.

    async def one_call(tracker):
        began = time.process_time()
        store = SnapshotStore(workspaces.snapshots, settings.undo)
        result = await TrackedCall(tracker, store, secrets, workspace, subject).run(nothing)
        assert result.changed == ()
        return 1000 * (time.process_time() - began)

    tracker = ChangeTracker()
    print(f"The first call, which copies every file: {await one_call(tracker):.0f} ms")
    print(f"The first call after a restart: {await one_call(ChangeTracker()):.0f} ms")
    later = [await one_call(tracker) for _ in range(SAMPLES)]
    print(
        f"Each later call: median {median(later):.1f} ms, {min(later):.1f} to {max(later):.1f}, of {SAMPLES}"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(Path(folder)))
