"""The tests' fakes, with stopwatches, and with room for many people."""

import asyncio
import itertools
import time
from dataclasses import dataclass, field

from tests.fakes.model import FakeModel
from tests.fakes.telegram import FakeTelegram

PEOPLE = range(2001, 4001)
_WORDS = ("the", "api", "pod", "was", "slow", "and", "then", "came", "back")


@dataclass
class Exchange:
    """One request and its answer. Times are `time.monotonic()`, or 0 until they have happened."""

    tag: str
    deltas: list
    pause: float
    times: dict = field(default_factory=dict)
    shown: dict = field(default_factory=dict)  # the latest text of each of its bubbles
    done: asyncio.Event = field(default_factory=asyncio.Event)

    def mark(self, name):
        self.times.setdefault(name, time.monotonic())

    def between(self, first, second):
        return self.times[second] - self.times[first]

    @property
    def intact(self):
        return "".join("".join(self.shown.values()).split()) == "".join("".join(self.deltas).split())


class Telegram(FakeTelegram):
    def __init__(self):
        super().__init__()
        self.exchanges, self.offered = {}, {}  # by chat; by update id
        self._people, self._tags = iter(PEOPLE), itertools.count()

    def newcomer(self):
        return next(self._people)

    def place_of(self, person):
        return self._open(person)

    def type(self, person, text):
        """In their direct chat. Returns the update's id."""
        place = self.place_of(person)
        sender = {"id": person, "is_bot": False, "first_name": f"P{person}"}
        return self.push(place, message=self._add(place, sender, text=text)).raw["update_id"]

    def ask(self, person, deltas, pause):
        tag = f"q{next(self._tags)}q"
        words = [f" {word}" for word in itertools.islice(itertools.cycle(_WORDS), deltas - 2)]
        words[40::40] = [".\n\nThe"] * len(words[40::40])
        self.exchanges[person] = exchange = Exchange(tag, [f"start{tag}", *words, f" end{tag}"], pause)
        self.type(person, f"Tell me about {tag}")
        return exchange

    async def _api_getUpdates(self, request, asked):
        updates = await super()._api_getUpdates(request, asked)
        for update in updates:
            self.offered.setdefault(update["update_id"], time.monotonic())
            if exchange := self.exchanges.get(update["message"]["chat"]["id"]):
                exchange.mark("offered")
        return updates

    async def _api_sendMessageDraft(self, request, asked):
        self._shown(asked, None, time.monotonic())
        return await super()._api_sendMessageDraft(request, asked)

    async def _api_sendMessage(self, request, asked):
        at, message = time.monotonic(), await super()._api_sendMessage(request, asked)
        self._shown(asked, message, at)
        return message

    async def _api_editMessageText(self, request, asked):
        at, message = time.monotonic(), await super()._api_editMessageText(request, asked)
        self._shown(asked, message, at)
        return message

    def _shown(self, asked, message, at):
        if not (exchange := self.exchanges.get(int(asked["chat_id"]))):
            return
        if f"start{exchange.tag}" in asked["text"]:
            exchange.times.setdefault("visible", at)
        if message and "visible" in exchange.times:
            exchange.shown[message["message_id"]] = asked["text"]
            if f"end{exchange.tag}" in asked["text"]:
                exchange.times.setdefault("final", at)
                exchange.done.set()


class LenientTelegram(Telegram):
    """For a peer, which need not keep sayso's own rules on markup, previews and methods."""

    def _check_arguments(self, method, asked):
        pass

    def _look(self, asked):
        return {"text": asked["text"]}

    async def _api_deleteWebhook(self, request, asked):
        return True

    _api_setMessageReaction = _api_setMyCommands = _api_sendChatAction = _api_deleteWebhook


class Model(FakeModel):
    def __init__(self, chat):
        super().__init__()
        self._chat = chat

    async def _stream(self, http, response, out, reply):
        self.requests.clear()  # thousands would be kept
        asked = "\n".join(out.request.users[-2:])
        exchange = next((each for each in self._chat.exchanges.values() if each.tag in asked), None)
        if not exchange:
            return await super()._stream(http, response, out, reply)
        exchange.mark("requested")
        first, *middle, last = out.text(exchange.deltas)
        await response.prepare(http)
        await response.write(b"".join(out.start()))
        await asyncio.sleep(5 * exchange.pause)  # no model answers at once
        exchange.mark("first delta")
        for event in (first, *middle):
            await response.write(event)
            await asyncio.sleep(exchange.pause)
        exchange.mark("last delta")
        return await response.write(b"".join([last, *out.finish()]))
