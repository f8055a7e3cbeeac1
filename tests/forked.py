"""`sayso` as a real process, forked from one that has already done the imports and a rehearsal."""

import gc
import multiprocessing
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from sqlalchemy import Engine, event
from sqlalchemy.orm import Session

from bot.cli import main
from runtime.util import large_work
from tests.fakes.chat import until

_FORKS = multiprocessing.get_context("forkserver")
_COMMANDS = ("bot.cli.serve", "bot.cli.worker", "bot.cli.acp", "runtime.workers.worker")
_POSTGRES = ("runtime.store.lease", "runtime.workers.job_queue", "sqlalchemy.dialects.postgresql")
_FORKS.set_forkserver_preload(["pytest", *_COMMANDS, *_POSTGRES, "tests.rehearsal"])


class Forked:
    """As much of `asyncio.subprocess.Process` as the tests use."""

    def __init__(self, args, files, cwd=None, env=None, die_after_commit=0, before=None):
        """`files` are the paths of its standard input, output and error. It calls `before` first."""
        before = partial(_die_after, die_after_commit) if die_after_commit else before
        given = (list(map(str, args)), files, cwd or os.getcwd(), os.environ | (env or {}), before)
        self._process = _FORKS.Process(target=_run, args=given)
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def send_signal(self, number):
        with suppress(ProcessLookupError):
            os.kill(self.pid, number)

    async def wait(self):
        await until(lambda: self.returncode is not None, 40)
        return self.returncode


def _run(args, files, cwd, env, before):
    gc.freeze()  # or the collector would copy every page that we share
    # The rehearsal's threads are not forked, and their pool would go on handing work to them.
    large_work._THREADS = ThreadPoolExecutor(large_work._THREADS._max_workers)
    for number, path in enumerate(files):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT if number else os.O_RDONLY), number)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    if before:
        before()
    sys.argv = ["sayso", *args]
    sys.exit(main())


def _die_after(commits):
    """Only commits that wrote count: dying after any other is the same as dying before it."""
    wrote = False

    @event.listens_for(Engine, "before_cursor_execute")
    def note(connection, cursor, statement, *rest):
        nonlocal wrote
        wrote = wrote or statement.startswith(("INSERT", "UPDATE"))

    @event.listens_for(Session, "after_commit")
    def count(session):
        nonlocal wrote, commits
        commits, wrote = commits - wrote, False
        if not commits:
            os.kill(os.getpid(), signal.SIGKILL)
