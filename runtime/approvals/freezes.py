"""Starts, announces and ends freezes. While one covers a channel, every change there asks a second person.

Freezes add up, and none replaces another. So a shorter freeze is no way to lift a longer one.
"""

import json
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

from sqlmodel import and_, col, func, or_, select

from runtime.access import HOOK
from runtime.approvals import prompts
from runtime.approvals.requirements import under_freeze
from runtime.audit import audit_log
from runtime.conversations import outbox
from runtime.protocol import CallState, Notice, Place, Sender
from runtime.store.tables import Approval, ApprovalRequirements, Call, Conversation, Freeze, Turn, TurnKind
from runtime.store.transactions import Tx, param
from runtime.util.durations import format_duration
from runtime.util.text import describe_channel

ALL = "all"
LIFT_TOOL = "unfreeze"  # This name appears in the prompt and the records. The model is never offered it.
_OVER = "it was proposed during a freeze, which is now over."
_RECENT_TURNS = 5000  # A freeze of everything is also announced in the channels of this many latest turns.
_IN_FORCE = select(Freeze).where(Freeze.ends_at > param("now")).order_by(col(Freeze.ends_at).desc())
_RULES = (
    "Reads go on. Every other call asks first, and whoever asked for it cannot approve it. "
    "What has already started goes on; an admin can end it with !stop all."
)


def in_force(tx: Tx) -> list[Freeze]:
    """Return every freeze, with the one that ends last first."""
    return tx.all(_IN_FORCE, now=tx.now)


def covering(tx: Tx, channel: str) -> list[Freeze]:
    label = (tx.app.settings.channel(channel).label or ALL).casefold()
    return [each for each in in_force(tx) if each.scope in (ALL, label) or channel in each.channels]


def sentence_for(tx: Tx, channel: str) -> str:
    """Describe the freeze that covers the channel for longest. With none, return an empty string."""
    return next((describe(tx, freeze, channel) for freeze in covering(tx, channel)), "")


def describe(tx: Tx, freeze: Freeze, seen_from: str = "") -> str:
    """`seen_from` is the channel in which the sentence is shown, if there is only one."""
    zone = tx.app.settings.schedules.timezone
    end = f"{freeze.ends_at.astimezone(ZoneInfo(zone)):%A %Y-%m-%d %H:%M} ({zone})"
    reason = freeze.reason if freeze.reason.endswith((".", "!", "?")) else f"{freeze.reason}."
    return f"{freeze.by.name} froze {_name(tx, freeze, seen_from)} until {end}: {reason}"


def _name(tx: Tx, freeze: Freeze, seen_from: str) -> str:
    if freeze.scope:
        return "every channel" if freeze.scope == ALL else freeze.scope
    channel = freeze.channels[0]
    label = tx.app.settings.channel(channel).label
    return (
        "this channel"
        if channel == seen_from
        else f"one {label} channel"
        if label
        else describe_channel(channel)
    )


def on_prompt(requirements: ApprovalRequirements, why: str) -> str:
    """Return a prompt's reason for asking, with the freeze in it."""
    if requirements.freeze.rstrip(".") in why:
        return why
    return f"{requirements.freeze} Also, {why}"


def is_guided_alert(tx: Tx, turn: Turn) -> bool:
    """Whether an alert started the turn, but a person has since had a say in what its model proposes.

    That is an earlier message in its conversation, a reason for a denial, or an answer to a question.
    """
    if not turn.sender.account.startswith(HOOK):
        return False
    first = tx.db.get(Call, turn.retry.call_id) if turn.retry else None
    so_far = (Turn.conversation_id == turn.conversation_id, Turn.id <= (first.turn_id if first else turn.id))
    said = select(Turn.id).where(*so_far, ~col(Turn.person).startswith(HOOK))
    denied = and_(Call.state == CallState.DENIED, col(Call.result).contains(prompts.REASON))
    answered = and_(Call.state == CallState.OK, Call.tool == "ask_user")
    replied = select(Turn.id).join(Call).where(*so_far, or_(denied, answered))
    return any(tx.first(query.limit(1)) for query in (said, replied))


