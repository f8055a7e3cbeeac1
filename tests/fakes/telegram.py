"""A strict Telegram Bot API on a loopback port."""

import asyncio
import itertools
import json
import math
import re
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace

from aiohttp import web

from runtime.protocol import Place
from tests.fakes.chat import USERS, FakeChat, Post, Said, Upload
from tests.fakes.telegram_arguments import check_arguments
from tests.fakes.telegram_text import Refused, detect, look, look_at_draft, units
from tests.fakes.telegram_webhook import Webhooks

TOKEN = "7000001:TELEGRAM-marker_9fXq2LwZ7vKd4RbN8sYc"
BOT = {"id": 7000001, "is_bot": True, "first_name": "Ops", "username": "ops_bot"}
WEBHOOK_SECRET = "WEBHOOK-marker_4hTq8Zr2LmX6"
OTHER_BOT = {"id": 7000002, "is_bot": True, "first_name": "Other", "username": "other_bot"}

# (calls, seconds): 1 a second in a chat and 30 overall, both with a short burst, and 20 a minute in a group.
CHAT_RATES = ((10, 5), (70, 60))
GROUP_RATES = ((20, 58),)  # a little short of a minute, since requests do not all take as long to arrive
OVERALL_RATES = ((90, 2),)
TYPING_RATES = ((20, 5), (40, 30))  # with drafts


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


