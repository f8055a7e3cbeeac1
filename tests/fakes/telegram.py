"""A strict Telegram Bot API on a loopback port."""

import asyncio
import itertools
import math
import re
import time
from collections import defaultdict
from dataclasses import dataclass, field

from aiohttp import web

from runtime.protocol import Place
from tests.fakes.chat import USERS, FakeChat, Said
from tests.fakes.telegram_api import BOT, OVERALL_RATES, TOKEN, BotApi, is_gone
from tests.fakes.telegram_text import detect
from tests.fakes.telegram_webhook import Webhooks

WEBHOOK_SECRET = "WEBHOOK-marker_4hTq8Zr2LmX6"
OTHER_BOT = {"id": 7000002, "is_bot": True, "first_name": "Other", "username": "other_bot"}


@dataclass
class Chat:
    id: int
    forum: bool = False
    moved_to: int = 0
    last_bot: int = 0  # the bot that posted last, which gets bare commands under privacy mode
    messages: dict = field(default_factory=dict)  # message_id -> JSON, people's and bots' alike
    member: dict = field(default_factory=lambda: {"status": "member"})  # the bot's standing
    more: dict = field(default_factory=dict)  # what else getChat says

    def json(self):
        if self.id > 0:
            return {
                "id": self.id,
                "type": "private",
                "first_name": USERS[(self.id - 1001) % len(USERS)].title(),
            }
        return {"id": self.id, "type": "supergroup", "title": "Ops", "is_forum": self.forum}


@dataclass
class Waiting:
    said: Said
    again: bool = False  # a redelivery, which no offset confirms until it has been handed out