def is_change(call: Call, turn: Turn) -> bool:
    """Whether a freeze applies to a call that has been asked about."""
    return call.risk == "write" and not call.evidence.get("only_reads") and turn.kind != TurnKind.GRANT


def start(tx: Tx, place: Place, by: Sender, scope: str, ends_at: datetime, reason: str) -> Freeze:
    """`scope` is a label, `ALL`, or empty for the channel of `place`, which is where the admin spoke."""
    here, scope = tx.conversation(place), scope.casefold()
    channels = _known_channels(tx) if scope == ALL else tx.app.settings.labelled(scope)
    freeze = Freeze(
        host=here.host,
        scope=scope,
        channels=_current_ids(tx, channels if scope else [here.channel]),
        reason=tx.app.secrets.mask(reason),
        by=by,
        ends_at=ends_at,
    )
    _record(tx, tx.add(freeze), "freeze.started", here.channel, by=audit_log.identity(tx, by))
    tx.effects.due.append(ends_at)
    places = [Place(channel) for channel in freeze.channels]
    # An admin who spoke at the top of a covered channel sees the announcement there.
    _announce(tx, freeze, places if place in places else [*places, place])
    _tighten_open_prompts(tx)
    return freeze


def _known_channels(tx: Tx) -> list[str]:
    settings, latest = tx.app.settings, tx.one(select(func.max(Turn.id))) or 0
    used = select(Conversation.channel).join(Turn).filter_by(direct=False, asks_about=0).distinct()
    recent = tx.all(used.where(Turn.id > latest - _RECENT_TURNS))
    return [*settings.channels, *(hook.channel for hook in settings.hooks.values()), *sorted(recent)]


def _current_ids(tx: Tx, channels: Sequence[str]) -> list[str]:
    """The settings have a channel that has moved under both of its ids."""
    return list(dict.fromkeys(tx.conversation(Place(channel)).channel for channel in channels))


def _announce(tx: Tx, freeze: Freeze, places: Sequence[Place]) -> None:
    left = format_duration(freeze.ends_at - tx.now, rounded=True)
    for place in places:
        lines = [describe(tx, freeze, place.channel), f"That is {left} from now. {_RULES}"]
        if any(each.ends_at > freeze.ends_at for each in covering(tx, place.channel)):
            lines.append(f"A longer freeze still holds. {sentence_for(tx, place.channel)}")
        _tell(tx, place, "\n".join(lines))


def _tell(tx: Tx, place: Place, text: str) -> None:
    if tx.app.host_for(place) in tx.app.hosts:
        outbox.post(tx, tx.conversation(place), Notice(text))


def _tighten_open_prompts(tx: Tx) -> None:
    """Put the freeze on the prompts for changes that were open before it, and count their votes afresh.

    This only saves people a second prompt. The gate would ask again anyway.
    """
    for approval in prompts.all_open(tx):
        call, turn = prompts.origin(tx, approval)
        sentence = sentence_for(tx, tx.conversation_of(turn).channel)
        if approval.prompt.options is not None or approval.terms.freeze:
            continue
        if not (sentence and is_change(call, turn)):
            continue
        by_alert = turn.sender.account.startswith(HOOK)
        terms = under_freeze(approval.terms, sentence, by_alert=by_alert, guided=is_guided_alert(tx, turn))
        approval.votes = []
        for copy in prompts.copies(tx, approval):
            copy.early = []
        prompts.record(tx, approval, "prompt.frozen", freeze=sentence)
        _set_terms(tx, approval, terms, on_prompt(terms, approval.prompt.why))
        prompts.escalate_if_unheard(tx, approval)  # The only person who was notified may be its requester.


