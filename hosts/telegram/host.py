"""The Telegram host, on the library's plain `Bot`."""

import asyncio
import logging
import re
import ssl
import warnings
import zlib
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import httpx
from telegram import (
    Bot,
    WebhookInfo,
)
from telegram.error import InvalidToken
from telegram.request import HTTPXRequest

from hosts.contract import (
    Accept,
    BadContent,
    Bubble,
    Card,
    DeliveryError,
    Host,
    Limit,
    Markdown,
    NotSent,
    Previews,
    Span,
    Traits,
)
from hosts.delivery.pacing import Pacer, Pauses
from hosts.formatting.presenter import is_large
from hosts.telegram import checks, content, failures, files, inbound, parse
from hosts.telegram.api_parameters import chat_of, content_of, entities_of, reply_of, topic_of
from hosts.telegram.failures import NEW_TOKEN, NO_WEBHOOK
from hosts.telegram.recent import RecentMessages
from hosts.telegram.render import Rendered, render, render_caption, render_draft
from runtime.protocol import (
    Attachment,
    Finding,
    HeldBack,
    Message,
    Place,
    Quote,
    Ref,
    StartupError,
    Unavailable,
    Unreachable,
)
from runtime.util.large_work import off_loop

if TYPE_CHECKING:
    from aiohttp.typedefs import Handler

    from hosts.telegram.webhook import Webhook

log = logging.getLogger(__name__)

CALL_TIMEOUT = 30.0  # With the library's 5 seconds, a slow send would time out and might be repeated.
UPLOAD_TIMEOUT = 120.0
UPLOAD_BYTES = 50 * 2**20
CONNECT_TIMEOUT = 10.0
DRAFT_TIMEOUT = 5.0  # This is short, because the final text waits behind a draft.
DRAFTS_OFF = 600.0  # After a draft is refused, the chat streams by edits for this long.
POOL_SIZE = 256  # The pool is large, so that one hanging chat does not block the others.


