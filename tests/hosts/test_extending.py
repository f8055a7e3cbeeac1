"""docs/extending.md, followed to the letter in a copy of the code."""

import asyncio
import os
import re
import shutil
import sys
from datetime import UTC, datetime
from pathlib import Path

import tomli_w
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from tests.fakes.chat import until
from tests.fakes.model import FakeModel, Reply

ROOT = Path(__file__).parents[2]
TOKEN = "acme-marker-5d1c7e90b3a2"


def follow_the_page(copy):
    for package in ("bot", "hosts", "runtime"):
        shutil.copytree(ROOT / package, copy / package)
    page = (ROOT / "docs/extending.md").read_text()
    blocks = re.findall(r"^`(\S+)`[^\n]*:\n\n```(\w+)\n(.*?)^```", page, re.M | re.S)
    assert 2 * len(blocks) == page.count("```")
    for name, kind, text in blocks:
        file = copy / name
        if kind == "python":
            file.parent.mkdir(exist_ok=True)
            file.with_name("__init__.py").touch()
            file.write_text(text)
            continue
        for hunk in text.split("@@\n"):
            lines = hunk.splitlines(keepends=True)
            old, new = ("".join(line[1:] for line in lines if line[0] != sign) for sign in "+-")
            assert file.read_text().count(old) == 1, f"{name} no longer has {old!r}"
            file.write_text(file.read_text().replace(old, new))


class Acme:
    def __init__(self):
        self.messages = []
        self.app = web.Application()
        self.app.router.add_route("*", "/messages", self._handle)

    def add(self, fields):
        self.messages.append({"id": len(self.messages) + 1, "at": datetime.now(UTC).isoformat(), **fields})
        return self.messages[-1]

    def shown(self):
        return "\n".join(message["text"] for message in self.messages if message.get("to") == "ana")

    async def _handle(self, request):
        assert request.headers["Authorization"] == TOKEN
        if request.method == "POST":
            return web.json_response(self.add(await request.json()))
        await asyncio.sleep(0.05)
        return web.json_response([m for m in self.messages[int(request.query["after"]) :] if "from" in m])


async def test_the_example_host_carries_an_approval_of_the_example_tool(tmp_path):
    follow_the_page(copy := tmp_path / "copy")
    acme, file, log = Acme(), tmp_path / "config.toml", tmp_path / "log"

    async def sees(pattern):
        return await until(
            lambda: re.search(pattern, acme.shown()), 60, lambda: acme.shown() + log.read_text()
        )

    async with Server(acme.app) as server, FakeModel() as model:
        model.on("tidy", Reply(calls=[("make_folder", {"path": "reports"})]), Reply(f"Made, with {TOKEN}."))
        config = {
            "acme": {"api_url": str(server.make_url("/"))},
            "model": model.config(),
            "access": {"admins": ["acme:ana"]},
            "workspace": {"sandbox": "off"},
            "channels": {"acme:ana": {"workspace": {"path": "work"}}},
        }
        file.write_text(tomli_w.dumps(config))
        command, env = (
            (sys.executable, "-m", "bot", "run", "--config", file),
            os.environ | {"ACME_TOKEN": TOKEN},
        )
        with log.open("wb") as out:
            bot = await asyncio.create_subprocess_exec(*command, cwd=copy, env=env, stdout=out, stderr=out)
        try:
            acme.add({"from": "ana", "text": "tidy up"})
            prompt = await sees(r"(?s)Approval needed \((\w+)\).*Make the folder reports")
            assert not (tmp_path / "work/reports").exists()
            acme.add({"from": "ana", "text": f"1 {prompt[1]}"})
            await sees("Made, with")
        finally:
            if bot.returncode is None:
                bot.kill()
            await bot.wait()
    assert (tmp_path / "work/reports").is_dir()
    assert TOKEN not in acme.shown() + log.read_text() and not model.violations