def _release_open_prompts(tx: Tx) -> None:
    """Take the freezes that are over off the open prompts. They stay open, and nothing runs by itself."""
    left = {freeze.id for freeze in in_force(tx)}
    for approval in prompts.all_open(tx):
        call, turn = prompts.origin(tx, approval)
        if turn.kind == TurnKind.GRANT and call.tool == LIFT_TOOL:
            if left.isdisjoint(json.loads(call.args)["freezes"]):
                prompts.close(tx, approval, "cancelled", note="that freeze is over")
            continue
        was, sentence = approval.terms, sentence_for(tx, tx.conversation_of(turn).channel)
        if not was.unfrozen or was.freeze == sentence:
            continue
        why = approval.prompt.why.replace(was.freeze.rstrip("."), (sentence or _OVER).rstrip("."))
        if not sentence:
            prompts.record(tx, approval, "prompt.unfrozen")
        _set_terms(tx, approval, replace(was, freeze=sentence) if sentence else was.unfrozen, why)


def _set_terms(tx: Tx, approval: Approval, terms: ApprovalRequirements, why: str) -> None:
    call, approval.terms = prompts.origin(tx, approval)[0], terms
    evidence = call.evidence | {"freeze": terms.freeze}
    if not terms.freeze:
        del evidence["freeze"]
    call.evidence = evidence
    approvers = prompts.approvers_of(tx, approval)
    if approvers.satisfied(approval.votes):  # Its voters expected that someone else would have the last word.
        approval.votes = []
    prompts.update(
        tx,
        approval,
        why=why,
        quorums=approvers.tally(approval.votes),
        approved_by=tuple(vote.sender.name for vote in approvers.valid(approval.votes)),
        self_approval=terms.self_approval,
        veto=False,
        can_remember=False,
    )


def follow_labels(tx: Tx) -> None:
    """After the config is read, add the channels that have gained a frozen label. None is ever taken out."""
    for freeze in in_force(tx):
        labelled = _current_ids(tx, tx.app.settings.labelled(freeze.scope))
        if new := [channel for channel in labelled if channel not in freeze.channels]:
            freeze.channels = [*freeze.channels, *new]
            _record(tx, freeze, "freeze.extended", None)
            _announce(tx, freeze, [Place(channel) for channel in new])
            _tighten_open_prompts(tx)


def follow_move(tx: Tx, old: str, new: str) -> None:
    for freeze in in_force(tx):
        freeze.channels = list(dict.fromkeys(new if each == old else each for each in freeze.channels))


def lift(tx: Tx, lifted: Sequence[Freeze], admins: Sequence[Sender]) -> None:
    by = [audit_log.identity(tx, admin) for admin in admins]
    for freeze in lifted:
        _record(tx, freeze, "freeze.lifted", None, by=by[0], approved_by=by[1:])
    _end(tx, lifted, f"was lifted by {' and '.join(admin.name for admin in admins)}")


def come_due(tx: Tx, number: int) -> None:
    """Announce an end that has come. A freeze stops applying on time, whether or not this has run."""
    if not (freeze := tx.db.get(Freeze, number)) or freeze.ends_at > tx.now:
        return
    if not tx.app.hosts.isdisjoint([freeze.host, *(Place(each).host for each in freeze.channels)]):
        _record(tx, freeze, "freeze.ended", None)
        _end(tx, [freeze], "has ended")


def _end(tx: Tx, ended: Sequence[Freeze], how: str) -> None:
    for freeze in ended:
        tx.db.delete(freeze)
    tx.db.flush()
    for freeze in ended:
        for channel in freeze.channels:
            name, still = _name(tx, freeze, channel), sentence_for(tx, channel)
            now = f"Another one still holds. {still}" if still else "The usual policy applies again."
            _tell(tx, Place(channel), f"The freeze of {name} ({freeze.reason}) {how}. {now}")
    if ended:
        _release_open_prompts(tx)


def _record(tx: Tx, freeze: Freeze, event: str, channel: str | None, **facts: object) -> None:
    facts |= freeze.model_dump(include={"scope", "channels", "reason"})
    audit_log.record(tx, event, channel, freeze=freeze.id, until=freeze.ends_at.isoformat(), **facts)
