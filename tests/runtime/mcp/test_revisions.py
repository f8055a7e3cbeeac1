"""Revision 2026-07-28 and the older handshake, against a server built with the official SDK."""

import asyncio
import sys

import pytest

from runtime.mcp import session
from tests.fakes import mcp_sdk_server
from tests.fakes.mcp_bench import Person, until
from tests.fakes.mcp_sdk_server import SdkServer

NEW, OLD = "2026-07-28", "2025-11-25"


@pytest.fixture
async def sdk(mcp):
    async with SdkServer() as server:
        yield server
        await mcp.close()


@pytest.mark.parametrize(
    ("only", "prefer_handshake", "revision"),
    [(None, False, NEW), (None, True, OLD), ("modern", True, NEW), ("handshake", False, OLD)],
)
async def test_a_revision_is_agreed_and_a_question_is_answered(mcp, sdk, only, prefer_handshake, revision):
    sdk.only = only
    await mcp.start(s={"url": sdk.url, "prefer_handshake": prefer_handshake})
    assert (await mcp.run("s__revision")).text == revision
    assert (await mcp.run("s__route", region="eu west")).text == "eu west"
    assert not (await mcp.run("s__close", Person("decline"), ticket=7)).ok
    person = Person("a duplicate")
    assert (await mcp.run("s__close", person, ticket=7)).text == "closed 7: a duplicate"
    assert person.asked[0][0].startswith("The MCP server s asks: Why close it?")
    assert sdk.ran == ["close"]


async def test_a_slow_starting_stdio_server_asks_each_call_its_own_question(mcp, monkeypatch):
    monkeypatch.setattr(session, "PROBE_TIME", 0.3)
    command = ["sh", "-c", 'sleep 0.4; exec "$@"', "sh", sys.executable, "-I", mcp_sdk_server.__file__]
    all_ = await mcp.start(s={"command": command})
    await until(all_.tools)
    assert (await mcp.run("s__revision")).text == NEW
    results = await asyncio.gather(*(mcp.run("s__close", Person(f"r{n}"), ticket=n) for n in range(3)))
    assert [result.text for result in results] == [f"closed {n}: r{n}" for n in range(3)]


@pytest.mark.parametrize("then", ["exit 1", 'exec "$@"'], ids=["exits", "ignores it"])
async def test_an_old_server_that_cannot_bear_the_probe_still_connects(mcp, monkeypatch, then):
    monkeypatch.setattr(session, "PROBE_TIME", 0.5)
    script = f'read -r line; case "$line" in *server/discover*) {then};; esac; (echo "$line"; cat) | "$@"'
    all_ = await mcp.start(s={"command": ["sh", "-c", script, "sh", *mcp.fake()["command"]]})
    assert all_.health() == {"s": "ok"} and (await mcp.run("s__echo")).ok


@pytest.mark.parametrize("only", ["modern", "handshake"])
async def test_a_write_is_not_sent_again_after_a_broken_stream(mcp, sdk, only):
    sdk.only = only
    await mcp.start(s={"url": sdk.url})
    person = Person()
    call = asyncio.create_task(mcp.run("s__slow", person))
    await until(lambda: person.seen == ["1/2 halfway\n"])
    sdk.break_streams()
    assert (await call).unknown
    assert (await mcp.run("s__revision")).ok
    assert sdk.ran.count("slow") == 1


async def test_a_stopped_call_ends_on_the_server_and_new_tools_appear(mcp, sdk):
    all_ = await mcp.start(s={"url": sdk.url})
    call = asyncio.create_task(mcp.run("s__slow"))
    await until(lambda: sdk.ran)
    call.cancel()
    await until(lambda: "slow ended" in sdk.ran)
    assert (await mcp.run("s__grow")).ok
    await until(lambda: "s__grown" in all_.tools())


async def test_a_failed_listing_does_not_cut_off_a_call_in_flight(mcp, sdk):
    async def answer_after_the_failure():
        sdk.can_list = False
        growing = asyncio.create_task(mcp.run("s__grow"))
        await until(lambda: sdk.refused_lists)
        await asyncio.sleep(0.2)
        sdk.can_list = True
        growing.cancel()
        return "a duplicate"

    await mcp.start(s={"url": sdk.url})
    result = await mcp.run("s__close", Person(answer_after_the_failure), ticket=7)
    assert result.text == "closed 7: a duplicate"
    assert (await mcp.run("s__revision")).ok


async def test_a_server_that_goes_back_to_the_handshake_is_followed(mcp, sdk):
    await mcp.start(s={"url": sdk.url})
    sdk.only = "handshake"
    async with asyncio.timeout(20):
        while not (result := await mcp.run("s__revision")).ok:
            await asyncio.sleep(0.05)
    assert result.text == OLD