class FakeTelegram(Webhooks, FakeChat):
    """`Said.raw` is the update, and `Post.raw` the request's parameters."""

    name = "telegram"
    _check_arguments = staticmethod(check_arguments)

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
        return self._poller is not None and not _gone(self._poller)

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

    # The API

    async def _handle(self, request):
        method = request.match_info["method"]
        try:
            asked = dict(await request.post())
        except (ConnectionError, web.RequestPayloadError):
            return web.Response(status=400)  # the client died halfway through its request
        if method in self.broken:
            status, text = self.broken[method]
            return web.Response(status=status, text=text)
        if self.on_request:
            await self.on_request(method, "before")
            await asyncio.sleep(0.005)
            if _gone(request):  # killed at this point, so the call never takes effect
                return web.Response(status=400)
        try:
            if request.match_info["token"] != self.token:
                raise Refused("Unauthorized", 401)
            if not hasattr(self, f"_api_{method}"):
                raise Refused("Not Found", 404)
            if method == "sendMessageDraft" and not self.can_draft:
                raise Refused("Not Found", 404, fair=True)
            self._check_arguments(method, asked)
            answer = {"ok": True, "result": await getattr(self, f"_api_{method}")(request, asked)}
        except Refused as refusal:
            if not refusal.fair:
                self.violations.append(f"{method}: {refusal}")
            answer = {"ok": False, "error_code": refusal.status, "description": str(refusal)}
            answer |= {"parameters": refusal.parameters} if refusal.parameters else {}
        except Exception as error:
            self.violations.append(f"{method}: malformed request: {error!r}")
            raise
        if self.on_request and answer["ok"]:
            await self.on_request(method, "after")
        return web.json_response(answer, status=answer.get("error_code", 200))

    async def _api_getMe(self, request, asked):
        return BOT | {"can_join_groups": True, "can_read_all_group_messages": not self.privacy}

    async def _api_getChat(self, request, asked):
        if int(asked["chat_id"]) not in self._chats:
            raise Refused("chat not found", fair=True)
        chat = self._chat(self._target(asked))
        if chat.member["status"] == "kicked":
            raise Refused("Forbidden: bot was kicked from the supergroup chat", 403, fair=True)
        return chat.json() | ({"permissions": {"can_send_messages": True}} if chat.id < 0 else {}) | chat.more

    async def _api_getChatMember(self, request, asked):
        if int(asked["user_id"]) != BOT["id"]:
            raise Refused("member not found")
        return {"user": BOT} | self._chat(self._target(asked)).member

    async def _api_setMyCommands(self, request, asked):
        commands = json.loads(asked["commands"])
        for each in commands:
            if not re.fullmatch(r"[a-z0-9_]{1,32}", each["command"]) or not each["description"]:
                raise Refused("BOT_COMMAND_INVALID")
        self.commands = [each["command"] for each in commands]
        return True

    async def _api_getUpdates(self, request, asked):
        if self.hung_polls > 0:
            self.hung_polls -= 1
            await _hang(request)
            raise Refused("Gateway Timeout", 504, fair=True)
        if self.webhook:
            problem = "can't use getUpdates method while webhook is active; use deleteWebhook first"
            raise Refused(f"Conflict: {problem}", 409, fair=True)
        if _peeks(asked):
            self._peeked = time.monotonic()
        else:
            self.allow(asked)
        offset = int(asked.get("offset", 0))
        deadline = time.monotonic() + min(int(asked.get("timeout", 0)), 50)
        self._poller = request
        try:
            while not _gone(request):
                if self._poller is not request:
                    await asyncio.sleep(0.05)  # a client that has just left is no rival
                    fair = _gone(request) or time.monotonic() - self._peeked < 5
                    problem = "terminated by other getUpdates request; make sure that only one bot instance"
                    raise Refused(f"Conflict: {problem} is running", 409, fair=fair)
                for each in self._waiting:
                    each.said.acked = each.said.raw["update_id"] < offset and not each.again
                self._waiting = [each for each in self._waiting if not each.said.acked]
                if self._waiting or time.monotonic() >= deadline:
                    batch = sorted(self._waiting, key=lambda each: each.said.raw["update_id"])
                    batch = batch[: int(asked.get("limit", 100))]
                    for each in batch:
                        each.again = False
                    return [each.said.raw for each in batch]
                self._news.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(0.02):
                        await self._news.wait()
            raise Refused("the client left", fair=True)
        finally:
            if self._poller is request:
                self._poller = None

    async def _api_answerCallbackQuery(self, request, asked):
        id = asked["callback_query_id"]
        if id not in self._presses or id in self.answered:
            problem = "query is too old and response timeout expired or query ID is invalid"
            raise Refused(problem, fair=id in self._presses)
        if len(asked.get("text", "")) > 200:
            raise Refused("MESSAGE_TOO_LONG")
        self.answered.append(id)
        return True

    async def _api_sendChatAction(self, request, asked):
        place = self._target(asked)
        self._pace({("typing", place.channel): TYPING_RATES})
        self.typing.append(place)
        return True

    async def _api_sendMessageDraft(self, request, asked):
        place = self._target(asked)
        if self._chat(place).id < 0:
            raise Refused("TEXTDRAFT_PEER_INVALID")
        if not int(asked["draft_id"]):
            raise Refused("RANDOM_ID_INVALID")
        text, live = look_at_draft(asked.get("text", ""), json.loads(asked.get("entities", "[]")))
        if live:
            self.violations.append(f"sendMessageDraft: {live} would be live")
        self._pace({("typing", place.channel): TYPING_RATES})
        self.drafts.append((place, text))
        if asked.get("can_stop") == "true":
            self.draft_ids[place] = int(asked["draft_id"])
        return True

    async def _api_sendMessage(self, request, asked):
        post = Post("", self._target(asked), **self._look(asked), raw=asked)

        def land():
            message = self._add(post.place, BOT, text=post.text)
            post.id, post.at, post.versions = str(message["message_id"]), time.monotonic(), [post.text]
            self.posts.append(post)
            return message

        return await self._deliver(request, "send", post, land)

    async def _api_editMessageText(self, request, asked):
        where = (self._target(asked).channel, asked["message_id"])
        post = next((post for post in self.posts if (post.place.channel, post.id) == where), None)
        if post is None:
            raise Refused("message to edit not found")
        fields = self._look(asked) | {"raw": asked}

        def land():
            if where in self._deleted:
                raise Refused("message to edit not found", fair=True)
            if all(asked.get(key) == post.raw.get(key) for key in ("text", "entities", "reply_markup")):
                raise Refused("message is not modified: the new content is exactly the same", fair=True)
            vars(post).update(fields)
            post.versions.append(post.text)
            message = self._chat(post.place).messages[int(post.id)]
            message |= {"text": post.text, "edit_date": int(time.time())}
            return message

        return await self._deliver(request, "edit", replace(post, **fields), land)

    async def _api_getFile(self, request, asked):
        id = asked["file_id"]
        if id not in self._files:
            raise Refused("wrong file_id or the file is temporarily unavailable", fair=True)
        if (size := len(self._files[id])) > 20 * 2**20:
            raise Refused("file is too big", fair=True)
        return {"file_id": id, "file_unique_id": id, "file_size": size, "file_path": f"documents/{id}"}

    async def _serve_file(self, request):
        if request.match_info["token"] != self.token:
            self.violations.append("download: wrong token")
            raise web.HTTPNotFound
        return await self.serve(request, self._files[request.match_info["id"]], "application/octet-stream")

    async def _api_sendDocument(self, request, asked):
        with asked["document"].file as file:
            name, data, caption = asked["document"].filename, file.read(), asked.get("caption", "")
        if not 0 < len(data) <= 50 * 2**20:
            raise Refused("file must be non-empty, and at most 50 MB")
        if units(caption) > 1024 or "parse_mode" in asked:
            raise Refused("message caption is too long, or is not plain text with entities")
        shown = (
            look(caption, json.loads(asked.get("caption_entities", "[]")), {}) if caption else {"text": ""}
        )
        post = Post("", self._target(asked), **shown, raw=asked)
        if post.pings:
            self.violations.append(f"upload: pings {post.pings}")

        def land():
            self.uploads.append(Upload(post.place, name, data, post.text))
            self._files[id := f"file-{len(self._files)}"] = data
            return self._add(
                post.place, BOT, document={"file_id": id, "file_unique_id": id, "file_name": name}
            )

        return await self._deliver(request, "upload", post, land)

    def _target(self, asked):
        chat, thread = self._chats.get(int(asked["chat_id"])), asked.get("message_thread_id", "")
        if chat is None:
            raise Refused("chat not found")
        if chat.moved_to:
            problem = "group chat was upgraded to a supergroup chat"
            raise Refused(problem, fair=True, migrate_to_chat_id=chat.moved_to)
        if thread and "forum_topic_created" not in chat.messages.get(int(thread), {}):
            raise Refused("message thread not found")
        return Place(f"telegram:{chat.id}", thread)

    def _look(self, asked):
        if "parse_mode" in asked:
            raise Refused("can't parse entities: this fake takes only plain text with entities")
        if not json.loads(asked.get("link_preview_options", "{}")).get("is_disabled"):
            self.violations.append(f"link previews are on for {asked.get('text', '')[:60]!r}")
        entities, markup = (
            json.loads(asked.get("entities", "[]")),
            json.loads(asked.get("reply_markup", "{}")),
        )
        return look(asked.get("text", ""), entities, markup)

    async def _deliver(self, request, op, post, land):
        self.attempts.append((time.monotonic(), op, post))
        fault = self.take_fault(op, post)
        kind = fault.kind if fault else ""
        match kind:
            case "429":
                raise _too_many(fault.seconds, fair=True)
            case "500":
                raise Refused("Internal Server Error", 500, fair=True)
            case "markup":
                raise Refused("can't parse entities: unsupported entity", fair=True)
            case "gone":
                raise Refused("Forbidden: bot was kicked from the supergroup chat", 403, fair=True)
            case "lose":
                await _hang(request)
                raise Refused("Gateway Timeout", 504, fair=True)
        group = self._chat(post.place).id < 0
        self._pace({post.place.channel: CHAT_RATES + GROUP_RATES * group, "all": self.overall_rates})
        if kind == "slow":
            await asyncio.sleep(fault.seconds)
        message = land()
        if kind == "hang":
            await _hang(request)
        if kind == "drop" and request.transport:
            request.transport.abort()
        return message

    def _pace(self, scopes):
        if not self.enforce_rates:
            return
        now = time.monotonic()
        for scope, rates in scopes.items():
            past = self._calls[scope]
            for calls, seconds in rates:
                if len(past) >= calls and now - past[-calls] < seconds:
                    raise _too_many(past[-calls] + seconds - now, fair=False)
        for scope in scopes:
            self._calls[scope].append(now)


def _user(name):
    return {"id": 1001 + USERS.index(name), "is_bot": False, "first_name": name.title(), "username": name}


def _peeks(asked):
    """A poll that confirms nothing and changes no setting."""
    return asked.keys() == {"limit", "timeout"}


def _too_many(seconds, fair):
    wait = max(1, math.ceil(seconds))  # Telegram counts in whole seconds
    return Refused(f"Too Many Requests: retry after {wait}", 429, fair, retry_after=wait)


def _gone(request):
    return request.transport is None or request.transport.is_closing()


async def _hang(request):
    while not _gone(request):
        await asyncio.sleep(0.02)
