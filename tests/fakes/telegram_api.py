"""The fake Telegram's answers to the bot's calls, with its faults and rate limits."""

import asyncio
import json
import math
import re
import time
from contextlib import suppress
from dataclasses import replace

from aiohttp import web

from runtime.protocol import Place
from tests.fakes.chat import Post, Upload
from tests.fakes.telegram_arguments import check_arguments
from tests.fakes.telegram_text import Refused, look, look_at_draft, units

TOKEN = "7000001:TELEGRAM-marker_9fXq2LwZ7vKd4RbN8sYc"
BOT = {"id": 7000001, "is_bot": True, "first_name": "Ops", "username": "ops_bot"}

# (calls, seconds): 1 a second in a chat and 30 overall, both with a short burst, and 20 a minute in a group.
CHAT_RATES = ((10, 5), (70, 60))
GROUP_RATES = ((20, 58),)  # a little short of a minute, since requests do not all take as long to arrive
OVERALL_RATES = ((90, 2),)
TYPING_RATES = ((20, 5), (40, 30))  # with drafts


class BotApi:
    _check_arguments = staticmethod(check_arguments)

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
            if is_gone(request):  # killed at this point, so the call never takes effect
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
            while not is_gone(request):
                if self._poller is not request:
                    await asyncio.sleep(0.05)  # a client that has just left is no rival
                    fair = is_gone(request) or time.monotonic() - self._peeked < 5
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
        reply = json.loads(asked.get("reply_parameters", "{}"))
        is_missing = reply and reply["message_id"] not in self._chat(post.place).messages
        if is_missing and not reply.get("allow_sending_without_reply"):
            raise Refused("message to be replied not found")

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


def _peeks(asked):
    """A poll that confirms nothing and changes no setting."""
    return asked.keys() == {"limit", "timeout"}


def _too_many(seconds, fair):
    wait = max(1, math.ceil(seconds))  # Telegram counts in whole seconds
    return Refused(f"Too Many Requests: retry after {wait}", 429, fair, retry_after=wait)


def is_gone(request):
    return request.transport is None or request.transport.is_closing()


async def _hang(request):
    while not is_gone(request):
        await asyncio.sleep(0.02)
