"""Seeing freezes and, for admins, setting and lifting them under the same rules as in chat."""

import re
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from runtime.approvals import freezes, prompts
from runtime.execution import unfreezing
from runtime.protocol import Choice, Message, Place, Ref
from runtime.service.base import NotFound, Refused, in_transaction, reading
from runtime.service.commands.typed_times import read_end
from runtime.service.console.base import ConsoleService
from runtime.service.console.names import Named
from runtime.service.console.open_channels import open_channels
from runtime.service.conversation import ConversationService
from runtime.store import tables
from runtime.store.transactions import Tx

_CONVERSATION = "freezes"  # A request to lift a freeze is a turn in this conversation of the admin's.
_ENDS = re.compile(r"(?:(for|until|till?)\s+)?(.*)", re.IGNORECASE | re.DOTALL)

Lifting = Literal["lifted", "asked", "approved"]


class LiftRequest(BaseModel):
    code: str
    by: str
    yours: bool


class Freeze(BaseModel):
    id: int
    label: str = Field(description='A label, "all", or empty for one channel')
    channels: list[str] = Field(description='It is announced in these. "all" covers every other too')
    reason: str
    by: str
    ends_at: datetime
    lifting: LiftRequest | None = Field(description="For admins, the open prompt that asks to lift it")


class Freezes(Named):
    freezes: list[Freeze]
    labels: list[str] = Field(description="An admin can freeze these")
    channels: list[str] = Field(description="An admin can freeze any one of these")
    zone: str = Field(description="A time with no zone is read in this one")


class Frozen(Named):
    freeze: Freeze
    left_out: str = Field(description="Other channels with this label are not frozen")


class FreezesService(ConsoleService):
    @reading
    def freezes(self, tx: Tx) -> Freezes:
        settings, channels = tx.app.settings, list(open_channels(tx, self._sender))
        every, zone = freezes.in_force(tx), settings.schedules.timezone
        if self._is_admin(tx):
            labels = sorted({own.label for own in settings.channels.values() if own.label})
            shown = [_shown(each, each.channels, self._lift_request(tx, each)) for each in every]
            return Freezes(freezes=shown, labels=labels, channels=channels, zone=zone)
        covering = {each.id for channel in ("", *channels) for each in freezes.covering(tx, channel)}
        shown = [
            _shown(each, [channel for channel in each.channels if channel in channels])
            for each in every
            if each.id in covering
        ]
        return Freezes(freezes=shown, labels=[], channels=[], zone=zone)

    @in_transaction
    def freeze(self, tx: Tx, label: str, channel: str, ends: str, reason: str) -> Frozen:
        service = self._saying(tx, f"!freeze {label or channel} {ends} {reason}", channel)
        admin = service.admin_controls("freeze.refused", "Only an admin can freeze changes.")
        if bool(label) == bool(channel):
            raise Refused("Nothing was frozen. Give either `label` or `channel`.")
        if channel and channel not in open_channels(tx, self._sender):
            raise NotFound("Nothing was frozen, because no channel that I know has that id.")
        started = admin.freeze(label, _read_end(ends, admin.zone, tx.now), reason)
        return Frozen(freeze=_shown(started, started.channels), left_out=admin.left_out_of(started))

    @in_transaction
    def lift(self, tx: Tx, number: int) -> Lifting:
        service = self._saying(tx, f"!unfreeze {number}")
        admin = service.admin_controls("freeze.refused", "Only an admin can lift a freeze.")
        if not (chosen := [each for each in freezes.in_force(tx) if each.id == number]):
            raise NotFound("No freeze has that id. It may have ended.")
        if admin.lift_alone(chosen):
            return "lifted"
        if not (request := self._lift_request(tx, chosen[0])):
            if not service.ask_to_lift(chosen):
                raise Refused("Nothing changed: a limit kept it from being put to a second admin.")
        elif not request.yours:
            service.answer(Choice.APPROVE, request.code, verdict=True)
            if unfreezing.waiting_for(tx, chosen):
                raise Refused(f"Your approval did not count. Decide {request.code} under Approvals.")
            return "approved"
        return "asked"

    def _lift_request(self, tx: Tx, freeze: tables.Freeze) -> LiftRequest | None:
        if not (approval := unfreezing.waiting_for(tx, [freeze])):
            return None
        turn = prompts.origin(tx, approval)[1]
        return LiftRequest(code=approval.code, by=turn.sender.name, yours=turn.person == self._person(tx))

    def _saying(self, tx: Tx, text: str, channel: str = "") -> ConversationService:
        """Act as if the person had typed the text in that channel, or else in their own conversation."""
        place = Place(channel) if channel else Place(self._channel, _CONVERSATION)
        message = Message("", place, self._sender, text, Ref("", 0, tx.now), direct=not channel)
        return ConversationService(tx, message)


def _read_end(text: str, zone: str, now: datetime) -> datetime:
    """Read a length of time or a moment, as `!freeze` does. The word "for" or "until" may be left out."""
    found, problem = _ENDS.fullmatch(text.strip()), ""
    assert found
    for word in [found[1]] if found[1] else ["for", "until"]:
        try:
            ends_at, rest = read_end(word, found[2], zone, now)
        except ValueError as error:
            problem = str(error)
            continue
        if not rest:
            return ends_at
        problem = f'I cannot read "{rest[:40]}" as part of a time.'
        break
    raise Refused(f"Nothing was frozen. {problem}")


def _shown(freeze: tables.Freeze, channels: list[str], lifting: LiftRequest | None = None) -> Freeze:
    facts = freeze.model_dump(include={"id", "reason", "ends_at"})
    return Freeze(**facts, label=freeze.scope, channels=channels, by=freeze.by.name, lifting=lifting)
