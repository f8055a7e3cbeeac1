import asyncio

import pytest

from tests.fakes.mcp_bench import SECRET, Person, until

TEXT, NUMBER = {"type": "string"}, {"type": "integer", "minimum": 1}
MANY = {"type": "string", "enum": [f"r{n}" for n in range(12)]}


def form(*required, **fields):
    schema = {"type": "object", "properties": fields, "required": required}
    return {"message": f"Details for {SECRET}?", "requestedSchema": schema}


async def test_answers_are_checked_and_typed(mcp):
    await mcp.start(s=mcp.fake())
    cases = [
        (form("n", n=NUMBER), ["many", "0", " 3 "], {"n": 3}),
        (form("n", n=NUMBER), ["skip", "nan", "1.5"], "cancel"),
        (form(a=TEXT, b={"type": "boolean"}), ["SKIP", "No"], {"b": False}),
        (form(a=TEXT, b=TEXT), ["007", "decline"], "decline"),
        (form(a=TEXT, b=TEXT), ["x", None], "cancel"),
        (form(a=TEXT), ["007"], {"a": "007"}),
        (form(a=MANY), ["r12", "R11"], {"a": "r11"}),
        (form(a={"type": "string", "enum": ["ok", "decline"]}), ["decline (choice 2)"], {"a": "decline"}),
        (form(), ["Accept"], {}),
        (form(), ["Decline"], "decline"),
    ]
    for params, answers, outcome in cases:
        person = Person(*answers)
        expected = (
            {"action": outcome} if isinstance(outcome, str) else {"action": "accept", "content": outcome}
        )
        assert await mcp.value("s__ask", person, params=params) == expected
        assert person.answers == []
        assert all(q.startswith("The MCP server s asks: Details for [secret]?") for q, _ in person.asked)


async def test_the_deadline_waits_for_people_and_then_goes_on(mcp):
    async def slowly():
        await asyncio.sleep(0.6)
        return "late"

    await mcp.start(s=mcp.fake(timeout="0.5s"))
    assert (await mcp.value("s__ask", Person(slowly), params=form(a=TEXT)))["content"] == {"a": "late"}
    assert (await mcp.run("s__ask", Person("x"), params=form(a=TEXT), hang=True)).unknown


async def test_links_and_sampling_are_refused(mcp):
    await mcp.start(s=mcp.fake())
    person = Person()
    url = {"mode": "url", "message": "Sign in", "url": "https://example.com", "elicitationId": "1"}
    sampling = {"method": "sampling/createMessage", "params": {"messages": [], "maxTokens": 1}}
    for args in ({"params": url}, sampling):
        assert "not supported" in (await mcp.value("s__ask", person, **args))["error"]["message"]
    assert person.asked == []


async def test_a_question_never_reaches_another_call(mcp, transport):
    await mcp.start(s=mcp.fake(transport))
    ana, ben = Person("ana's"), Person()
    other = asyncio.create_task(mcp.run("s__hang", ben))
    await until(mcp.calls)
    result = await mcp.run("s__ask", ana, params=form(a=TEXT))
    other.cancel()
    await asyncio.wait([other])
    assert ben.asked == []
    if transport == "http":
        assert "ana's" in result.text
    else:
        assert ana.asked == [] and "declined unseen" in result.text and '"decline"' in result.text


async def test_a_stopped_calls_late_question_is_not_put_to_the_next(mcp, transport):
    await mcp.start(s=mcp.fake(transport))
    ana, ben, go = Person(), Person(), mcp.home / "go"
    stopped = asyncio.create_task(mcp.run("s__ask", ana, params=form(a=TEXT), after=str(go)))
    await until(mcp.calls)
    stopped.cancel()
    await asyncio.wait([stopped])
    later = asyncio.create_task(mcp.run("s__hang", ben))
    await until(lambda: "hang" in mcp.calls())
    go.touch()
    await until(lambda: mcp.received(None))
    later.cancel()
    await asyncio.wait([later])
    assert mcp.received(None)[0]["result"] == {"action": "decline"}
    assert ana.asked == ben.asked == []


async def test_stopping_closes_the_open_question_and_the_next_call_can_ask(mcp, transport):
    closed = []

    async def never():
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.01)
            closed.append(True)

    await mcp.start(s=mcp.fake(transport))
    person = Person(never)
    call = asyncio.create_task(mcp.run("s__ask", person, params=form(a=TEXT)))
    await until(lambda: person.asked)
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert closed
    assert (await mcp.value("s__ask", Person("x"), params=form(a=TEXT)))["content"] == {"a": "x"}
    assert mcp.received("notifications/cancelled")
