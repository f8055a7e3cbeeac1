"""Files and earlier messages: what is particular to Slack."""

import asyncio
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from yarl import URL

from hosts.contract import BadContent, Markdown, NotSent
from hosts.slack import files, history, parse
from runtime.protocol import Attachment, Place, Quote, Unavailable


async def attached(slack, name="app.log", data=b"oops"):
    said = await slack.attach(slack.direct("ana"), "ana", "", name, data)
    return Attachment(said.raw["files"][0]["id"], name)


async def test_a_stub_from_slack_connect_is_resolved(slack, host):
    slack.strangers.add("ana")
    assert await host.download(await attached(slack), 100) == b"oops"


async def test_a_missing_scope_says_which(slack, host):
    slack.scopes = ["chat:write"]
    with pytest.raises(Unavailable, match=r"files:read.*reinstall"):
        await host.download(await attached(slack), 100)
    with pytest.raises(BadContent, match=r"files:write.*reinstall"):
        await host.upload(slack.group(), "a.txt", b"a", "")
    assert slack.calls.count("files.info") == 1


async def test_the_sign_in_page_is_not_the_file_but_an_attached_page_is(slack, host):
    file = await attached(slack, "report.html", b"<html>ours</html>")
    slack.fail("page", op="download")
    with pytest.raises(Unavailable, match=r"sign-in page.*files:read"):
        await host.download(file, 100)
    assert await host.download(file, 100) == b"<html>ours</html>"


@pytest.mark.parametrize(
    ("url", "trusted"),
    [
        ("https://files.slack.com/files-pri/T1-F1/a.log", True),
        ("https://slack.com/a", True),
        ("http://files.slack.com/a", False),
        ("https://files.slack.com:8443/a", False),
        ("https://files.slack.com.example.com/a", False),
        ("https://files.slack.com@example.com/a", False),
        ("", False),
    ],
)
def test_who_may_see_the_token(url, trusted):
    assert files.may_see_token(URL(url), "https://slack.com/api/") is trusted


async def test_the_token_does_not_follow_a_link_or_a_redirect_elsewhere(slack, host):
    seen, file = [], await attached(slack)

    async def elsewhere(request):
        seen.append(request.headers.get("Authorization"))
        return web.Response(body=b"oops")

    app = web.Application()
    app.router.add_get("/file", elsewhere)
    async with TestServer(app) as server:
        slack.moved[file.id] = url = str(server.make_url("/file"))
        assert await host.download(file, 100) == b"oops"
        slack.moved[file.id] = f"/files/{file.id}"
        with pytest.raises(Unavailable, match="redirects"):
            await host.download(file, 100)
        slack.files[file.id]["url_private_download"] = url
        with pytest.raises(Unavailable, match="not stored in Slack"):
            await host.download(file, 100)
    assert seen == [None]


async def test_a_failure_before_the_file_is_shared_leaves_no_doubt(slack, host):
    slack.errors["files.getUploadURLExternal"] = "internal_error"
    with pytest.raises(NotSent):
        await host.upload(slack.group(), "a.txt", b"a", "")


def test_only_the_top_level_of_a_channel_opens_threads(slack, host):
    places = [slack.group(), slack.thread(), slack.direct("ana")]
    assert [host.traits(place).opens_threads for place in places] == [True, False, False]


async def test_earlier_gives_the_opening_and_the_latest_across_pages(slack, host, monkeypatch):
    slack.page_size, place = 2, slack.thread(text="a < b, see https://example.com/?a&b")
    for text in "123":
        await slack.say(place, "ben", text)
    await slack.bot_says(place, "", wire="", attachments=[{"title": "FIRING", "text": "disk &gt; 90%"}])
    await host.send(place, Markdown("word " * 60 + "end"), "key")
    asked = parse.ref((await slack.say(place, "ana", "why?", mention=True)).id)
    await slack.say(place, "ben", "later")
    *quotes, ours = await host.earlier(place, asked, 4)
    opening = Quote("Dee", "a < b, see https://example.com/?a&b")
    assert quotes == [opening, Quote("Ben", "3"), Quote("Other (bot)", "FIRING\ndisk > 90%")]
    assert ours.author == "sayso (bot)" and ours.text.endswith("word end")
    assert len(await host.earlier(place, asked, 50)) == 6
    assert await host.earlier(place, asked, 1) == [opening]

    monkeypatch.setattr(history, "PAGES", 1)
    *quotes, note = await host.earlier(place, asked, 4)
    assert quotes == [opening, Quote("Ben", "1")] and "left out" in note.text

    slack.errors["conversations.replies"] = "missing_scope"
    with pytest.raises(Unavailable, match="channels:history"):
        await host.earlier(place, asked, 4)


async def test_a_preview_that_comes_late_is_waited_for(slack, host, monkeypatch):
    link = "https://acme.slack.com/archives/C1/p1700000000000100"
    said = await slack.say(Place(slack.thread().channel), "ana", "", wire=f"<{link}>")

    async def add_preview(_seconds):
        preview = {"is_msg_unfurl": True, "ts": "1700000000.000100", "author_name": "Cy", "text": "v41"}
        slack._messages[said.place.channel.removeprefix("slack:"), said.id]["attachments"] = [preview]

    monkeypatch.setattr(history, "asyncio", SimpleNamespace(sleep=add_preview, gather=asyncio.gather))
    assert await host.earlier(Place(said.place.channel), parse.ref(said.id), 9) == [Quote("Cy", "v41")]
