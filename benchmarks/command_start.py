"""Times how soon a sandboxed command starts, with default settings. It needs Linux and bubblewrap.

./uvw run python -m benchmarks.command_start [OTHER_CHECKOUT]

The checkouts take turns, so that a busy machine slows each of them alike.
"""

import asyncio
import os
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

SAMPLES = 100


def compare(checkouts):
    times = {checkout: [] for checkout in checkouts}
    with ExitStack() as stack:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, __file__, "--measure"]
        runners = [stack.enter_context(subprocess.Popen(command, cwd=path, **pipes)) for path in checkouts]
        for _ in range(SAMPLES):
            for checkout, runner in zip(checkouts, runners, strict=True):
                print(file=runner.stdin, flush=True)
                times[checkout].append(float(runner.stdout.readline()))
    for checkout, found in times.items():
        print(f"{checkout}: median {statistics.median(found):.1f} ms, fastest {min(found):.1f} ms")
    print(f"Load average: {os.getloadavg()[0]:.1f} on {os.cpu_count()} cores")


def measure():
    """For each line of input, print the milliseconds from calling the tool to bash's first instruction."""
    sys.path[0] = os.getcwd()
    from runtime.secrets import Secrets
    from runtime.settings import Settings

    if Path("runtime/tools/shell.py").exists():  # These modules were here at commit 3b3dff5.
        from runtime.tools.shell import Shell

        from runtime.tools.workspace import Workspaces
    else:
        from runtime.tools.builtin.shell import Shell
        from runtime.tools.workspace.workspaces import Workspaces

    with TemporaryDirectory() as folder:
        settings = Settings(workspace={"path": Path(folder), "sandbox": "required"})
        workspace, shell = Workspaces(settings, [], os.environ).of("chat"), Shell(Secrets({}))
        call = ({"command": "echo $EPOCHREALTIME"}, workspace, "call", SimpleNamespace(progress=len))
        for _ in sys.stdin:
            began = time.time()
            print(1000 * (float(asyncio.run(shell.run(*call)).text) - began), flush=True)


if __name__ == "__main__":
    measure() if sys.argv[1:] == ["--measure"] else compare([Path(__file__).parents[1], *sys.argv[1:]])
