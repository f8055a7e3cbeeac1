"""One conversation in an editor. It shows the outbox's events directly, without making bubbles of them."""

import asyncio
import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from secrets import token_hex
from typing import Protocol

from acp import Client, RequestError, schema

from hosts.delivery.refs import Refs
from hosts.formatting import wording
from hosts.ide import render
from hosts.ide.parse import Request
from runtime.protocol import (
    Activity,
    Arrival,
    Attachment,
    Draft,
    Event,
    Failure,
    Message,
    Outbox,
    OutboxItem,
    Place,
    Press,
    Prompt,
    Quote,
    Ref,
    Said,
    Sender,
    StoreUnavailable,
    Unavailable,
)
from runtime.util.typed_answers import button_value

log = logging.getLogger(__name__)

CHANNEL = "ide:local"
_CHUNK_INTERVAL = 0.03  # seconds
_AT_LIMIT: Mapping[str, schema.StopReason] = {"steps": "max_turn_requests", "output": "max_tokens"}
_ALONE = (
    "Your answer alone cannot settle {}, and nobody else can be asked from an editor, so I am stopping. "
    "The call has not run. Ask in a chat that its approvers are in."
)


@dataclass(frozen=True)
class Standing:
    has_turn: bool
    asks: str  # This is the code of the open prompt, if there is one.


class Records(Protocol):
    """What a session needs from the runtime."""

    async def accept(self, arrival: Arrival) -> None: ...

    async def keep(self) -> None:
        """Store the conversation, so that it can be loaded even if nothing is ever said in it."""

    async def standing(self) -> Standing: ...

    async def transcript(self) -> Sequence[tuple[str, Event]]: ...

    async def results(self, ids: Sequence[str]) -> Mapping[str, str]: ...


