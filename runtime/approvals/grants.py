"""Combines the config file's policy with the changes made in chat, which are called grants."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, cast

from sqlmodel import col, select

from runtime.approvals.requirements import first_set, requirements_for
from runtime.audit import audit_log, chain
from runtime.calls import as_pairs
from runtime.conversations import outbox
from runtime.policy import words
from runtime.policy.contract import Policy, Rule, Subject
from runtime.protocol import Notice, Place, Sender
from runtime.settings import Effect, Mode, Settings
from runtime.store.tables import Grant
from runtime.store.transactions import Tx, param

_IN_CHANNEL = select(Grant).filter_by(channel=param("channel")).order_by(col(Grant.id))
_LOOSENESS = {"read-only": 0, "ask": 1, "auto": 2}
REMEMBERED_FOR = timedelta(hours=1)
# A grant with this as its digest covers one whole shell line, whatever is in the files that it names.
WHOLE_LINE = "line"


@dataclass(frozen=True)
class Change:
    """A change asked for in chat. It sets a mode, adds a rule, or removes grants."""

    mode: Mode | None = None
    effect: Effect | None = None
    tool: str = ""
    match: str | None = None
    lasts: timedelta | None = None
    removes: tuple[int, ...] = ()
    exact: bool = False  # `match` is one whole shell line, and not a pattern.


def file_policy(settings: Settings, channel: str) -> Policy:
    own, shared = settings.channel(channel), settings.policy
    rules = [*shared.rules, *own.rules]
    return Policy(
        mode=own.mode or shared.mode or "ask",
        rules=tuple(Rule(id=f"file-{number}", **dict(rule)) for number, rule in enumerate(rules, 1)),
        presets=tuple(first_set(own.presets, shared.presets, default=[])),
        preset_files=settings.preset_files,
    )


def _is_guarded(settings: Settings, channel: str) -> bool:
    """Whether the config file keeps one admin from loosening the channel alone."""
    return file_policy(settings, channel).mode == "read-only" or requirements_for(settings, channel).guarded


def needs_approvers(settings: Settings, channel: str, change: Change | Grant) -> bool:
    """Whether the change is looser than the config file, in a guarded channel."""
    return _is_guarded(settings, channel) and _loosens(file_policy(settings, channel).mode, change)


def guarded_restrictions(tx: Tx, channel: str) -> list[Grant]:
    """Return the grants that tighten a guarded channel, which only its approvers can lift."""
    if not _is_guarded(tx.app.settings, channel):
        return []
    applying = in_force(tx, channel)
    modes = [file_policy(tx.app.settings, channel).mode, *(grant.mode for grant in applying if grant.mode)]
    loosest = max(_LOOSENESS[mode] for mode in modes)
    return [g for g in applying if (_LOOSENESS[g.mode] < loosest if g.mode else g.effect != "allow")]


def overrides_restriction(tx: Tx, channel: str, change: Change) -> bool:
    """Whether the change sets a mode that is looser than one which only approvers can lift."""
    restrictions = guarded_restrictions(tx, channel) if change.mode else []
    return any(_loosens(cast(Mode, grant.mode), change) for grant in restrictions if grant.mode)


def ceiling(settings: Settings, channel: str) -> str:
    requirements = requirements_for(settings, channel)
    quorums = [[quorum.needed, *quorum.approvers] for quorum in requirements.quorums]
    return chain.digest([file_policy(settings, channel).mode, quorums, requirements.self_approval])


def _loosens(mode: Mode, change: Change | Grant) -> bool:
    return _LOOSENESS[change.mode] > _LOOSENESS[mode] if change.mode else change.effect == "allow"


def stored(tx: Tx, channel: str) -> list[Grant]:
    grants = tx.all(_IN_CHANNEL, channel=channel)
    return [grant for grant in grants if not grant.expires_at or grant.expires_at > tx.now]


def in_force(tx: Tx, channel: str) -> list[Grant]:
    """Return the grants that apply now. If the config file was tightened after a grant, the file wins."""
    return allowed_by_file(tx.app.settings, channel, stored(tx, channel))


def allowed_by_file(settings: Settings, channel: str, grants: Sequence[Grant]) -> list[Grant]:
    if settings.channel(channel).locked:
        return [grant for grant in grants if not _loosens(file_policy(settings, channel).mode, grant)]
    return [
        grant
        for grant in grants
        if not needs_approvers(settings, channel, grant) or grant.approved_under == ceiling(settings, channel)
    ]


def policy_of(settings: Settings, channel: str, grants: Sequence[Grant]) -> Policy:
    base = file_policy(settings, channel)
    mode = next((cast(Mode, grant.mode) for grant in reversed(grants) if grant.mode), base.mode)
    return replace(
        base, mode=mode, rules=base.rules + tuple(_rule(grant) for grant in grants if grant.effect)
    )


def _rule(grant: Grant) -> Rule:
    effect, exact = cast(Effect, grant.effect), bool(grant.digest)
    return Rule(
        id=str(grant.id), effect=effect, tool=grant.tool, match=grant.match, from_file=False, exact=exact
    )


def applies_to(grant: Grant, digest: str, fingerprints: Mapping[str, str] | None) -> bool:
    """Whether a grant covers a call. A remembered call must have the same arguments and unchanged files."""
    unchanged = fingerprints is None or fingerprints.items() <= set(grant.witnesses)
    return grant.digest in ("", WHOLE_LINE) or (grant.digest == digest and unchanged)


def exact_rule(subject: Subject) -> Rule:
    match = subject.command or (subject.paths[-1] if subject.paths else as_pairs(subject.pairs) or None)
    return Rule(id="", effect="allow", tool=subject.tool, match=match, from_file=False, exact=True)


def add(tx: Tx, place: Place, by: Sender, change: Change, **more: Any) -> Grant:
    """A change that is there already is replaced, so that removing the new grant really ends it."""
    if change.exact:
        more["digest"] = WHOLE_LINE
    if change.mode and not change.lasts:
        for earlier in stored(tx, place.channel):
            if earlier.mode:
                remove(tx, earlier, by)
    grant = Grant(
        host=tx.app.host_for(place),
        channel=place.channel,
        thread=place.thread,
        mode=change.mode or "",
        effect=change.effect or "",
        tool=change.tool,
        match=change.match,
        by=by,
        expires_at=tx.now + change.lasts if change.lasts else None,
        **more,
    )
    _replace_equals(tx, grant)
    _audit(tx, "policy.changed", tx.add(grant), by)
    if grant.expires_at:
        tx.effects.due.append(grant.expires_at)
    return grant


def is_same_change(one: Change | Grant, other: Change | Grant) -> bool:
    return _meaning(one) == _meaning(other)


def _meaning(change: Change | Grant) -> tuple[object, ...]:
    """A shell pattern is its words, however many spaces stand between them."""
    digest = change.digest if isinstance(change, Grant) else WHOLE_LINE * change.exact
    match = change.match or ""
    pattern = words.split(match) if change.tool == "shell" and not digest else None
    return change.mode or change.effect, change.tool, digest, pattern or match


def _replace_equals(tx: Tx, new: Grant) -> None:
    """A restriction keeps the later of the two ends, because shortening it could need the approvers."""
    earlier = stored(tx, new.channel)
    if new.mode:  # Only the latest mode applies. Those below it come back when it ends.
        earlier = [grant for grant in earlier if grant.mode][-1:]
    restricts = not _loosens(file_policy(tx.app.settings, new.channel).mode, new)
    for old in (grant for grant in earlier if is_same_change(grant, new)):
        if restricts:
            new.expires_at = old.expires_at and new.expires_at and max(old.expires_at, new.expires_at)
        remove(tx, old, new.by)


def remove(tx: Tx, grant: Grant, by: Sender) -> None:
    _audit(tx, "policy.removed", grant, by)
    tx.db.delete(grant)


def lapse(tx: Tx, number: int) -> None:
    grant = tx.db.get(Grant, number)
    if grant and grant.expires_at and grant.expires_at <= tx.now:
        _audit(tx, "policy.lapsed", grant, grant.by)
        tx.db.delete(grant)
        notice = Notice(
            f"Policy change {grant.id} by {grant.by.name} has lapsed, {uses(grant)}:", describe(grant)
        )
        outbox.post(tx, tx.conversation(Place(grant.channel, grant.thread)), notice)


def describe(change: Change | Grant) -> str:
    if change.mode:
        return f"mode {change.mode}"
    exactly = " exactly" if (change.digest if isinstance(change, Grant) else change.exact) else ""
    return f"{change.effect} {change.tool}{exactly}" + (f' "{change.match}"' if change.match else "")


def uses(grant: Grant) -> str:
    return f"used {grant.uses} time{'' if grant.uses == 1 else 's'}"


def _audit(tx: Tx, event: str, grant: Grant, by: Sender) -> None:
    facts = {
        "grant": grant.id,
        "change": describe(grant),
        "approved": bool(grant.approved_under),
        "approved_under": grant.approved_under,
        "uses": grant.uses,
    }
    until = grant.expires_at.isoformat() if grant.expires_at else None
    audit_log.record(tx, event, grant.channel, by=audit_log.identity(tx, by), until=until, **facts)
