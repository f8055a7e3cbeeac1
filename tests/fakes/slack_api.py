"""The fake Slack's answers to Web API calls, with its faults and rate limits."""

import asyncio
import re
import time

from aiohttp import web

from runtime.protocol import Place
from tests.fakes import slack_client as client
from tests.fakes.chat import USERS, Post

TEAM, BOT_USER, BOT_ID = "T0000HOME", "U0000SAYSO", "B0000SAYSO"
US = {"user": BOT_USER, "bot_id": BOT_ID, "bot_profile": {"name": "sayso"}}
# The burst, and calls a second after it.
RATES = {"send": (5, 1.0), "edit": (55, 50 / 60), "append": (110, 100 / 60)}
RATES |= dict.fromkeys(("start", "stop"), (25, 20 / 60))


class Refusal(Exception):
    def __init__(self, error, status=200, headers=None):
        self.response = web.json_response({"ok": False, "error": error}, status=status, headers=headers)


def user_id(user):
    return f"U0000{user.upper()}"


def channel_id(place):
    return place.channel.removeprefix("slack:")


class SlackApi:
    _refusal = Refusal

    async def _api(self, request):
        method, task = request.match_info["method"], asyncio.current_task()
        try:
            body = await (request.json() if request.content_type == "application/json" else request.post())
        except (ConnectionError, web.RequestPayloadError):
            return web.Response(status=400)  # the client died mid-request
        self.calls.append(method)
        self._handlers.add(task)
        try:
            handler = getattr(self, "_api_" + method.replace(".", "_"), None)
            if handler is None:
                raise self._violation(method, "unknown_method")
            token = request.headers.get("Authorization", "").removeprefix("Bearer ")
            if token != (self.app_token if method == "apps.connections.open" else self.bot_token):
                raise self._violation(
                    method, "not_allowed_token_type" if token in self.secrets else "invalid_auth"
                )
            await self._hook(method, "before")
            if method in self.errors:
                raise Refusal(self.errors[method])
            args = {**request.query, **body}
            if problem := client.bad_arguments(method, args):
                self.violations.append(f"{method}: {problem}")
                raise Refusal("invalid_arguments")
            answer = await handler(args)
            await self._hook(method, "after")
            fault = answer.pop("fault", None)
            if fault == "drop" and request.transport:
                request.transport.abort()
            elif fault in ("hang", "lose"):
                await asyncio.Future()
            return web.json_response(
                {"ok": True, **answer}, headers={"x-oauth-scopes": ",".join(self.scopes)}
            )
        except Refusal as refusal:
            return refusal.response
        finally:
            self._handlers.discard(task)

    async def _hook(self, method, moment):
        if self.on_request:
            await self.on_request(method, moment)

    def _violation(self, what, error, *response):
        self.violations.append(f"{what}: {error}")
        return Refusal(error, *response)

    def _need(self, scope):
        if scope not in self.scopes:
            raise Refusal("missing_scope")

    def _check_place(self, op, place, args):
        if not re.fullmatch(r"slack:[CDG][A-Z0-9]+", place.channel):
            raise self._violation(op, "channel_not_found")
        if "thread_ts" in args and not re.fullmatch(r"\d+\.\d{6}", place.thread):
            raise self._violation(op, "invalid_thread_ts")

    async def _api_auth_test(self, args):
        team = {"team": "Home", "team_id": TEAM, "url": "https://home.slack.com/"}
        return {**team, "user_id": BOT_USER, "bot_id": BOT_ID, "user": "sayso"}

    async def _api_apps_connections_open(self, args):
        self._tickets.add(ticket := f"ticket-{next(self._numbers)}")
        return {"url": f"{self.url.replace('http', 'ws')}/link?ticket={ticket}"}

    def _team(self, id):
        user = next((user for user in USERS if user_id(user) == id), None)
        return user and ("T0000AWAY" if user in self.strangers else TEAM)

    async def _api_reactions_add(self, args):
        self._need("reactions:write")
        if (args["channel"], args["timestamp"]) not in self._messages:
            raise Refusal("message_not_found")
        reaction = f"slack:{args['channel']}", args["timestamp"], args["name"]
        if reaction in self.reactions:
            raise Refusal("already_reacted")
        self.reactions.append(reaction)
        return {}

    async def _api_conversations_info(self, args):
        self._need({"C": "channels:read", "G": "groups:read"}.get(args["channel"][0], "im:read"))
        return {"channel": {"id": args["channel"], "name": f"team-{args['channel'].lower()}"}}

    async def _api_users_info(self, args):
        user = next((user for user in USERS if user_id(user) == args.get("user")), None)
        if user is None:
            raise Refusal("user_not_found")
        team = self._team(args["user"])
        profile = {"display_name": user.title(), "real_name": f"{user.title()} Example"}
        found = {"id": user_id(user), "team_id": team, "name": user, "profile": profile}
        return {"user": found | {"is_restricted": user in self.guests, "deleted": user in self.deactivated}}

    async def _api_usergroups_users_list(self, args):
        self._need("usergroups:read")
        if time.monotonic() < self.groups_free_at:
            raise Refusal("ratelimited", 429, {"Retry-After": "1"})
        if args["usergroup"] not in self.user_groups:
            raise Refusal("no_such_subteam")
        return {"users": [user_id(user) for user in self.user_groups[args["usergroup"]]]}

    async def _api_chat_postEphemeral(self, args):
        place = Place(f"slack:{args['channel']}", args.get("thread_ts", ""))
        self._check_place("ephemeral", place, args)
        if not (user := next((user for user in USERS if user_id(user) == args["user"]), None)):
            raise self._violation("ephemeral", "user_not_in_channel")
        self.ephemeral.append((place, user, args["text"]))
        return {"message_ts": self._ts()}

    async def _api_chat_postMessage(self, args):
        # This method alone takes a user's id, and then posts in the app's direct chat with them.
        if user := next((user for user in USERS if user_id(user) == args.get("channel")), None):
            args = args | {"channel": channel_id(self.direct(user))}
        place = Place(f"slack:{args.get('channel')}", args.get("thread_ts", ""))
        self._check_place("send", place, args)
        if args.get("unfurl_links") is not False or args.get("unfurl_media") is not False:
            self.violations.append("send: unfurling is not turned off")
        post = Post("", place, "", raw=args)
        fault = await self._admit("send", post, place.channel)
        if fault == "lose":
            return {"fault": fault}
        content = {"text": args.get("text", ""), "blocks": args.get("blocks", [])}
        message = await self._publish(post, content | client.metadata(args))
        return {"channel": args["channel"], "ts": post.id, "message": message, "fault": fault}

    async def _publish(self, post, content):
        message = self._keep(post.place, **US, **content)
        post.id, post.at, post.versions = message["ts"], time.monotonic(), [post.text]
        self.posts.append(post)
        await self._announce(post.place, message)
        return message

    async def _revise(self, post, after, content):
        key = channel_id(post.place), post.id
        before = self._messages[key]
        vars(post).update(vars(after), versions=[*post.versions, after.text])
        self._messages[key] = before | content
        await self._changed(key[0], before, self._messages[key])

    async def _api_chat_update(self, args):
        key = args.get("channel"), args.get("ts")
        post = next((post for post in self.posts if (channel_id(post.place), post.id) == key), None)
        if post is None:
            raise Refusal("cant_update_message" if key in self._messages else "message_not_found")
        if args.get("parse") != "none":
            self.violations.append("edit: parse defaults to client here, which reads the text as if typed")
        if post in self.open_streams:
            raise Refusal("streaming_state_conflict")
        if "blocks" not in args and "markdown_text" not in args:
            args = args | {"blocks": self._messages[key]["blocks"]}  # Slack keeps the old ones
        was_rich = key in self._streams or client.has_rich_text(self._messages[key])
        if was_rich and not client.has_rich_text(args):
            raise self._violation("edit", "block_mismatch")
        after = Post(post.id, post.place, "", at=post.at, raw=args)
        fault = await self._admit("edit", after, "workspace")
        if self._messages[key].get("deleted"):
            raise Refusal("message_not_found")
        if fault != "lose":
            content = {"text": args.get("text", ""), "blocks": args.get("blocks", [])}
            edited = {"edited": {"user": BOT_USER, "ts": self._ts()}}
            await self._revise(post, after, content | edited | client.metadata(args))
        return {"channel": key[0], "ts": post.id, "fault": fault}

    async def _admit(self, op, post, scope, rate_of=None):
        """Refuse what Slack would, or a fault says to. Returns the kind of any other fault."""
        self.violations += [f"{op}: {problem}" for problem in client.show(post.raw, post)]
        now = time.monotonic()
        self.attempts.append((now, op, Post(**vars(post))))
        if error := client.refusal(post.raw, op):
            raise self._violation(op, error)
        if self.enforce_rates:
            burst, rate = RATES[rate_of or op]
            left, then = self._buckets.get((op, scope), (burst, now))
            left = min(burst, left + (now - then) * rate)
            if left < 1:
                raise self._violation(op, "ratelimited", 429, {"Retry-After": "1"})
            self._buckets[op, scope] = left - 1, now
        return await self._suffer(op, post)

    async def _suffer(self, op, post):
        fault = self.take_fault(op, post)
        match fault and fault.kind:
            case "429":
                raise Refusal("ratelimited", 429, {"Retry-After": f"{fault.seconds:g}"})
            case "500":
                raise Refusal("internal_error", 500)
            case "markup":
                raise Refusal("invalid_blocks")
            case "gone":
                raise Refusal("channel_not_found")
            case "slow":
                await asyncio.sleep(fault.seconds)
        return fault and fault.kind

    async def _api_conversations_history(self, args):
        return self._page(args, lambda message: message.get("thread_ts", message["ts"]) == message["ts"], -1)

    async def _api_conversations_replies(self, args):
        return self._page(args, lambda message: args["ts"] in (message["ts"], message.get("thread_ts")), 1)

    def _page(self, args, belongs, direction):
        if kind := self.not_in.get(f"slack:{args['channel']}"):
            raise Refusal("not_in_channel" if kind == "public" else "channel_not_found")
        self._need("im:history" if args["channel"].startswith("D") else "channels:history")
        hidden = () if args.get("include_all_metadata") in ("1", "true") else ("metadata",)
        found = [
            {name: value for name, value in message.items() if name not in hidden}
            for (channel, ts), message in sorted(self._messages.items())[::direction]
            if (
                channel == args["channel"]
                and float(args.get("oldest", 0)) < float(ts) < float(args.get("latest", "inf"))
            )
            or (args.get("inclusive") in ("1", "true") and ts in (args.get("oldest"), args.get("latest")))
            if belongs(message) and not message.get("deleted")
        ]
        start = int(args.get("cursor", 0))
        end = start + min(self.page_size, int(args.get("limit", 100)))
        more = {"response_metadata": {"next_cursor": str(end)}} if end < len(found) else {}
        return {"messages": found[start:end], "has_more": bool(more), **more}
