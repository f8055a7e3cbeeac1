"""Each channel's policy and grants, for admins."""

from datetime import datetime

from pydantic import BaseModel
from sqlmodel import select

from runtime.approvals import grants
from runtime.protocol import Message, Notice, Place, Ref
from runtime.service.base import NotFound, Refused, in_transaction, reading
from runtime.service.console.base import ConsoleService
from runtime.service.console.names import Named
from runtime.service.conversation import ConversationService
from runtime.settings import Effect, Mode
from runtime.store import tables
from runtime.store.transactions import Tx
from runtime.util.durations import format_duration, parse_duration


class Verdict(BaseModel):
    effect: Effect
    why: str


class Channels(Named):
    channels: list[str]
    tools: list[str]


class FileRule(BaseModel):
    id: str
    effect: Effect
    tool: str
    match: str | None
    reason: str


class Grant(BaseModel):
    id: int
    change: str
    by: str
    expires_at: datetime | None
    uses: int
    in_force: bool


class Policy(Named):
    channel: str
    mode: Mode
    locked: bool
    approvers: list[str]
    quorum: int
    self_approval: bool
    timeout_seconds: float
    presets: list[str]
    rules: list[FileRule]
    grants: list[Grant]


class PolicyService(ConsoleService):
    @reading
    def channels(self, tx: Tx) -> Channels:
        return Channels(channels=self._channels(tx), tools=list(tx.app.tools))

    @reading
    def policy(self, tx: Tx, channel: str) -> Policy:
        view = self._in_channel(tx, channel).policy()
        return Policy(
            channel=channel,
            mode=view.policy.mode,
            locked=view.locked,
            approvers=list(view.requirements.quorums[0].approvers),
            quorum=view.requirements.quorums[0].needed,
            self_approval=view.requirements.self_approval,
            timeout_seconds=view.requirements.timeout.total_seconds(),
            presets=list(view.policy.presets),
            rules=[FileRule(**dict(rule)) for rule in view.policy.rules if rule.from_file],
            grants=[
                Grant(
                    **grant.model_dump(include={"id", "expires_at", "uses"}),
                    change=grants.describe(grant),
                    by=grant.by.name,
                    in_force=grant not in view.idle,
                )
                for grant in (*view.grants, *view.idle)
            ],
        )

    @in_transaction
    def grant(
        self,
        tx: Tx,
        channel: str,
        typed: str,
        *,
        mode: Mode | None,
        effect: Effect | None,
        tool: str,
        match: str | None,
        lasts: str | None,
    ) -> int | None:
        """Return the grant's id, or None if it was put to the approvers. `typed` is for the audit log."""
        service = self._in_channel(tx, channel, typed)
        if bool(mode) == bool(effect) or bool(effect) != bool(tool) or (mode and match):
            raise Refused("Give either `mode`, or `effect` and `tool`.")
        try:
            duration = None if lasts is None else parse_duration(lasts)
        except ValueError as error:
            raise Refused(str(error)) from None
        if not (made := service.change(grants.Change(mode, effect, tool, match, duration))):
            return None
        period = f" for {format_duration(duration)}" if duration else ""
        text = f"{self._sender.name} changed this channel's policy{period}:"
        service.reply(Notice(text, grants.describe(made)))
        return made.id

    @in_transaction
    def revoke(self, tx: Tx, channel: str, grant: str) -> bool:
        """Return False if the removal was put to the approvers."""
        service = self._in_channel(tx, channel, f"remove {grant}")
        removed, _ = service.remove(grant)
        if removed:
            text = f"{self._sender.name} removed a change to this channel's policy:"
            service.reply(Notice(text, grants.describe(removed[0])))
        return bool(removed)

    @in_transaction
    def test(self, tx: Tx, channel: str, tool: str, text: str) -> Verdict:
        verdict = self._in_channel(tx, channel).test(tool, text)
        return Verdict(effect=verdict.effect, why=verdict.why)

    def _channels(self, tx: Tx) -> list[str]:
        self._require_admin(tx)
        seen = {
            *tx.all(select(tables.Conversation.channel).distinct()),
            *tx.all(select(tables.Grant.channel)),
        }
        named = {*seen, *tx.app.settings.channels, self._channel}
        return sorted(channel for channel in named if Place(channel).host in tx.app.hosts)

    def _in_channel(self, tx: Tx, channel: str, typed: str = "") -> ConversationService:
        """Act as if the person had typed this text in that channel."""
        service = ConversationService(
            tx, Message("", Place(channel), self._sender, typed, Ref("", 0, tx.now))
        )
        if typed and not self._is_admin(tx):
            service.note_refusal("policy.refused", "Only an admin can change the policy.")
        if channel not in self._channels(tx):
            raise NotFound("No channel that I know has that id.")
        return service