class TelegramHost(Host):
    name = "telegram"

    def __init__(
        self,
        token: str,
        api_url: str = "https://api.telegram.org",
        webhook_url: str = "",
        webhook_secret: str = "",
        sends_per_second: int = 30,
        menu: Sequence[tuple[str, str]] = (),
    ) -> None:
        self._menu = menu  # Each command has a name and a description.
        self._token, self._api_url = token.strip(), api_url.strip().rstrip("/")
        self._requests: list[HTTPXRequest] = []
        self._connected: Bot | None = None
        self._answers: set[asyncio.Task[None]] = set()
        self._hears_groups = False
        self._secret = webhook_secret.strip()
        self._webhook: Webhook | None = None
        if webhook_url:
            from hosts.telegram import webhook  # This imports aiohttp, which polling does not need.

            self._webhook = webhook.Webhook(webhook_url.strip(), self._secret, self._why)
        self._inbound = self._webhook or inbound.Poller(self._why)
        self._pacer, self._overall = Pacer(), Limit(self.name, sends_per_second, 1)
        self._no_drafts = Pauses()
        self._recent = RecentMessages()

    @property
    def listening(self) -> bool:
        return self._inbound.listening

    @property
    def _bot(self) -> Bot:
        if self._connected is None:
            raise NotSent("not connected to Telegram")
        return self._connected

    async def connect(self) -> None:
        bot, webhook = await self._open()
        if webhook.url and not self._webhook:
            problem = f"@{bot.username} has a webhook, so Telegram sends its messages elsewhere. {NO_WEBHOOK}"
            raise StartupError(problem, "telegram.token")
        if self._webhook and webhook.url not in ("", self._webhook.url):
            log.warning("@%s has another webhook, which telegram.webhook_url replaces", bot.username)
        self._connected, self._hears_groups = bot, bool(bot.bot.can_read_all_group_messages)
        try:
            async with self._attempt(CONNECT_TIMEOUT):
                await bot.set_my_commands(self._menu)
        except DeliveryError as error:
            log.warning("Could not publish the command menu to Telegram: %s", error)
        log.info("Connected to Telegram as @%s", bot.username)

    async def check(self, thorough: bool) -> Finding | None:
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                hook = await self._bot.get_webhook_info()  # This needs the token, as every call does.
        except Exception as error:
            failure = self._startup_error(error)
            return Finding("fault", f"{failure.key}: {failure}")
        url = self._webhook.url if self._webhook else ""
        if url and hook.url != url:
            text = "Telegram does not post this bot's messages to telegram.webhook_url."
            return Finding("fault", text, "If the log shows no retries, restart sayso to register it again.")
        found = checks.webhook(hook, url) if hook.url else []
        return next((replace(one, text=self._mask(one.text)) for one in found if one.level == "fault"), None)

    async def examine(self, channels: Sequence[str], running: bool = False) -> list[Finding]:
        try:
            bot, webhook = await self._open()
            ours = [channel for channel in channels if Place(channel).host == self.name]
            url = self._webhook.url if self._webhook else ""
            found = await checks.examine(bot, webhook, url, ours, self._why, running)
        except StartupError as error:
            problem, _, fix = error.args[0].rpartition(". ")
            found = [
                Finding(
                    "fault", f"{error.key}: {problem or fix.rstrip('.')}.", fix if problem else "Correct it."
                )
            ]
        finally:
            await self.close()
        return [replace(finding, text=self._mask(finding.text)) for finding in found]

    async def _open(self) -> tuple[Bot, WebhookInfo]:
        if not re.fullmatch(r"\d+:[\w-]+", self._token, re.A):
            problem = f"The Telegram token should look like 123456:ABC-def. {NEW_TOKEN}"
            raise StartupError(problem, "telegram.token")
        if self._webhook:
            self._webhook.check()
        await self.close()
        _quieten_libraries()
        trust = httpx.create_ssl_context()
        self._requests = polls, calls = [_request(1, trust), _request(POOL_SIZE, trust)]
        urls = f"{self._api_url}/bot", f"{self._api_url}/file/bot"
        bot = Bot(self._token, *urls, request=calls, get_updates_request=polls)
        try:
            async with asyncio.timeout(CONNECT_TIMEOUT):
                await bot.get_me()
                return bot, await bot.get_webhook_info()
        except Exception as error:
            raise self._startup_error(error) from None

    def _startup_error(self, error: Exception) -> StartupError:
        # Our token is well formed, so a 404 is a wrong address.
        if isinstance(error, InvalidToken) and not failures.is_unknown_method(error):
            return StartupError(f"Telegram rejected the bot token. {NEW_TOKEN}", "telegram.token")
        return Unreachable(
            f"No Telegram Bot API answered at {self._mask(self._api_url)} ({self._why(error)}). "
            "Check the address, the network and any HTTPS_PROXY.",
            "telegram.api_url",
        )

    async def close(self) -> None:
        self._connected = None
        for task in self._answers:
            task.cancel()
        await asyncio.gather(*self._answers, return_exceptions=True)
        while self._requests:
            await self._requests.pop().shutdown()

    # Inbound

    async def listen(self, accept: Accept) -> None:
        me = parse.Me(self._bot.id, self._bot.username)
        await self._inbound.run(self._bot, partial(self._take, me, accept), partial(_look_ahead, me, accept))

    def routes(self) -> Mapping[str, "Handler"]:
        return {self._webhook.path: self._webhook.handle} if self._webhook else {}

    async def _take(self, me: parse.Me, accept: Accept, update: parse.Json) -> None:
        try:
            arrival = parse.arrival(update, me)
            if ignored := parse.ignored(update, me):
                log.warning("Ignored a message from %s", ignored)
            if overheard := parse.overheard(update):
                request = arrival if isinstance(arrival, Message) and arrival.to == "bot" else None
                self._recent.add(*overheard, request.sender.account if request else "")
            if reaction := parse.reaction(update):
                self._recent.react(reaction)
        except Exception as error:
            log.warning("Skipped Telegram update %s, which is unreadable: %r", update.get("update_id"), error)
            arrival = None
        if isinstance(arrival, Message) and self._recent.has_overheard(arrival.place, arrival.sender.account):
            arrival = replace(arrival, has_earlier=True)
        if arrival:
            await accept(arrival)
        if isinstance(query := update.get("callback_query"), dict) and "id" in query:
            task = asyncio.create_task(self._answer(query["id"]))
            self._answers.add(task)
            task.add_done_callback(self._answers.discard)

    async def _answer(self, query: str) -> None:
        """End the button's spinner. The press counts even if this fails."""
        try:
            async with self._attempt(CALL_TIMEOUT):
                await self._bot.answer_callback_query(query)
        except DeliveryError as error:
            log.info("Could not acknowledge a Telegram button press: %s", error)

    # Outbound

    def traits(self, place: Place) -> Traits:
        group = chat_of(place) < 0
        limits = [Limit(place.channel, 3, 3), self._overall]
        if group:
            limits.append(Limit(f"{place.channel}/minute", 20, 60))
        drafts = not group and not self._no_drafts.left(place.channel)
        return Traits(
            can_edit=True,
            has_buttons=True,
            can_upload=True,
            has_replies=True,
            gesture="reply to this" if group and not self._hears_groups else "",
            edit_interval=5.0 if group else 1.0,  # Edits count as sends, and must leave room for prompts.
            typing_interval=5.0,
            send_limits=tuple(limits),
            edit_limits=tuple(limits),
            # A draft fades after 30 seconds.
            previews=Previews(20.0, _draft_limits(place)) if drafts else None,
        )

    def fits(self, bubble: Bubble) -> bool:
        return render(bubble).fits

    async def send(self, place: Place, bubble: Bubble, key: str) -> Ref:
        content = await off_loop(lambda: content_of(bubble), if_large=is_large(bubble))
        content["reply_parameters"] = reply_of(place)
        async with self._attempt(CALL_TIMEOUT):
            sent = await self._bot.send_message(chat_of(place), message_thread_id=topic_of(place), **content)
            self._recent.add_own(place, str(sent.message_id), content["text"])
            return Ref(str(sent.message_id), sent.message_id, sent.date)

    async def tell_privately(self, place: Place, account: str, text: str) -> None:
        """Send a direct message, which Telegram allows only if that person has written to the bot before."""
        await self.send(Place(account), Card((Span(text),)), "private")

    def link(self, place: Place, message: str) -> str:
        """Only a supergroup's messages have addresses. Its id is -100 and then ten digits or more."""
        chat, within = re.fullmatch(r"-100(\d{10,})", str(chat_of(place))), place.first_message or message
        return f"https://t.me/c/{chat[1]}/{within}" if chat and within.isdigit() else ""

    async def edit(self, place: Place, message: str, bubble: Bubble) -> None:
        content = await off_loop(lambda: content_of(bubble), if_large=is_large(bubble))
        async with self._attempt(CALL_TIMEOUT):
            await self._bot.edit_message_text(chat_id=chat_of(place), message_id=int(message), **content)
            self._recent.add_own(place, message, content["text"])

    async def typing(self, place: Place) -> None:
        if self._pacer.delay(place.channel, limits := _typing_limits(place)):
            return
        self._pacer.spend(limits)
        async with self._attempt(CONNECT_TIMEOUT):
            await self._bot.send_chat_action(chat_of(place), "typing", message_thread_id=topic_of(place))

    async def preview(self, place: Place, key: str, bubble: Markdown) -> None:
        draft = await off_loop(lambda: render_draft(bubble), if_large=is_large(bubble))
        if not draft.fits:
            raise BadContent("too much text for one Telegram draft")
        await self._pacer.take(place.channel, _draft_limits(place))
        try:
            async with self._attempt(DRAFT_TIMEOUT):
                await self._send_draft(place, key, draft)
        except BadContent:
            self._no_drafts.start(place.channel, DRAFTS_OFF)
            raise

    async def _send_draft(self, place: Place, key: str, draft: Rendered) -> None:
        try:
            await self._bot.send_message_draft(
                chat_of(place),
                # A draft's id must be non-zero and fit in 32 signed bits.
                zlib.crc32(key.encode()) >> 1 or 1,
                draft.text,
                message_thread_id=topic_of(place),
                entities=entities_of(draft),
                api_kwargs={"can_stop": True},
            )
        except InvalidToken as error:
            if failures.is_unknown_method(error):
                raise BadContent("this Bot API server has no drafts") from None
            raise

    async def upload(self, place: Place, name: str, data: bytes, caption: str) -> None:
        if not 0 < len(data) <= UPLOAD_BYTES:
            raise BadContent("Telegram takes no empty file, and none over 50 MB")
        shown = render_caption(caption) if caption.strip() else None
        async with self._attempt(UPLOAD_TIMEOUT):
            await self._bot.send_document(
                chat_of(place),
                data,
                filename=re.sub(r"[\x00-\x1f\ud800-\udfff]", "_", name).strip() or "file",
                caption=shown.text if shown else None,
                caption_entities=entities_of(shown) if shown else None,
                message_thread_id=topic_of(place),
                disable_content_type_detection=True,
                write_timeout=None,
            )

    async def download(self, file: Attachment, most: int) -> bytes:
        if self._connected is None:
            raise Unavailable("not connected to Telegram")
        return await files.download(self._connected, file.id, most)

    async def earlier(self, place: Place, before: Ref, most: int) -> list[Quote]:
        return self._recent.before(place, before)[-most:]

    async def channel_name(self, channel: str) -> str | None:
        try:
            async with self._attempt(CONNECT_TIMEOUT):
                chat = await self._bot.do_api_request("getChat", {"chat_id": int(channel.partition(":")[2])})
        except DeliveryError as error:
            log.info("Telegram did not name %s: %s", channel, error)
            return None
        return content.name(chat) or None

    async def account_name(self, account: str) -> str | None:
        return await self.channel_name(account)  # A person's id is also that of their direct chat.

    @asynccontextmanager
    async def _attempt(self, seconds: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(seconds):
                yield
        except DeliveryError:
            raise
        except Exception as error:  # The library can raise any type of error for a proxy's unexpected answer.
            if not failures.is_unchanged(error):
                raise failures.delivery_error(error, self._why(error)) from None

    def _why(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return "no answer in time"
        return self._mask(str(error) or type(error).__name__)[:300]

    def _mask(self, text: str) -> str:
        """Mask secrets in any letter case. An error page may quote our URL with the token's colon escaped."""
        for secret in filter(None, (self._token.partition(":")[2], self._secret)):
            text = re.sub(re.escape(secret), "[secret]", text, flags=re.I)
        return text


# Drafts and typing share a limit of 20 calls in 5 s and 40 in 30 s per chat. Each gets a fixed share of it.
def _draft_limits(place: Place) -> tuple[Limit, ...]:
    return (Limit(f"{place.channel}/drafts", 5, 5),)


def _typing_limits(place: Place) -> tuple[Limit, ...]:
    chat = Limit(f"{place.channel}/typing", 10 if chat_of(place) > 0 else 20, 30)
    return chat, Limit(f"{place.channel}/{place.thread}/typing", 1, 0.5)


def _request(connections: int, trust: ssl.SSLContext) -> HTTPXRequest:
    # Few idle connections are kept, because httpx's work for each request grows with their square.
    limits = httpx.Limits(max_connections=connections, max_keepalive_connections=8)
    # Each call has our own overall deadline, because a slow trickle of bytes never triggers a read timeout.
    return HTTPXRequest(
        read_timeout=None,
        write_timeout=None,
        connect_timeout=CONNECT_TIMEOUT,
        httpx_kwargs={"verify": trust, "limits": limits},
    )


def _quieten_libraries() -> None:
    """Raise the libraries' log levels, because they log URLs and error pages that hold the token."""
    logging.getLogger("httpx").setLevel(logging.WARNING)
    logging.getLogger("telegram.Bot").setLevel(logging.WARNING)
    logging.getLogger("telegram.request.BaseRequest").setLevel(logging.CRITICAL)
    warnings.filterwarnings(
        "ignore", "Please use 'Bot.get(Updates|Chat|ChatMember)'|.*attribute `retry_after`"
    )


async def _look_ahead(me: parse.Me, accept: Accept, update: parse.Json) -> None:
    arrival = None
    with suppress(Exception):  # An unreadable update is reported when its turn comes.
        arrival = parse.arrival(update, me)
    if isinstance(arrival, Message):
        await accept(HeldBack(arrival))