class Session:
    outbox: Outbox
    records: Records  # Both are set after the runtime is built, because the runtime needs this object first.

    def __init__(self, client: Client, name: str, user: Sender) -> None:
        self.place, self._client, self._user = Place(CHANNEL, name), client, user
        self.started = asyncio.Event()  # This is set once the runtime is ready.
        self._known = asyncio.Event()  # This is set once the editor knows about this session.
        self._opening: list[render.Update | schema.AvailableCommandsUpdate] = []
        self._screen, self._refs = render.Screen(), Refs()
        self._nudge, self._stored = asyncio.Event(), True
        self._draft: Draft | None = None
        self._files: dict[str, bytes] = {}
        self._waiting: list[asyncio.Future[schema.StopReason]] = []
        self._arriving = 0  # This counts the prompts that are still being stored.
        self._reason: schema.StopReason = "end_turn"
        self._has_turn = self._stopping = False
        # Dialogs are kept by code until their prompt closes.
        self._dialogs: dict[str, asyncio.Task[None]] = {}
        self._typed = ""  # This is the code of a question that waits for a typed answer.
        self._since: datetime | None = None

    # For the agent

    async def replay(self) -> None:
        for slot, event in await self.records.transcript():
            if not (isinstance(event, Prompt) and not event.outcome):
                # An open prompt is about to be asked again.
                await self._send(self._screen.show(slot, event, await self._results(event)))

    def begin(self, commands: list[schema.AvailableCommand], remarks: Sequence[str]) -> None:
        update = schema.AvailableCommandsUpdate(
            session_update="available_commands_update", available_commands=commands
        )
        self._opening = [update, *(self._screen.say(wording.plain(text)) for text in remarks)]
        self._known.set()

    async def prompt(self, request: Request) -> schema.StopReason:
        """Returns once the turn has ended, or needs an answer that must be typed."""
        takes_files = not (request.is_command or self._typed)
        files = {token_hex(8): file for file in request.files} if takes_files else {}
        self._files |= {key: data for key, (_, data) in files.items()}
        attached = tuple(Attachment(key, name, len(data)) for key, (name, data) in files.items())
        self._screen.new_message()
        self._has_turn, self._stopping = True, False
        self._arriving += 1
        try:
            await self.records.accept(self._message(request.text, attached, echo=True))
            if request.files and not takes_files:
                await self._say("Attachments are no part of a command or an answer, so I left them out.")
        finally:
            self._arriving -= 1
            self.wake(self.place)
        ended: asyncio.Future[schema.StopReason] = asyncio.get_running_loop().create_future()
        self._waiting.append(ended)
        return await ended

    async def cancel(self) -> None:
        if self._has_turn or self._waiting:
            self._reason = "cancelled"
            await self._stop()

    # For the runtime

    @property
    def busy(self) -> bool:
        return any(not ended.done() for ended in self._waiting)

    def wake(self, place: Place) -> None:
        self._stored = True
        self._nudge.set()

    def draft(self, place: Place, draft: Draft | None) -> None:
        self._draft = draft
        self._nudge.set()

    def taken(self, place: Place, message: Ref) -> None:
        self._has_turn = True

    def cut_short(self, place: Place, at: datetime) -> None:
        """Do nothing, because an editor gets a whole message at once."""

    def listening_since(self, host: str) -> datetime | None:
        return self._since

    def not_stored(self, place: Place, *, tell: bool) -> None:
        self._since = None  # The lost message may have been a denial, so silence must not count as approval.

    def stop_not_stored(self, place: Place) -> None:
        self._since = None

    async def download(self, place: Place, file: Attachment, most: int) -> bytes:
        if file.id not in self._files:
            raise Unavailable("it was lost when the editor closed")
        return self._files.pop(file.id)

    async def earlier(self, place: Place, before: Ref, most: int) -> list[Quote]:
        return []  # Nobody else writes in an editor's conversation.

    async def membership(self, account: str) -> None:
        return None

    async def group_members(self, group: str) -> list[str]:
        raise Unavailable("an editor has no user groups")

    def tell_privately(self, place: Place, account: str, text: str) -> None:
        return  # Nobody else writes in an editor's conversation.

    async def watch(self) -> None:
        self.started.set()
        await self._known.wait()
        with suppress(ConnectionError):  # If the editor has gone, the rest stays in the outbox.
            await self._send(self._opening)
            while True:
                self._nudge.clear()
                if self._stored:
                    await self._catch_up()
                    continue
                if draft := self._draft:
                    await self._send(self._screen.grow(draft.slot, draft.text()))
                    await asyncio.sleep(_CHUNK_INTERVAL)
                await self._nudge.wait()

    async def close(self, grace: float) -> None:
        """Close the dialogs. Events that were not shown wait for the next load."""
        for task in self._dialogs.values():
            task.cancel()
        await asyncio.gather(*self._dialogs.values(), return_exceptions=True)

    async def _catch_up(self) -> None:
        self._stored = False
        item = await self.outbox.next(self.place)
        while item:
            item = await self._deliver(item)
        standing = await self.records.standing()
        if self._stored or self._arriving:
            return  # `standing` may be ahead of what has been shown, or out of date.
        self._has_turn, self._stopping = standing.has_turn, self._stopping and standing.has_turn
        if not standing.has_turn or (standing.asks and standing.asks == self._typed):
            while self._waiting:
                if not (ended := self._waiting.pop()).done():
                    ended.set_result(self._reason)
            self._reason = "end_turn"

    async def _deliver(self, item: OutboxItem) -> OutboxItem | None:
        event, shown = item.event, ""
        if not isinstance(event, Said):  # The editor shows the person's own message itself.
            await self._send(self._screen.show(item.slot, event, await self._results(event)))
        if isinstance(event, Failure) and event.limit and self._reason != "cancelled":
            self._reason = _AT_LIMIT[event.limit]
        if isinstance(event, Prompt):
            shown = render.as_shown(event)
            self._follow(event)
        return await self.outbox.delivered(self.place, item, self._refs.next(), shown, self.place.thread, {})

    def _follow(self, prompt: Prompt) -> None:
        if prompt.outcome:
            self._typed = "" if self._typed == prompt.code else self._typed
            if dialog := self._dialogs.pop(prompt.code, None):
                dialog.cancel()  # This asks the editor to close the dialog, and drops a late answer.
        elif prompt.options == ():
            self._typed = prompt.code
        elif prompt.code not in self._dialogs:
            self._since, self._has_turn = datetime.now(UTC), True
            self._dialogs[prompt.code] = asyncio.create_task(self._ask(prompt))

    async def _ask(self, prompt: Prompt) -> None:
        call, options = render.dialog(prompt)
        try:
            reply = await self._client.request_permission(
                session_id=self.place.thread, tool_call=call, options=options
            )
        except (RequestError, ValueError) as error:
            log.warning("The editor did not answer %s: %s", prompt.code, error)
            return await self._give_up(f"The editor gave no answer to {prompt.code}, so I am stopping.")
        except ConnectionError:
            self._since = None
            return None
        if not isinstance(reply.outcome, schema.AllowedOutcome) or reply.outcome.option_id == render.STOP:
            self._since = None
            return await self.cancel()
        if (choice := reply.outcome.option_id) not in [option.option_id for option in options]:
            return await self._give_up(f"That was none of the choices for {prompt.code}, so I am stopping.")
        if choice == render.IN_WORDS:
            self._typed = prompt.code
            await self._say("Send your answer as a message.")
            return self.wake(self.place)
        return await self._vote(prompt, int(choice))

    async def _vote(self, prompt: Prompt, choice: int) -> None:
        # A vote is only held until the prompt's delivery is recorded, so wait, in order to see whether it
        # counts.
        await self._all_shown()
        await self._accept_until_stored(
            Press(_key(), self.place, self._user, button_value(choice, prompt.code))
        )
        if (await self.records.standing()).asks == prompt.code:
            self._since = None
            await self._all_shown()  # The runtime's own explanation is shown first.
            await self._give_up(_ALONE.format(prompt.code))

    async def _all_shown(self) -> None:
        while await self.outbox.next(self.place):
            await asyncio.sleep(_CHUNK_INTERVAL)

    async def _give_up(self, why: str) -> None:
        """Stop the turn. An open prompt would block the editor, and one with a veto window would then run."""
        self._since = None
        await self._say(why)
        await self._stop()

    async def _stop(self) -> None:
        if not self._stopping:
            self._stopping = True
            await asyncio.shield(self._accept_until_stored(self._message("!stop")))

    async def _accept_until_stored(self, arrival: Arrival) -> None:
        """Retry through a database outage, because an editor never sends a click again."""
        while True:
            with suppress(StoreUnavailable):
                return await self.records.accept(arrival)
            await asyncio.sleep(1)

    def _message(self, text: str, files: tuple[Attachment, ...] = (), echo: bool = False) -> Message:
        ref = self._refs.next()
        # An editor expects each prompt to have a turn of its own.
        return Message(
            _key(), self.place, self._user, text, ref, True, "bot", files=files, echo=echo, may_steer=False
        )

    async def _results(self, event: Event) -> Mapping[str, str]:
        return await self.records.results([c.id for c in event.calls]) if isinstance(event, Activity) else {}

    async def _say(self, text: str) -> None:
        with suppress(ConnectionError):
            await self._send([self._screen.say(wording.plain(text))])

    async def _send(self, updates: Iterable[render.Update | schema.AvailableCommandsUpdate]) -> None:
        for update in list(updates):
            await self._client.session_update(session_id=self.place.thread, update=update)


def _key() -> str:
    return f"ide:{token_hex(12)}"
