"""Drives `Servers` as the runtime does."""

import asyncio
import json
import os
import sys
from pathlib import Path

from runtime.mcp.servers import Servers
from runtime.secrets import Secrets
from runtime.settings import McpSettings, Settings
from runtime.tools.workspace.workspaces import Workspaces
from tests.fakes.mcp_server import HttpServer

SECRET = "marker-token-0123456789"


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.01)


class Person:
    """A call's chat. An answer may be a coroutine function."""

    def __init__(self, *answers):
        self.answers, self.asked, self.seen = list(answers), [], []

    def progress(self, text):
        self.seen.append(text)

    async def ask(self, question, options=()):
        self.asked.append((question, list(options)))
        answer = self.answers.pop(0)
        answer = await answer() if callable(answer) else answer
        assert len(options) <= 9 and (answer is None or not options or answer in options)
        return answer


class Bench:
    def __init__(self, home):
        self.home, self.journal = home, home / "journal"
        self.http = self.servers = None
        table = {"workspace": {"path": home / "workspace", "sandbox": "off"}}
        self.workspace = Workspaces(Settings.model_validate(table), [], {}).of("slack:C1")

    def fake(self, transport="stdio", **keys):
        if transport == "stdio":
            program = Path(__file__).with_name("mcp_server.py")
            return {"command": [sys.executable, "-I", "-S", str(program), str(self.journal)]} | keys
        self.http = HttpServer(self.journal)
        self.http.start()
        return {"url": self.http.url, "headers": {"Authorization": self.http.token}} | keys

    async def start(self, **tables):
        settings = {name: McpSettings.model_validate(table) for name, table in tables.items()}
        environ = {"PATH": os.environ["PATH"], "SLACK_BOT_TOKEN": SECRET}
        self.servers = Servers(settings, self.home, Secrets({"token": SECRET}), environ)
        self.servers.start()
        await self.servers.settled()
        return self.servers

    async def run(self, name, person=None, /, **args):
        tool = self.servers.tools()[name]
        return await tool.run(tool.parse(json.dumps(args)), self.workspace, "call-1", person or Person())

    async def value(self, name, person=None, /, **args):
        result = await self.run(name, person, **args)
        assert result.ok, result
        return json.loads(result.text.splitlines()[-1])

    def received(self, method):
        messages = map(json.loads, self.journal.read_text().split("\n")[:-1])
        return [message for message in messages if message.get("method") == method]

    def calls(self):
        return [message["params"]["name"] for message in self.received("tools/call")]

    async def close(self):
        if self.servers:
            await self.servers.close()
        if self.http:
            self.http.stop()
