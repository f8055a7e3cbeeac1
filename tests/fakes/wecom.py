"""WeCom's long connection for smart robots, on loopback. What WeCom leaves unsaid is taken the strict way."""

import asyncio
import base64
import hashlib
import json
import os
import re
import time
from collections import defaultdict
from contextlib import suppress
from itertools import count

from aiohttp import web
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from markdown_it import MarkdownIt

from runtime.protocol import Place
from tests.fakes.chat import FakeChat, Post, Said, Upload

FAULTS = {"429": 846607, "500": -1, "gone": 93006, "markup": 40058}
_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


class Refusal(Exception):
    """With an error code, and a violation unless the bot could not have known."""


def show(content):
    """The post that people would see, and what is unsafe in it."""
    post, parts = Post("", None, "", pings=re.findall(r"<@([^>]+)>", content)), []
    problems = [f"pings {name}" for name in post.pings]
    for block in _MARKDOWN.parse(content):
        tokens = block.children or [block]
        problems += [f"live {t.type}" for t in tokens if t.type in ("image", "html_inline", "html_block")]
        post.links += [t.attrs["href"] for t in tokens if t.type == "link_open"]
        if block.type in ("fence", "code_block"):
            post.code.append((block.info, block.content.removesuffix("\n").replace("\u200b", "")))
            parts.append(post.code[-1][1])
        elif block.type == "inline":
            parts.append("".join("\n" if "break" in t.type else t.content for t in tokens))
    post.text = "\n".join(parts).replace("\u200b", "")
    return post, problems


