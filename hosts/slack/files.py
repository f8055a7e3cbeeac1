"""Downloads and uploads files. The bytes travel outside the Web API, so the token is sent only to Slack."""

import asyncio
import io
import json
import re

import aiohttp
from slack_sdk.web.async_client import AsyncWebClient
from yarl import URL

from hosts.contract import BadContent, Doubtful, NotSent, RateLimited
from hosts.slack import errors, render
from runtime.protocol import Unavailable

DEADLINE = 60.0  # These seconds cover a download with its retries, or the bytes of an upload.
RETRY_WAITS = (0.5, 2.0)
REDIRECTS = 5
FILE_HOSTS = ("files.slack.com", "files-origin.slack.com", "files.slack-gov.com")


async def download(client: AsyncWebClient, file: str, most: int) -> bytes:
    waits = iter(RETRY_WAITS)
    try:
        async with asyncio.timeout(DEADLINE):
            while True:
                try:
                    return await _fetch(client, file, most)
                except errors.FAILURES as error:
                    why = errors.delivery_error(error)
                asked = why.retry_after if isinstance(why, RateLimited) else 0
                wait = next(waits, None)
                if wait is None or asked >= DEADLINE or not errors.may_pass(why):
                    raise Unavailable(errors.explain(why, "files:read"))
                await asyncio.sleep(max(wait, asked))
    except TimeoutError:
        raise Unavailable(f"Slack did not deliver it within {DEADLINE:g} s") from None


def may_see_token(url: URL, api_url: str) -> bool:
    api = URL(api_url)
    trusted = [(api.scheme, api.host, api.port), *(("https", host, 443) for host in FILE_HOSTS)]
    return (url.scheme, url.host, url.port) in trusted


async def _fetch(client: AsyncWebClient, file: str, most: int) -> bytes:
    # Always look the file up, because in a Slack Connect channel the event holds only its id.
    info = (await client.files_info(file=file))["file"] or {}
    if info.get("size", 0) > most:
        raise _too_big(most)
    try:
        url = URL(info.get("url_private_download") or info.get("url_private") or "")
        if not may_see_token(url, client.base_url):
            raise Unavailable("it is not stored in Slack, or no longer")
        async with aiohttp.ClientSession(raise_for_status=True) as http:
            for _ in range(REDIRECTS):
                if url.scheme not in ("https", URL(client.base_url).scheme):
                    break
                trusted = may_see_token(url, client.base_url)
                headers = {"Authorization": f"Bearer {client.token}"} if trusted else {}
                async with http.get(url, headers=headers, allow_redirects=False, proxy=client.proxy) as reply:
                    if reply.status < 300:
                        return await _read(reply, info.get("size"), most)
                    url = url.join(URL(reply.headers.get("Location", ""), encoded=True))
    except ValueError:
        raise Unavailable("Slack gave a broken address for it") from None
    raise Unavailable("Slack's redirects did not lead to it")


async def _read(reply: aiohttp.ClientResponse, size: int | None, most: int) -> bytes:
    data = bytearray()
    async for chunk in reply.content.iter_any():
        data += chunk
        if len(data) > most:
            break
    # The sign-in page comes with HTTP 200. A page that someone attached has the size that Slack stated.
    if reply.content_type == "text/html" and len(data) != size:
        raise Unavailable(f"Slack sent its sign-in page instead. {errors.scope_fix('files:read')}")
    if len(data) > most:
        raise _too_big(most)
    return bytes(data)


def _too_big(most: int) -> Unavailable:
    return Unavailable(f"it is over the limit of {most:,} bytes")


async def upload(
    client: AsyncWebClient, channel: str, thread: str, name: str, data: bytes, caption: str
) -> None:
    if not data:
        raise BadContent("Slack takes no empty file")
    name = re.sub(r"[<>\x00-\x1f\ud800-\udfff]", "_", name).strip() or "file"
    try:
        file = await _stage(client, name, data)
        share = {"files": json.dumps([{"id": file, "title": name}]), "channel_id": channel}
        if thread:
            share["thread_ts"] = thread
        if caption.strip():  # Blocks are used because `initial_comment` would be read as markup.
            share["blocks"] = json.dumps(render.caption(caption))
        # The SDK's own method puts all this in the URL, which a caption can overfill.
        await errors.attempt(client.api_call("files.completeUploadExternal", data=share), DEADLINE)
    except errors.MissingScope as error:
        raise BadContent(errors.explain(error, "files:write")) from None


async def _stage(client: AsyncWebClient, name: str, data: bytes) -> str:
    """Upload the bytes without sharing them. Nobody sees the file yet, so a failure is safe to retry."""

    async def stage() -> str:
        slot = await client.files_getUploadURLExternal(filename=name, length=len(data))
        async with aiohttp.ClientSession(raise_for_status=True) as http:
            # The address is signed, and needs no token.
            await http.post(slot["upload_url"], data=io.BytesIO(data), proxy=client.proxy)
        return str(slot["file_id"])

    try:
        return await errors.attempt(stage(), DEADLINE)
    except Doubtful as error:
        raise NotSent(str(error)) from None
