"""Faults that a test plants in a forked bot before it starts, or between the bot and its database."""

import asyncio
import os
import re
import signal

from sqlalchemy import Engine, event
from sqlalchemy.orm import Session

from runtime.store import postgres


def freeze_once_a_call_is_started():
    """The worst moment: `started` has committed, and the tool has not been launched."""
    postgres.SILENCE_SECONDS, starting = 3, False

    @event.listens_for(Engine, "before_cursor_execute")
    def note(connection, cursor, statement, parameters, *rest):
        nonlocal starting
        starting = starting or "call.started" in str(parameters)

    @event.listens_for(Session, "after_commit")
    def freeze(session):
        nonlocal starting
        if starting:
            starting = False
            os.kill(os.getpid(), signal.SIGSTOP)


def die_after_a_change_to_a_call_or_job(commits):
    """Count only the commits that move a call or change a job, and die just after that many."""
    changed = False

    @event.listens_for(Engine, "before_cursor_execute")
    def note(connection, cursor, statement, *rest):
        nonlocal changed
        changed = changed or bool(
            re.match(r'(INSERT INTO|UPDATE) "?(call"? SET state|background_job)', statement)
        )

    @event.listens_for(Session, "after_commit")
    def count(session):
        nonlocal changed, commits
        commits, changed = commits - changed, False
        if not commits:
            os.kill(os.getpid(), signal.SIGKILL)


class CommitCutter:
    """A relay to PostgreSQL that drops the connection at the commit of each write.

    With `lands`, the server gets that commit and its answer is lost. Without, the commit itself is, and
    only the second try gets through.
    """

    def __init__(self, port, lands):
        self._port, self._lands, self._due = port, lands, True
        self.armed, self.cuts = False, 0

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *error):
        self._server.close()

    async def _relay(self, from_bot, to_bot):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
        wrote = cut = False

        async def back():
            nonlocal wrote
            while (data := await from_server.read(65536)) and not cut:
                wrote = wrote or b"UPDATE 1\0" in data  # every write ends with one, to the lease
                to_bot.write(data)

        answers = asyncio.create_task(back())
        while data := await from_bot.read(65536):
            if data.endswith(b"COMMIT\0"):
                if wrote and self.armed:
                    cut, self._due = self._due, self._lands or not self._due
                wrote = False
            if not cut or self._lands:
                to_server.write(data)
            if cut:
                self.cuts += 1
                if self._lands:
                    await answers
                break
        answers.cancel()
        to_bot.close()
        to_server.close()
