"""The contenders, each as a real process between its own two fakes."""

import asyncio
import json
import os
import signal
import sys
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import tomli_w

from benchmarks.speed.edges import PEOPLE, LenientTelegram, Model, Telegram
from tests.fakes.chat import until

# `sayso run`, which also says how many tasks it has when it gets SIGUSR1.
_SAYSO = """
import asyncio, signal, sys
from bot.cli import main
signal.signal(signal.SIGUSR1, lambda *_: print("tasks:", len(asyncio.all_tasks()), file=sys.stderr))
sys.exit(main())
"""
# It has no setting for Telegram's address.
_NANOBOT = """
import sys
from telegram.ext import Application
url, builder = sys.argv.pop(1), Application.builder
Application.builder = staticmethod(lambda: builder().base_url(url + "/bot"))
from nanobot.cli.commands import app
app()
"""


class Bot:
    name, telegram = "", Telegram

    def __init__(self, folder, chat, model):
        self.folder, self.chat, self.model, self.process = folder, chat, model, None

    async def start(self):
        env = {name: os.environ[name] for name in ("PATH", "LD_LIBRARY_PATH") if name in os.environ}
        with (self.folder / "log").open("ab") as log:
            self.process = await asyncio.create_subprocess_exec(
                *map(str, self.command()), env=env | {"HOME": str(self.folder)}, stdout=log, stderr=log
            )

    async def stop(self):
        if self.process:
            with suppress(ProcessLookupError):
                self.process.kill()
            await self.process.wait()
            await until(lambda: not self.chat.polling)

    @property
    def log(self):
        return (self.folder / "log").read_text()

    @property
    def cpu(self):
        """Seconds so far, of all its threads."""
        return time.clock_gettime(time.CLOCK_PROCESS_CPUTIME_ID | ~self.process.pid << 3)

    @property
    def megabytes(self):
        pages = int(Path(f"/proc/{self.process.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


class Floor(Bot):
    name, telegram = "floor", LenientTelegram

    def command(self):
        program = Path(__file__).with_name("floor.py")
        return [
            sys.executable,
            "-P",
            program,
            self.chat.url,
            self.chat.token,
            self.model.url,
            self.model.api_key,
        ]


class Sayso(Bot):
    name = "sayso"

    def __init__(self, *edges):
        super().__init__(*edges)
        self.config = {
            "telegram": self.chat.config(),
            "model": self.model.config(),
            "access": {"admins": [f"telegram:{person}" for person in PEOPLE]},
            "workspace": {"sandbox": "required"},
            "policy": {"timeout": "1d"},
        }

    def command(self):
        (self.folder / "config.toml").write_text(tomli_w.dumps(self.config))
        return [sys.executable, "-c", _SAYSO, "run", "--config", self.folder / "config.toml"]

    async def tasks(self):
        said = self.log.count("tasks:")
        self.process.send_signal(signal.SIGUSR1)
        await until(lambda: self.log.count("tasks:") > said)
        return int(self.log.rpartition("tasks:")[2].split()[0])


class Nanobot(Bot):
    name, telegram, python = "nanobot", LenientTelegram, ""

    def command(self):
        defaults = {"model": "fake-model", "provider": "custom", "workspace": str(self.folder / "workspace")}
        config = {
            "agents": {"defaults": defaults},
            "providers": {"custom": {"apiKey": self.model.api_key, "apiBase": self.model.url}},
            "channels": {"telegram": {"enabled": True, "token": self.chat.token, "allowFrom": ["*"]}},
        }
        (self.folder / "config.json").write_text(json.dumps(config))
        return [
            self.python,
            "-c",
            _NANOBOT,
            self.chat.url,
            "gateway",
            "--config",
            self.folder / "config.json",
        ]


@asynccontextmanager
async def staged(kind):
    """Not started yet. Only sayso is held to the platform's rate limits."""
    with TemporaryDirectory() as folder:
        async with kind.telegram() as chat, Model(chat) as model:
            bot, chat.enforce_rates = kind(Path(folder), chat, model), issubclass(kind, Sayso)
            try:
                yield bot
            except Exception as error:
                error.add_note(f"{kind.name}'s log ends:\n{bot.log[-3000:]}")
                raise
            finally:
                await bot.stop()
            assert not issubclass(kind, Sayso) or not (chat.violations or model.violations), chat.violations[
                :5
            ]
