"""A strict Slack on a loopback port: the Web API, Socket Mode and the Events API."""

import asyncio
import contextlib
import itertools
import re
import socket
import time
from dataclasses import dataclass

from aiohttp import WSMsgType, web

from runtime.protocol import Place
from tests.fakes.chat import USERS, FakeChat, Said
from tests.fakes.slack_api import BOT_USER, TEAM, US, SlackApi, channel_id, user_id
from tests.fakes.slack_events import SlackEvents
from tests.fakes.slack_files import SlackFiles
from tests.fakes.slack_streams import SlackStreams


@dataclass(eq=False)
class Delivery:
    type: str
    payload: dict
    said: Said | None
    attempts: int = 0
    due: float = 0.0


def as_sent(text):
    """What Slack makes of typed text."""
    text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = re.sub(r"https?://(?:(?!&[lg]t;)\S)+", r"<\g<0>>", text)
    text = re.sub(rf"(?<!\S)@({'|'.join(USERS)})\b", lambda name: f"<@{user_id(name[1])}>", text)
    return " " + text if text.startswith("/") else text  # the only way to post it


class FakeSlack(SlackApi, SlackEvents, SlackFiles, SlackStreams, FakeChat):
    name = "slack"

    def __init__(self):
        super().__init__()
        self.bot_token = "xoxb-MARKER-bot-token-that-must-never-be-shown"
        self.app_token = "xapp-MARKER-app-token-that-must-never-be-shown"
        self.signing_secret = "MARKER-signing-secret-that-must-never-be-shown"
        self.secrets = [self.bot_token, self.app_token, self.signing_secret]
        self.deactivated = set()
        self.scopes = ["chat:write", "users:read", "files:read", "files:write", "reactions:write"] + [
            f"{k}:history" for k in ("im", "mpim", "channels", "groups")
        ]
        self.scopes += ["usergroups:read", "channels:read", "groups:read"]
        self.user_groups = {}  # id -> users
        self.groups_free_at = 0.0  # until this time.monotonic(), lookups of groups are rate limited
        self.ephemeral = []  # (place, user, text as sent)
        self.guests = set()  # add "eve" to make her one
        self.strangers = set()  # from another organisation, through Slack Connect
        self.mention_first = False  # whether `app_mention` comes before `message`
        self.redeliver_after = 2.0
        self.page_size = 200
        self.errors = {}  # method -> the error that it answers with
        self.calls = []  # every method called
        self.sockets = []
        self.reactions = []  # (channel as in a Place, message id, emoji name)
        self.not_in = {}  # a channel as in a Place -> "public" or "private", where the bot is no member
        self.files = {}  # id -> what `files.info` gives
        self.moved = {}  # a file's id -> where its download redirects to
        self._bytes = {}
        self._messages = {}  # (channel, ts) -> the message, as history gives it
        self._waiting = []  # deliveries that are not acknowledged
        self._envelopes = {}
        self._copies = {}  # a Said's id -> its (envelope type, payload) pairs
        self._tickets = set()
        self._buckets = {}
        self._handlers = set()
        self._numbers = itertools.count(1)
        self._stamps = set()
        self._latest = 0
        self._pumping = asyncio.Lock()

    async def __aenter__(self):
        # Bound but never listening: it keeps the port ours while we are down.
        self._port = socket.socket()
        self._port.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._port.bind(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._port.getsockname()[1]}"
        app = web.Application(client_max_size=64 * 2**20)
        app.add_routes([web.get("/files/{id}", self._serve_file), web.post("/upload/{id}", self._take_file)])
        app.add_routes([web.route("*", "/api/{method}", self._api), web.get("/link", self._link)])
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await self.come_back()
        self._retrying = asyncio.create_task(self._retry())
        return self

    async def __aexit__(self, *error):
        await self.go_down()
        tasks = [self._retrying, *self._handlers]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._runner.cleanup()
        self._port.close()

    async def go_down(self):
        for site in self._runner.sites:
            await site.stop()
        self.sockets.clear()
        for connection in self._runner.server.connections:
            if connection.transport:
                connection.transport.abort()
        await asyncio.sleep(0)

    async def come_back(self):
        if not self._runner.sites:
            await web.TCPSite(self._runner, *self._port.getsockname(), reuse_address=True).start()

    def config(self):
        way_in = (
            {"signing_secret": self.signing_secret} if self.request_url else {"app_token": self.app_token}
        )
        return {"bot_token": self.bot_token, **way_in, "api_url": f"{self.url}/api/"}

    def account(self, user):
        return f"slack:{user_id(user)}"

    def direct(self, user):
        return Place(f"slack:D0000{user.upper()}")

    def group(self, number=1):
        return Place(f"slack:C{number:08}")

    def thread(self, number=1, text="A thread"):
        group = self.group(number)
        return Place(group.channel, self._keep(group, user=user_id("dee"), text=as_sent(text))["ts"])

    # What people do

    async def say(self, place, user, text, *, mention=False, reply_to=None, forwarded=False, age=0, **fields):
        """`fields` replace the event's own, such as `files`; `wire` is the text as Slack would send it."""
        if reply_to is not None:
            place = Place(place.channel, reply_to.place.thread or reply_to.id)
        text = fields.pop("wire", as_sent(text))
        if forwarded:
            fields["attachments"] = [{"is_share": True, "is_msg_unfurl": True, "text": text}]
            text = ""
        if mention:
            text = f"<@{BOT_USER}> {text}" if text else f"<@{BOT_USER}>"
        team = "T0000AWAY" if user in self.strangers else TEAM
        message = self._keep(place, age, **{"user": user_id(user), "team": team, "text": text} | fields)
        return await self._announce(place, message)

    async def bot_says(self, place, text, **fields):
        """`fields` replace the message's own, such as `attachments`; `wire` is its whole text."""
        text = fields.pop("wire", f"<@{BOT_USER}> {as_sent(text)}")
        bot = {"user": "U0000OTHER", "bot_id": "B0000OTHER", "bot_profile": {"name": "Other"}}
        return await self._announce(place, self._keep(place, text=text, **bot | fields))

    async def edit(self, said, text):
        channel = channel_id(said.place)
        before = self._messages[channel, said.id]
        mention = f"<@{BOT_USER}> " if f"<@{BOT_USER}>" in before["text"] else ""
        edited = {"user": before["user"], "ts": self._ts()}
        after = self._messages[channel, said.id] = before | {
            "text": mention + as_sent(text),
            "edited": edited,
        }
        await self._changed(channel, before, after)
        if mention:
            await self.send_event(after | {"type": "app_mention", "channel": channel})

    async def react(self, message, user, emoji):
        """Make this the message's one reaction. The app subscribes to no event for it."""
        reaction = {"name": emoji, "count": 1, "users": [user_id(user)]}
        self._messages[channel_id(message.place), message.id]["reactions"] = [reaction] if emoji else []

    async def press(self, post, user, label, *, value=None):
        channel, ts = channel_id(post.place), self._ts()
        value = post.buttons[label] if value is None else value
        payload = {
            "type": "block_actions",
            "team": {"id": TEAM},
            "user": {"id": user_id(user), "username": user, "team_id": TEAM},
            "channel": {"id": channel},
            "container": {"type": "message", "message_ts": post.id, "channel_id": channel},
            "message": self._messages[channel, post.id],
            "trigger_id": f"trigger-{ts}",
            "actions": [{"type": "button", "text": {"text": label}, "value": value, "action_ts": ts}],
        }
        said = Said(ts, post.place, raw=payload)
        self._copies[ts] = [("interactive", payload)]
        await self.redeliver(said)
        return said

    async def redeliver(self, said):
        said.acked = False
        self._waiting += [Delivery(kind, payload, said) for kind, payload in self._copies[said.id]]
        await self._pump()

    def delete(self, post):
        self._messages[channel_id(post.place), post.id]["deleted"] = True

    async def send_event(self, event):
        self._waiting.append(Delivery("events_api", self._callback(event), None))
        await self._pump()

    async def retry_now(self):
        """Deliver again, as Slack's next retry, all that is not acknowledged."""
        for delivery in self._waiting:
            delivery.due = 0
        await self._pump()

    async def refresh(self):
        """Ask the bot to move to a new socket, as Slack does every few hours."""
        for link in list(self.sockets):
            await link.send_json({"type": "disconnect", "reason": "refresh_requested"})

    @property
    def unacked(self):
        return len(self._waiting)

    # Messages and events

    def _ts(self, age=0):
        stamp = time.time_ns() // 1000 - int(age * 1e6)
        if not age:
            stamp = self._latest = max(stamp, self._latest + 1)
        while stamp in self._stamps:
            stamp += 1
        self._stamps.add(stamp)
        return f"{stamp // 10**6}.{stamp % 10**6:06}"

    def _keep(self, place, age=0, **fields):
        message = {"type": "message", "ts": self._ts(age), **fields}
        if place.thread:
            root = self._messages.get((channel_id(place), place.thread), {})
            root["thread_ts"] = place.thread
            message |= {"thread_ts": place.thread, "parent_user_id": root.get("user")}
        self._messages[channel_id(place), message["ts"]] = message
        return message

    def _callback(self, event):
        return {
            "type": "event_callback",
            "team_id": TEAM,
            "event_id": f"Ev{next(self._numbers):08}",
            "event": event,
            "authorizations": [{"team_id": TEAM, "user_id": BOT_USER, "is_bot": True}],
        }

    async def _announce(self, place, message):
        channel = channel_id(place)
        direct = channel.startswith("D")
        events = [message | {"channel": channel, "channel_type": "im" if direct else "channel"}]
        if f"<@{BOT_USER}>" in message["text"]:
            events.insert(not self.mention_first, message | {"type": "app_mention", "channel": channel})
        answer_in = Place(place.channel, place.thread or ("" if direct else message["ts"]))
        said = Said(message["ts"], answer_in, raw=message)
        self._copies[said.id] = [("events_api", self._callback(event)) for event in events]
        await self.redeliver(said)
        return said

    async def _share(self, place, file, content):
        fields = {"text": "", "subtype": "file_share", "files": [file]} | content
        await self._announce(place, self._keep(place, **US, **fields))

    async def _changed(self, channel, before, after):
        change = {"subtype": "message_changed", "hidden": True, "message": after, "previous_message": before}
        await self.send_event({"type": "message", "channel": channel, "ts": self._ts(), **change})

    # Socket Mode

    async def _link(self, request):
        if request.query.get("ticket") not in self._tickets:
            raise web.HTTPUnauthorized
        self._tickets.remove(request.query["ticket"])
        link = web.WebSocketResponse()
        try:
            await link.prepare(request)
            await link.send_json({"type": "hello", "num_connections": len(self.sockets) + 1})
            self.sockets.append(link)
            for delivery in self._waiting:
                delivery.due = 0
            await self._pump()
            async for frame in link:
                if frame.type is WSMsgType.TEXT:
                    self._acknowledge(frame.json().get("envelope_id"))
        except ConnectionError:
            return web.Response()
        finally:
            if link in self.sockets:
                self.sockets.remove(link)
        return link

    def _acknowledge(self, envelope):
        delivery = self._envelopes.get(envelope)
        if delivery is None:
            self.violations.append(f"acknowledged an unknown envelope: {envelope}")
        else:
            self._delivered(delivery)

    def _delivered(self, delivery):
        if delivery in self._waiting:
            self._waiting.remove(delivery)
            if delivery.said:
                delivery.said.acked = all(other.said is not delivery.said for other in self._waiting)

    async def _pump(self):
        async with self._pumping:
            for delivery in list(self._waiting):
                if not self.sockets or delivery.due > time.monotonic():
                    continue
                name = f"envelope-{next(self._numbers)}"
                self._envelopes[name] = delivery
                envelope = {"type": delivery.type, "envelope_id": name, "payload": delivery.payload}
                envelope |= {"accepts_response_payload": False, "retry_attempt": delivery.attempts}
                delivery.attempts += 1
                delivery.due = time.monotonic() + self.redeliver_after
                with contextlib.suppress(ConnectionError):
                    await self.sockets[-1].send_json(envelope)

    async def _retry(self):
        while True:
            await asyncio.sleep(0.01 if self.request_url else 0.05)
            await (self._post_due() if self.request_url else self._pump())