class FakeTelegram(BotApi, Webhooks, FakeChat):
    """`Said.raw` is the update, and `Post.raw` the request's parameters."""

    name = "telegram"

    def __init__(self):
        super().__init__()
        self.token, self.username = TOKEN, BOT["username"]
        self.secrets = [TOKEN, TOKEN.partition(":")[2], WEBHOOK_SECRET]
        self.privacy = False  # the bot reads this at start
        self.can_draft = True  # if not, the method is unknown, as on an older server
        self.drafts = []  # (place, text)
        self.draft_ids = {}  # place -> that of its latest draft
        self.allowed_updates = []
        self._config = {}
        self.hung_polls = 0  # how many of the next polls are never answered
        self.broken = {}  # method -> (status, body) to answer with instead, as a proxy might
        self.commands = []
        self.answered = []  # ids of the presses whose spinner was ended
        self.typing = []  # places
        self.update_ids = itertools.count(5000)
        self._chats, self._groups, self._waiting = {}, {}, []
        self._deleted, self._presses = set(), set()
        self._calls = defaultdict(list)
        self._files = {}  # file_id -> bytes
        self._poller, self._peeked = None, -math.inf
        self._port, self._news = 0, asyncio.Event()
        self.overall_rates = OVERALL_RATES

    async def __aenter__(self):
        app = web.Application(client_max_size=64 * 2**20)
        app.router.add_get("/file/bot{token}/documents/{id}", self._serve_file)
        app.router.add_post("/bot{token}/{method}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
        await self._runner.setup()
        await self.come_back()
        return self

    async def __aexit__(self, *error):
        await self.stop_posting()
        await self.go_down()
        await self._runner.cleanup()

    async def go_down(self):
        for site in list(self._runner.sites):
            await site.stop()
        for connection in self._runner.server.connections:
            if connection.transport:
                connection.transport.abort()
        await asyncio.sleep(0.02)  # so that a client in this loop sees its idle connections close

    async def come_back(self):
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()
        self._port = self._runner.addresses[0][1]

    @property
    def url(self):
        return f"http://127.0.0.1:{self._port}"

    @property
    def polling(self):
        """Whether a bot is waiting in a long poll now."""
        return self._poller is not None and not is_gone(self._poller)

    @property
    def unacked(self):
        return len(self._waiting)

    def config(self):
        return {"token": TOKEN, "api_url": self.url} | self._config

    def over_http(self, url):
        """Have the bot take its updates at `url`: its server's address, with or without the path."""
        url = url.rstrip("/").removesuffix("/telegram/webhook") + "/telegram/webhook"
        self._config = {"webhook_url": url, "webhook_secret": WEBHOOK_SECRET}

    def set_standing(self, place, status, chat=None, **rights):
        """What getChatMember says of the bot, and what more getChat says."""
        self._chat(place).member, self._chat(place).more = {"status": status, **rights}, chat or {}

    def hang_polls(self, count):
        """From the next poll on; one that is already waiting is answered as usual."""
        self.hung_polls = count

    # People

    def account(self, user):
        return f"telegram:{_user(user)['id']}"

    def direct(self, user):
        return self._open(_user(user)["id"])

    def group(self, number=1):
        return self._open(self._groups.setdefault(number, -1001000000000 - number))

    def thread(self, number=1):
        group = self.group(number)
        self._chat(group).forum = True
        opening = self._add(group, _user("ana"), forum_topic_created={"name": "Topic", "icon_color": 7322096})
        opening |= {"message_thread_id": opening["message_id"], "is_topic_message": True}
        return Place(group.channel, str(opening["message_id"]))

    def migrate(self, place):
        """The group gets a new id, under which message ids start again."""
        old = self._chat(place)
        new = self._open(old.id - 1000000000)
        old.moved_to = self._chat(new).id
        self._groups = {number: old.moved_to if id == old.id else id for number, id in self._groups.items()}
        self.push(place, message=self._add(place, _user("ana"), migrate_to_chat_id=old.moved_to))
        self.push(new, message=self._add(new, _user("ana"), migrate_from_chat_id=old.id))
        return new

    async def say(self, place, user, text, *, mention=False, reply_to=None, forwarded=False, age=0, **fields):
        """`fields` go into the message as they are. With `photo` or `document`, `text` is a caption."""
        if mention:
            text, commands = re.subn(r"^/\w+(?!\S)", rf"\g<0>@{self.username}", text)
            text = text if commands else f"@{self.username} {text}"
        if forwarded:
            fields["forward_origin"] = {"type": "hidden_user", "sender_user_name": "Someone", "date": 1}
        if text:
            media = fields.keys() & {"photo", "document"}
            names = ("caption", "caption_entities") if media else ("text", "entities")
            fields = dict(zip(names, (text, detect(text)), strict=True)) | fields
        message = self._add(place, _user(user), reply_to, **{"date": int(time.time() - age)} | fields)
        if not self._hears(message):
            return Said(str(message["message_id"]), place, raw={"message": message})
        return self.push(place, message=message)

    async def attach(self, place, user, text, name, data, *, mention=False, picture=False):
        def keep(content, **more):
            self._files[id := f"file-{len(self._files)}"] = content
            return {"file_id": id, "file_unique_id": id, "file_size": len(content), **more}

        if picture:
            media = {"photo": [keep(b"thumbnail", width=90, height=60), keep(data, width=1280, height=853)]}
        else:
            media = {"document": keep(data, file_name=name)}
        return await self.say(place, user, text, mention=mention, **media)

    async def bot_says(self, place, text):
        text = f"@{self.username} {text}"
        return self.push(place, message=self._add(place, OTHER_BOT, text=text, entities=detect(text)))

    async def press(self, post, user, label, *, value=None):
        query = {
            "id": str(900000 + len(self._presses)),
            "from": _user(user),
            "chat_instance": "1",
            "message": self._chat(post.place).messages[int(post.id)],
            "data": post.buttons[label] if value is None else value,
        }
        self._presses.add(query["id"])
        return self.push(post.place, callback_query=query)

    async def press_stop(self, place, user):
        """The button under the latest draft."""
        assert place.channel == self.account(user), "only a private chat's own user sees its drafts"
        assert "stopped_message_generation" in self.allowed_updates, "the bot did not ask for stops"
        stopped = {"chat": self._chat(place).json(), "draft_id": self.draft_ids[place]}
        stopped |= {"message_thread_id": int(place.thread)} if place.thread else {}
        return self.push(place, stopped_message_generation=stopped)

    async def redeliver(self, said):
        said.acked = False
        self._waiting = [each for each in self._waiting if each.said is not said] + [Waiting(said, True)]

    async def edit(self, said, text):
        changes = {"text": text, "entities": detect(text), "edit_date": int(time.time())}
        # Sent whatever `allowed_updates` says, as are updates that were queued before it was set.
        return self.push(said.place, edited_message=said.raw["message"] | changes)

    async def react(self, message, user, emoji):
        """Set the user's one reaction. The update names neither the topic nor the message's text."""
        chat = self._chat(message.place)
        if "message_reaction" in self.allowed_updates and (
            chat.id > 0 or chat.member["status"] == "administrator"
        ):
            change = {
                "chat": chat.json(),
                "message_id": int(message.id),
                "user": _user(user),
                "date": int(time.time()),
            }
            new = [{"type": "emoji", "emoji": emoji}] if emoji else []
            self.push(message.place, message_reaction=change | {"old_reaction": [], "new_reaction": new})

    def delete(self, post):
        self._deleted.add((post.place.channel, post.id))

    def push(self, place, **update):
        """Queue any update, however malformed."""
        (content,) = update.values()
        id = content.get("message_id", content.get("id", "")) if isinstance(content, dict) else ""
        said = Said(str(id), place, raw={"update_id": next(self.update_ids)} | update)
        self._waiting.append(Waiting(said))
        self._news.set()
        return said

    def _open(self, id):
        self._chats.setdefault(id, Chat(id))
        return Place(f"telegram:{id}")

    def _chat(self, place):
        return self._chats[int(place.channel.partition(":")[2])]

    def _add(self, place, sender, reply_to=None, **fields):
        chat = self._chat(place)
        id = len(chat.messages) + 2  # 1 is the chat's creation, and the id of General in a forum
        message = {"message_id": id, "from": sender, "chat": chat.json(), "date": int(time.time())}
        if quoted := reply_to.id if reply_to else place.thread:
            original = chat.messages[int(quoted)]
            message["reply_to_message"] = {k: v for k, v in original.items() if k != "reply_to_message"}
            if place.thread:
                message |= {"message_thread_id": int(place.thread), "is_topic_message": True}
            elif chat.id < 0 and not chat.forum:
                message["message_thread_id"] = original.get("message_thread_id", int(quoted))
        if sender["is_bot"]:
            chat.last_bot = sender["id"]
        chat.messages[id] = message | {key: value for key, value in fields.items() if value != []}
        return chat.messages[id]

    def _hears(self, message):
        chat, quoted = self._chats[message["chat"]["id"]], message.get("reply_to_message", {})
        if not self.privacy or chat.id > 0 or quoted.get("from") == BOT:
            return True
        command = re.match(r"/\w+(?:@(\w+))?", message.get("text", ""))
        if command and command[1]:
            return command[1].lower() == self.username
        return bool(command) and chat.last_bot == BOT["id"]


def _user(name):
    return {"id": 1001 + USERS.index(name), "is_bot": False, "first_name": name.title(), "username": name}