class FakeWeCom(FakeChat):
    name = "wecom"
    acknowledges = names_a_wait = captions_files = describes_files = False
    unacked = ()

    def __init__(self):
        super().__init__()
        self.bot_id, self.secret, self.robot = "aibMarker", "wecom-marker-5d1c8e2b7a4f9036", "Ops Robot"
        self.secrets = [self.secret]
        self.stream_seconds, self.reply_seconds = 360, 86400
        self.answers_pings, self.subscriptions, self.pings = True, 0, 0
        self.socket = None  # the subscribed one
        self.written = set()  # places
        self._ids, self._port, self._transports = count(1), 0, {}
        self._callbacks, self._streams, self._files = {}, {}, {}
        self._uploading, self._media = {}, {}
        self._frames, self._in_flight, self._tasks = defaultdict(list), set(), set()

    async def __aenter__(self):
        await self.come_back()
        return self

    async def __aexit__(self, *error):
        await self.go_down()

    async def come_back(self):
        app = web.Application()
        app.add_routes([web.get("/", self._connected), web.get("/file/{id}", self._download)])
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.05, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()
        self._port = self._runner.addresses[0][1]

    async def go_down(self):
        self.cut()
        for task in self._tasks:
            task.cancel()
        await self._runner.cleanup()
        await asyncio.sleep(0.02)  # for a bot in this event loop to read the end of its socket

    def cut(self):
        """With no closing frame."""
        self.socket = None
        for transport in self._transports.values():
            transport.abort()

    def config(self):
        return {"bot_id": self.bot_id, "secret": self.secret, "api_url": f"ws://127.0.0.1:{self._port}"}

    def account(self, user):
        return f"wecom:{user.capitalize()}"

    def direct(self, user):
        return Place(self.account(user))

    def group(self, number=1):
        return Place(f"wecom:group:wr-Chat_{number}")

    thread = group

    @property
    def spinning(self):
        return [post for post, finished in self._streams.values() if not finished]

    def forget_requests(self):
        self._callbacks.clear()

    # People

    async def say(self, place, user, text, *, mention=False, reply_to=None):
        """What is said while the bot is away is lost, and so is a group's message with no mention."""
        body = {"msgtype": "text", "text": {"content": f"@{self.robot}\u2005{text}" if mention else text}}
        if reply_to:
            body["quote"] = {"msgtype": "text", "text": {"content": reply_to.text}}
        if ":group:" in place.channel and f"@{self.robot}" not in body["text"]["content"]:
            return Said("", place)
        return await self.deliver(place, user, body)

    async def attach(self, place, user, text, name, data, *, mention=False, picture=False):
        key, padding, kind = os.urandom(32), 32 - len(data) % 32, "image" if picture else "file"
        cipher = Cipher(algorithms.AES(key), modes.CBC(key[:16])).encryptor()
        self._files[number := str(next(self._ids))] = cipher.update(data + bytes([padding]) * padding)
        url = f"http://127.0.0.1:{self._port}/file/{number}"
        body = {"msgtype": kind, kind: {"url": url, "aeskey": base64.b64encode(key).decode().rstrip("=")}}
        words = {"msgtype": "text", "text": {"content": text}}
        if text:  # a picture goes beside words; a file can only be quoted by them
            mixed = {"msgtype": "mixed", "mixed": {"msg_item": [words, body]}}
            body = mixed if picture else words | {"quote": body}
        return await self.deliver(place, user, body)

    async def deliver(self, place, user, body):
        _, group, chat = place.channel.partition(":group:")
        body |= {"chattype": "group", "chatid": chat} if group else {"chattype": "single"}
        body |= {
            "msgid": f"m{next(self._ids)}",
            "aibotid": self.bot_id,
            "from": {"userid": user.capitalize()},
        }
        said = Said(body["msgid"], place, raw=body)
        await self.redeliver(said)
        return said

    async def redeliver(self, said):
        self.written.add(said.place)
        self._callbacks[req_id := f"r {next(self._ids)}"] = (said.place, time.monotonic())
        frame = {"cmd": "aibot_msg_callback", "headers": {"req_id": req_id}, "body": said.raw}
        await self._write(self.socket, frame)

    def _no_such_thing(self, *args, **how):
        raise AssertionError("WeCom has no such thing")

    press = edit = bot_says = delete = _no_such_thing

    # The bot

    async def _download(self, request):
        return await self.serve(request, self._files[request.match_info["id"]], "application/octet-stream")

    async def _write(self, socket, frame):
        if socket is not None:
            with suppress(ConnectionError):
                await socket.send_json(frame)

    async def _connected(self, request):
        await (socket := web.WebSocketResponse()).prepare(request)
        self._transports[socket] = request.transport
        try:
            async for message in socket:
                frame = json.loads(message.data)
                if (key := (socket, frame["headers"]["req_id"])) in self._in_flight:
                    self.violations.append("two frames in flight for one req_id")
                self._in_flight.add(key)
                self._tasks.add(asyncio.create_task(self._answer(socket, frame)))
        finally:
            del self._transports[socket]
            self.socket = None if self.socket is socket else self.socket
        return socket

    async def _answer(self, socket, frame):
        code, answer = 0, None
        await asyncio.sleep(0.002)  # so that an overlap shows
        try:
            answer = await self._handle(socket, frame["cmd"], frame["headers"]["req_id"], frame.get("body"))
            if not answer:
                return
        except Refusal as refusal:
            code, *violation = refusal.args
            self.violations += violation
        except Exception as error:
            self.violations.append(f"a malformed frame: {error!r}")
        self._in_flight.discard((socket, frame["headers"]["req_id"]))
        why = f"refused {frame.get('body')}" if code else "ok"
        body = {"body": answer} if isinstance(answer, dict) else {}
        await self._write(socket, {"headers": frame["headers"], "errcode": code, "errmsg": why, **body})

    async def _handle(self, socket, command, req_id, body):
        """Returns whether to answer, or the answer's body."""
        if command == "aibot_subscribe":
            if body != {"bot_id": self.bot_id, "secret": self.secret}:
                raise Refusal(853000)
            if self.socket is socket:
                raise Refusal(40058, "subscribed twice")
            old, self.socket, self.subscriptions = self.socket, socket, self.subscriptions + 1
            event = {"msgtype": "event", "event": {"eventtype": "disconnected_event"}}
            await self._write(old, {"cmd": "aibot_event_callback", "headers": {"req_id": "e"}, "body": event})
            if old is not None:
                self._transports[old].close()
            return True
        if socket is not self.socket:
            raise Refusal(846609)
        if command == "ping":
            self.pings += 1
            return self.answers_pings
        if command.startswith("aibot_upload_media_"):
            return self._upload(command.rpartition("_")[2], body)
        if command == "aibot_send_msg":
            place = Place({1: "wecom:", 2: "wecom:group:"}[body["chat_type"]] + body["chatid"])
            if place not in self.written:
                raise Refusal(93006)
            if body["msgtype"] == "file":
                return self._share(place, *self._media[body["file"]["media_id"]])
            return await self._post(place, body["markdown"]["content"], body)
        assert command == "aibot_respond_msg" and body["msgtype"] == "stream"
        if req_id not in self._callbacks:
            raise Refusal(846605)
        place, since = self._callbacks[req_id]
        if time.monotonic() - since > self.reply_seconds:
            raise Refusal(846604)
        return await self._post(place, body["stream"]["content"], body, (req_id, body["stream"]["id"]))

    def _upload(self, step, body):
        if step == "init":
            assert body["type"] == "file" and body["filename"] and 0 < body["total_chunks"] <= 100
            self._uploading[upload_id := f"u{next(self._ids)}"] = (body, {})
            return {"upload_id": upload_id}
        about, chunks = self._uploading[body["upload_id"]]
        if step == "chunk":
            chunks[body["chunk_index"]] = chunk = base64.b64decode(body["base64_data"], validate=True)
            assert len(chunk) <= 512 * 1024
            return True
        data = b"".join(chunks[index] for index in range(about["total_chunks"]))
        assert step == "finish"
        assert (len(data), hashlib.md5(data).hexdigest()) == (about["total_size"], about["md5"])
        self._media[media_id := f"media{next(self._ids)}"] = (about["filename"], data)
        return {"media_id": media_id}

    def _share(self, place, name, data):
        kind = fault.kind if (fault := self.take_fault("upload", None)) else ""
        if kind in FAULTS:
            raise Refusal(FAULTS[kind])
        self._frames[place].append(time.monotonic())
        self.uploads.append(Upload(place, name, data, ""))
        if kind == "drop":
            self.cut()
        return kind not in ("drop", "hang")

    async def _post(self, place, content, body, stream=None):
        now, (new, problems) = time.monotonic(), show(content)
        post, finished = self._streams.get(stream, (None, False))
        new.id, new.place, new.at, new.raw, op = (
            str(next(self._ids)),
            place,
            now,
            body,
            "edit" if post else "send",
        )
        self.attempts.append((now, op, new))
        self.violations += problems
        if not 0 < len(content.encode()) <= 20480:
            raise Refusal(40058, f"{len(content.encode())} bytes")
        if finished or (post and now - post.at > self.stream_seconds):
            raise Refusal(846608)
        for most, seconds in ((30, 60), (1000, 3600)) if self.enforce_rates else ():
            if sum(now - at < seconds for at in self._frames[place]) >= most:
                raise Refusal(846607, f"over {most} frames in {seconds} s")
        kind = fault.kind if (fault := self.take_fault(op, new)) else ""
        if kind in FAULTS:
            raise Refusal(FAULTS[kind])
        self._frames[place].append(now)
        if not post:
            self.posts.append(post := new)
        post.text, post.code, post.raw = new.text, new.code, body
        post.versions.append(new.text)
        if stream:
            self._streams[stream] = (post, body["stream"]["finish"])
        if kind == "drop":
            self.cut()
        return kind not in ("drop", "hang")
