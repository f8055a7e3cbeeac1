"""Writes the files in `0004/`. It runs only in a checkout of the released commit: see README.md."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import pytest

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.postgres import programs
from tests.stage import shell
from tests.web import served

LONG_ANSWER = "\n\n".join(["The first half. " + "alpha " * 600, "The second half. " + "omega " * 600])


@pytest.fixture
def wire():
    return "anthropic"


@pytest.fixture
def tmp_path():
    """A call's fingerprint hashes the workspace's path, so the tests must know what that was."""
    (folder := Path("/tmp/sayso-released")).mkdir()
    yield folder
    shutil.rmtree(folder)


def dump(s):
    if not s.url:
        with closing(sqlite3.connect(s.folder / "sayso.db")) as db:
            return "\n".join(db.iterdump()) + "\n"
    command = [programs() / "pg_dump", "--column-inserts", "--no-owner", "--no-privileges", s.url]
    lines = subprocess.check_output(command, text=True).splitlines(keepends=True)
    # These two are commands of psql, and the tests load the dump through the driver.
    return "".join(line for line in lines if not line.startswith(("\\restrict", "\\unrestrict")))


async def test_record(telegram, store):
    s, other = telegram, telegram.chat.thread()
    out = Path(os.environ["RECORD_TO"], store)
    out.mkdir(parents=True, exist_ok=True)
    note = [("remember", {"text": "The database is db-2 \U0001f418"})]
    s.model.on("note", Reply("I will save that.", note, thinking="This is worth a note."), Reply("Noted."))
    count = shell("sh count.sh", "I will count.")
    count.thinking = "The script does the counting."
    s.model.on("count once", count)
    s.model.on("at length", Reply(LONG_ANSWER, chunk=10_000))
    (s.work / "count.sh").write_text("echo x >> count\n")

    async with served(s) as api:
        await s.start()
        document = (await api("dee", "GET", "/openapi.json")).json
    await s.ask("note where the database is")
    await s.answer(await s.prompt(), 1)
    await s.sees("Noted.")
    await s.say('!policy allow shell "touch *" for 8h', "dee")
    await s.say('!schedule add "0 9 * * fri-sun Europe/Berlin" water the plants')
    await s.ask("count once")
    await s.prompt(count=2)
    await s.idle()

    s.chat.fail("429", seconds=600, when=lambda post: "The second half." in post.text)
    await s.ask("answer at length", place=other)
    await until(lambda: not s.chat.faults[0].times and not s.app.runtime.runner.busy)
    await s.stop()
    assert s.count("The first half.", other) == 1 and not s.count("The second half.", other)

    code, export, _ = await s.cli("audit", "export")
    assert code == 0
    chat = {
        "messages": list(s.chat._chat(s.place).messages.values()),
        "posts": [{"id": p.id, "place": asdict(p.place), "text": p.text, "raw": p.raw} for p in s.chat.posts],
    }
    (out / "dump.sql").write_text(dump(s))
    (out / "audit.jsonl").write_text(export)
    (out / "chat.json").write_text(json.dumps(chat) + "\n")
    (out.parent / "openapi.json").write_text(json.dumps(document, indent=1) + "\n")
