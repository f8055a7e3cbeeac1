"""Runs a program for a tool, and turns its output and its ending into a result."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from runtime.secrets import Secrets
from runtime.tools.contract import Result, Workspace
from runtime.tools.process.launch import run_process
from runtime.tools.process.output import Output
from runtime.tools.process.reports import Reports
from runtime.tools.supervisor.job import Confinement
from runtime.tools.waiting import in_thread
from runtime.util.durations import format_duration


async def run_command(
    argv: Sequence[str],
    secrets: Secrets,
    workspace: Workspace,
    *,
    name: str,
    cwd: Path,
    env: Mapping[str, str],
    timeout: timedelta,
    grace: timedelta,
    progress: Callable[[str], None] | None = None,
    confinement: Confinement | None = None,
) -> tuple[int | None, Result]:
    """Return the exit code (None on a timeout) and the result. Long output is saved as `name`."""
    output, reports = Output(secrets, workspace), Reports(workspace, secrets)
    loop = asyncio.get_running_loop()

    def feed(data: bytes, *, last: bool = False) -> None:
        if (safe := output.feed(data, last=last)) and progress:
            loop.call_soon_threadsafe(progress, safe)

    try:
        code = await run_process(
            argv,
            cwd=cwd,
            env=env,
            timeout=timeout,
            grace=grace,
            feed=feed,
            feed_may_use_thread=True,
            confinement=confinement,
            reports=reports.feed,
        )
        await in_thread(feed, b"", last=True)
        text = await in_thread(output.finish, name)
    finally:
        await in_thread(output.close)
    return code, reports.add_to(replace(result_of(code, text, timeout, reports.limit), whole=output.saved))


def result_of(code: int | None, text: str, timeout: timedelta, limit: str = "") -> Result:
    note = limit or ending(code, timeout)
    if not text.strip():
        text = "(no output)"
    if note:
        text = text.removesuffix("\n") + f"\n[{note}]"
    lost = code is not None and code < 0 and not limit  # Its supervisor was killed.
    return Result(code == 0 and not limit, text, note, unknown=lost, timed_out=code is None)


def not_started(error: OSError, folder: Path, secrets: Secrets) -> Result:
    text = f"The command could not start in {folder}: {error.strerror}."
    return Result(False, secrets.mask(text), "could not start")


def ending(code: int | None, timeout: timedelta) -> str:
    if code is None:
        return f"timed out after {format_duration(timeout)}"
    if code < 0:
        return "its supervisor was killed, so it may still be running"
    return f"exit {code}" if code else ""
