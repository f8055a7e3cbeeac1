"""Each channel's policy and grants, for admins."""

import shlex
from dataclasses import dataclass, replace
from datetime import datetime

from pydantic import BaseModel, Field
from sqlmodel import select

from runtime.approvals import grants
from runtime.approvals.grants import Change
from runtime.execution import chat_policy_changes
from runtime.policy import words
from runtime.protocol import Message, Notice, Place, Ref
from runtime.service.base import Forbidden, NotFound, Refused, in_transaction, reading
from runtime.service.commands.typed_text import as_typed, unformat, unquote
from runtime.service.commands.typed_times import read_duration
from runtime.service.console.base import ConsoleService
from runtime.service.console.names import Named
from runtime.service.console.replay import Replay, replay_recent
from runtime.service.conversation import ConversationService
from runtime.settings import Effect, Mode
from runtime.store import tables
from runtime.store.transactions import Tx
from runtime.util.durations import format_duration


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
    freezes: list[str] = Field(description="While one lasts, every change asks, whatever the rest says")


@dataclass(frozen=True)
class AskedChange:
    mode: Mode | None
    effect: Effect | None
    tool: str
    match: str | None
    exact: bool
    lasts: str | None


class Preview(BaseModel):
    change: str
    exact: bool = Field(description="`match` is a whole command line, so send `exact` when you save it")
    allows_all: bool = Field(
        description="It is an allow rule with no pattern, or with one that matches anything"
    )
    lasts_seconds: float | None
    needs_approvers: bool
    exists: bool = Field(description="The same change is in force already")
    replay: Replay


class PolicyService(ConsoleService):
    @reading
    def channels(self, tx: Tx) -> Channels:
        return Channels(channels=self._channels(tx), tools=list(tx.app.tools))

    @reading
    def policy(self, tx: Tx, channel: str) -> Policy:
        service = self._in_channel(tx, channel)
        view = service.policy()
        return Policy(
            channel=channel,
            mode=view.policy.mode,
            locked=view.locked,
            freezes=service.freezes(),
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

    @reading
    def preview(self, tx: Tx, channel: str, asked: AskedChange) -> Preview:
        """Check a change and replay recent calls under it. Nothing is stored."""
        self._in_channel(tx, channel)
        if tx.app.settings.channel(channel).locked:
            raise Forbidden("This channel's policy is locked. Only the config file can change it.")
        change = _change(asked)
        if _is_whole_line(change):
            change = replace(change, exact=True)
        try:
            chat_policy_changes.check(tx, channel, change)
        except ValueError as error:
            raise Refused(str(error)) from None
        asks = grants.needs_approvers(tx.app.settings, channel, change)
        return Preview(
            change=grants.describe(change),
            exact=change.exact,
            allows_all=change.effect == "allow" and change.match in (None, "*", "**", "**/*"),
            lasts_seconds=change.lasts.total_seconds() if change.lasts else None,
            needs_approvers=asks or grants.overrides_restriction(tx, channel, change),
            exists=any(grants.is_same_change(grant, change) for grant in grants.in_force(tx, channel)),
            replay=replay_recent(tx, channel, change),
        )

    @in_transaction
    def grant(self, tx: Tx, channel: str, typed: str, asked: AskedChange) -> int | None:
        """Return the grant's id, or None if it was put to the approvers. `typed` is for the audit log."""
        service = self._in_channel(tx, channel, typed)
        if not (made := service.change(_change(asked))):
            return None
        period = f" for {format_duration(made.expires_at - tx.now, rounded=True)}" if made.expires_at else ""
        text = f"{self._sender.name} changed this channel's policy{period}:"
        service.reply(Notice(text, grants.describe(made)))
        return made.id

    @in_transaction
    def revoke(self, tx: Tx, channel: str, grant: str) -> str:
        """Return a sentence that says what came of it."""
        service = self._in_channel(tx, channel, f"remove {grant}")
        removed, _ = service.remove(grant)
        if not removed:
            return "This loosens the policy, so it was put to the channel's approvers."
        text = f"{self._sender.name} removed a change to this channel's policy:"
        service.reply(Notice(text, grants.describe(removed[0])))
        why = _still_allowed(tx, service, removed[0])
        return f"Removed, but such a call still runs unasked, because {why}" if why else "Removed."

    @reading
    def test(self, tx: Tx, channel: str, tool: str, text: str) -> Verdict:
        verdict = self._in_channel(tx, channel).test(tool, _as_meant(tool, text))
        return Verdict(effect=verdict.effect, why=verdict.why)

    def _channels(self, tx: Tx, only: str | None = None) -> list[str]:
        self._require_admin(tx)
        named = {*tx.app.settings.channels, self._channel}
        for column in (tables.Conversation.channel, tables.Grant.channel):
            query = select(column)
            named.update(tx.all(query.distinct() if only is None else query.where(column == only).limit(1)))
        return sorted(channel for channel in named if Place(channel).host in tx.app.hosts)

    def _in_channel(self, tx: Tx, channel: str, typed: str = "") -> ConversationService:
        """Act as if the person had typed this text in that channel."""
        service = ConversationService(
            tx, Message("", Place(channel), self._sender, typed, Ref("", 0, tx.now))
        )
        if typed and not self._is_admin(tx):
            service.note_refusal("policy.refused", "Only an admin can change the policy.")
        if channel not in self._channels(tx, only=channel):
            raise NotFound("No channel that I know has that id.")
        return service


def _change(asked: AskedChange) -> Change:
    mode, effect, tool, match = asked.mode, asked.effect, asked.tool, asked.match
    if bool(mode) == bool(effect) or bool(effect) != bool(tool) or (mode and (match or asked.exact)):
        raise Refused("Give either `mode`, or `effect` and `tool`.")
    try:
        lasts = None if asked.lasts is None else read_duration(asked.lasts.lower().removeprefix("for "))
    except ValueError as error:
        raise Refused(f"{error}.") from None
    if match is not None and not (match := _as_meant(tool, match)):
        raise Refused("The pattern is empty.")
    return Change(mode, effect, tool, match, lasts, exact=asked.exact)


def _as_meant(tool: str, text: str) -> str:
    """Chat and the page show a pattern in quotes. If they were kept, the rule would match nothing."""
    text = unformat(text.strip())
    return unquote((as_typed(text) if tool == "shell" else text).strip()).strip()


def _is_whole_line(change: Change) -> bool:
    """Whether this allows a shell line that no pattern can stand for, such as one with a pipe."""
    if change.effect != "allow" or change.tool != "shell" or not change.match or "*" in change.match:
        return False
    try:
        shlex.split(change.match)
    except ValueError:
        return False
    return not words.split(change.match)


def _still_allowed(tx: Tx, service: ConversationService, removed: tables.Grant) -> str:
    """Return why what an allow rule covered runs unasked without it, or an empty string."""
    if removed.effect != "allow" or removed.tool not in tx.app.tools:
        return ""
    example = removed.match or "example"
    verdict = service.test(removed.tool, example if removed.digest else example.replace("*", "example"))
    return verdict.why if verdict.effect == "allow" else ""
