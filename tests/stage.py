"""A whole bot in a scratch folder, between a fake platform or two and a fake model."""

import asyncio
import json
import os
import re
import signal
import sqlite3
import sys
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import psycopg
import tomli_w

from bot import wiring
from bot.app import App
from bot.config import load_config
from bot.config.policy_only import load_policy
from runtime.audit import chain
from runtime.records.replay import replay
from runtime.store.reading import as_it_is
from tests.fakes.chat import USERS, until
from tests.fakes.model import Reply
from tests.forked import Forked
from tests.postgres import free_port as free_port
from tests.shortcuts import migrated_sqlite

ASKS = "Approval needed ("
SAYSO = [sys.executable, "-m", "bot"]


def shell(command, text=""):
    return Reply(text, calls=[("shell", {"command": command})])


def rule(effect, match=None, tool="shell", **keys):
    return {"effect": effect, "tool": tool, **({"match": match} if match else {}), **keys}


def code_of(prompt):
    """Of an open prompt or a closed one."""
    found = re.match(r"(?:Approval needed|Question) \((\w+)\)", prompt.text)
    return (found or re.search(r"(?m)^(\w+)(?: on \S+)?, (?:asked by|from) ", prompt.text))[1]


def unpaced(host):
    """Most tests are not about rate limits, and would spend their time waiting for them."""
    traits = host.traits

    def without_limits(place):
        usual = traits(place)
        streams = usual.streams and replace(usual.streams, open_limits=(), append_limits=())
        return replace(usual, send_limits=(), edit_limits=(), edit_interval=0.05, streams=streams)

    host.traits = without_limits
    return host


