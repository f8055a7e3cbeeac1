import asyncio
import json
from unittest.mock import Mock

import pytest

from runtime.model.client import open_model
from runtime.model.contract import Exchange
from runtime.settings import ModelSettings
from runtime.tools.contract import BadCall
from tests.fakes.mcp_bench import Person
from tests.fakes.model import FakeModel, Reply

# It would listen on every interface, at a fixed port.
ON_LOOPBACK = """
const server = require("net").Server.prototype, listen = server.listen;
server.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => console.error(`port ${this.address().port}`));
};
"""


@pytest.fixture
async def everything(npm_server, transport, tmp_path):
    node, program = npm_server("everything")
    if transport == "stdio":
        yield {"command": [node, program, "stdio"]}
        return
    (tmp_path / "loopback.cjs").write_text(ON_LOOPBACK)
    server = await asyncio.create_subprocess_exec(
        *(node, "--require", tmp_path / "loopback.cjs", program, "streamableHttp"),
        env={},
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        while not (line := await server.stderr.readline()).startswith(b"port "):
            assert line
        yield {"url": f"http://127.0.0.1:{int(line.split()[1])}/mcp"}
    finally:
        server.kill()
        await server.wait()


async def test_server_everything(everything, mcp, caplog):
    servers = await mcp.start(all=everything)
    assert (await mcp.run("all__get-sum", a=2, b=3)).text == "The sum of 2 and 3 is 5."
    with pytest.raises(BadCall, match="not of type 'number'"):
        await mcp.run("all__get-sum", a="2", b=3)
    assert "[image (image/png) left out]" in (await mcp.run("all__get-tiny-image")).text
    assert "temperature" in json.loads(
        (await mcp.run("all__get-structured-content", location="Chicago")).text
    )
    assert "[link to resource demo://" in (await mcp.run("all__get-resource-links", count=2)).text

    person = Person()
    assert (await mcp.run("all__trigger-long-running-operation", person, duration=0.2, steps=2)).ok
    assert person.seen[0] == "1/2\n"

    answers = ["Ana", "Yes", "skip", "ana", "ana@example.com", "skip", "2000-02-30", "2000-02-29", "7", "2.5"]
    person = Person(*answers, "Joey", "piano, Bass", "Wonder Woman", "Trout", "Dogs")
    result = await mcp.run("all__trigger-elicitation-request", person)
    assert json.loads(result.text.partition("Raw result:")[2])["content"] == {
        "name": "Ana",
        "check": True,
        "email": "ana@example.com",
        "birthdate": "2000-02-29",
        "integer": 7,
        "number": 2.5,
        "untitledSingleSelectEnum": "Joey",
        "legacyTitledEnum": "pet-2",
        "untitledMultipleSelectEnum": ["Piano", "Bass"],
        "titledSingleSelectEnum": "hero-3",
        "titledMultipleSelectEnum": ["fish-3"],
    }
    assert person.asked[1][1] == ["Yes", "No", "Skip", "Decline"]

    skipped = [line for line in caplog.messages if "is skipped" in line]
    assert len(skipped) == 1 and "only as an MCP task" in skipped[0]
    specs = [tool.spec for tool in servers.tools().values()]
    for wire in ("openai", "anthropic"):
        async with FakeModel(wire) as fake:
            fake.once(Reply(calls=[("all__echo", {"message": "hi"})]))
            model = open_model(ModelSettings.model_validate(fake.config()), {})
            answer = await model.ask("Be brief.", [Exchange("hello")], specs, Mock())
            await model.close()
        assert fake.violations == [] and fake.requests[0].tools == list(servers.tools())
        (call,) = answer.calls
        assert (await mcp.run(call.tool, **json.loads(call.args))).text == "Echo: hi"


async def test_server_filesystem(mcp, npm_server):
    (mcp.home / "docs").mkdir()
    table = {"command": [*npm_server("filesystem"), "docs"], "trust_hints": True}
    tools = (await mcp.start(files=table)).tools()
    assert (tools["files__read_text_file"].risk, tools["files__write_file"].risk) == ("read", "write")
    path = mcp.home / "docs/note.txt"
    assert (await mcp.run("files__write_file", path=str(path), content="héllo")).ok
    assert (await mcp.run("files__read_text_file", path=str(path))).text == path.read_text() == "héllo"
    missing = await mcp.run("files__read_text_file", path=f"{path}.gone")
    assert (missing.ok, missing.unknown) == (False, False) and "ENOENT" in missing.text