class Stage:
    """Ana and Ben are members, Dee is the admin and Eve an outsider. Change `config` before `start`."""

    def __init__(self, folder, chats, model, url=None):
        """`url` is of a PostgreSQL database, in place of SQLite."""
        self.folder, self.chats, self.model, self.url = folder, chats, model, url
        self.chat = chats[0]
        self.work = folder / "work"
        self.work.mkdir()
        self.config = {chat.name: chat.config() for chat in chats} | {
            "model": model.config(),
            "people": {user: {"ids": [chat.account(user) for chat in chats]} for user in USERS},
            "access": {"admins": ["dee"], "members": ["ana", "ben"]},
            "workspace": {"sandbox": "off"},
            "policy": {},
            "limits": {},
            "channels": {
                place.channel: {"workspace": {"path": "work"}}
                for chat in chats
                for place in (chat.group(1), chat.direct("ana"))
            },
        }
        if url:
            self.config["storage"] = {"url": url}
        self.place = self.chat.thread()
        self.channel = self.config["channels"][self.place.channel]
        self.app = self.process = self._serving = self._link = None
        self.expects_bug = False

    def write_config(self):
        path = self.folder / "config.toml"
        # In one step, since a process that is starting may be reading it.
        path.with_suffix(".new").write_text(tomli_w.dumps(self.config))
        path.with_suffix(".new").replace(path)
        return path

    def _make_tables(self):
        if "storage" not in self.config and not (path := self.folder / "sayso.db").exists():
            path.touch(mode=0o600)
            path.write_bytes(migrated_sqlite())

    # In this process, which is quicker

    async def start(self, *, paced=False, grace=0, without=()):
        """The hosts named in `without` are not expected to connect."""
        self._make_tables()
        config = load_config(self.write_config(), os.environ)
        hosts = wiring.platform_hosts(config.settings)
        for chat in self.chats:
            chat.enforce_rates = paced
        self.app, self._stop = (
            App(config, hosts if paced else list(map(unpaced, hosts)), "run"),
            asyncio.Event(),
        )
        self._serving = asyncio.create_task(self.app.serve(self._stop, grace))
        await until(
            lambda: (
                self._serving.done()
                or all(self.app.delivery.listening_since(h.name) for h in hosts if h.name not in without)
            )
        )
        if self._serving.done():
            serving, self._serving = self._serving, None
            serving.result()

    async def stop(self):
        if self._serving:
            self._stop.set()
            await self._serving
            self._serving = None
        if self.process:
            await self.kill()
        if self._link:
            self._link.close()
            self._link = None

    async def restart(self):
        await self.stop()
        await self.start()

    async def idle(self):
        """Until all that was said is acknowledged, and the bot has nothing more to do or show."""
        await until(lambda: not any(chat.unacked for chat in self.chats))
        await until(
            lambda: (
                not (self.app.runtime.runner.busy or self.app.runtime.backlog.busy or self.app.delivery.busy)
            )
        )

    async def time_passes(self, **span):
        """Move the runtime's clock on, and let it act on what has come due."""
        store = self.app.runtime.store
        clock = store._clock
        store._clock = lambda: clock() + timedelta(**span)
        await self.app.runtime.housekeeper.sweep()
        await self.idle()

    def move_deadlines(self, seconds):
        """To that many seconds from now. A short timeout would also bound the prompt's delivery."""
        then = self.moment(seconds=seconds)
        self.query(f"update approval set deadline = {then}, due_at = {then} where due_at is not null")

    def moment(self, **span):
        """That long from now, in SQL."""
        return f"'{datetime.now(UTC) + timedelta(**span):%Y-%m-%d %H:%M:%S.%f}{'+00' if self.url else ''}'"

    # As the real `sayso run` process

    async def spawn(self):
        with (self.folder / "log").open("ab") as log:
            command = (*SAYSO, "run", "--config", self.write_config())
            self.process = await asyncio.create_subprocess_exec(*command, stdout=log, stderr=log)

    def fork(self, *flags, **how):
        """The same process as `spawn` gives, without the seconds that its imports take."""
        log = self.folder / "log"
        log.touch()
        self._make_tables()
        self.process = Forked(["run", "--config", self.write_config(), *flags], [os.devnull, log, log], **how)

    async def kill(self, how=signal.SIGKILL):
        process, self.process = self.process, None
        if process.returncode is None:
            process.send_signal(how)
        return await process.wait()

    @property
    def log(self):
        return (self.folder / "log").read_text()

    async def cli(self, *args, **how):
        return await run_sayso(*args, "--config", self.write_config(), **how)

    # What people do and see

    def chat_of(self, place):
        return next(chat for chat in self.chats if chat.name == place.host)

    async def ask(self, text, user="ana", place=None, **how):
        place = place or self.place
        return await self.chat_of(place).say(place, user, text, mention=True, **how)

    async def say(self, text, user="ana", place=None, **how):
        place = place or self.place
        return await self.chat_of(place).say(place, user, text, **how)

    async def sees(self, text, place=None, **how):
        place = place or self.place
        return await self.chat_of(place).wait(place, text, **how)

    async def prompt(self, place=None, count=1):
        return await self.sees(ASKS, place, count=count)

    async def answer(self, prompt, number, user="ana"):
        """By code, which needs no pause for reading."""
        return await self.say(f"{number} {code_of(prompt)}", user, prompt.place)

    def texts(self, place=None):
        place = place or self.place
        return self.chat_of(place).texts(place)

    def count(self, text, place=None):
        place = place or self.place
        return sum(post.has(text) for post in self.chat_of(place).seen(place))

    # What is left behind

    def lines(self, name="count"):
        path = self.work / name
        return path.read_text().split() if path.exists() else []

    def query(self, sql):
        if self.url:
            # Kept open, since tests ask a hundred times a second and the server forks for each connection.
            self._link = self._link or psycopg.connect(self.url, autocommit=True)
            try:
                cursor = self._link.execute(sql)
            except psycopg.OperationalError:  # the server was restarted
                self._link = psycopg.connect(self.url, autocommit=True)
                cursor = self._link.execute(sql)
            return cursor.fetchall() if cursor.description else []
        with closing(sqlite3.connect(self.folder / "sayso.db", timeout=10)) as db, db:
            return db.execute(sql).fetchall()

    def stored(self):
        """All that the database holds, as text."""
        if self.url:
            tables = self.query("select tablename from pg_tables where schemaname = 'public'")
            return str([self.query(f'select * from "{table}"') for (table,) in tables])
        return b"".join(path.read_bytes() for path in self.folder.glob("sayso.db*")).decode("latin-1")

    def replayed(self, **tables):
        """Each past call whose verdict would change, or is unknown, if the config had these tables."""
        config, found = load_config(self.folder / "config.toml", os.environ), []
        (file := self.folder / "replayed.toml").write_text(tomli_w.dumps(self.config | tables))
        with as_it_is(config.database) as engine:
            assert replay(engine, load_policy(file, config), each=found.append).judged
        return [(call.tool, call.was, call.now) for call in found]

    def audit(self, event=""):
        lines = [line for (line,) in self.query("select line from auditentry order by seq")]
        chain.verify(lines)
        return [entry for entry in map(json.loads, lines) if entry["event"].startswith(event)]


class Logged(Forked):
    """One of several processes on a stage, with a log of its own."""

    def __init__(self, s, name, *args, **how):
        self._log = s.folder / f"{name}.log"
        self._log.touch()
        super().__init__([*args, "--config", s.write_config()], [os.devnull, self._log, self._log], **how)

    @property
    def log(self):
        return self._log.read_text()

    async def says(self, text):
        await until(lambda: text in self.log, why=lambda: self.log)
        return self


async def run_sayso(*args, stdin="", cwd=None):
    """The exit code, standard output and standard error."""
    with TemporaryDirectory() as folder:
        typed, out, err = files = [Path(folder, name) for name in ("in", "out", "err")]
        typed.write_text(stdin)
        return await Forked(args, files, cwd).wait(), out.read_bytes().decode(), err.read_text()
