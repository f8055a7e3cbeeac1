"""Gathers from the records the facts that `decisions.decide` needs about a call."""

import json

from sqlmodel import col, desc, func, literal, select

from runtime import calls
from runtime.access import HOOK
from runtime.approvals import freezes
from runtime.conversations.turn_queue import MAY_HAVE_RUN
from runtime.execution.decisions import CallFacts
from runtime.execution.preparation import Executor, PreparedCall, executor_of
from runtime.policy.contract import Subject
from runtime.protocol import CallState
from runtime.store.tables import AuditEntry, Call, Conversation, Turn
from runtime.store.transactions import Tx, param
from runtime.tools.builtin.watch import Watch
from runtime.tools.contract import Args, Tool

# The audit log gives the order in which calls ended, because the clock may have been set back between them.
_END = select(func.max(AuditEntry.seq)).where(AuditEntry.about == Call.id)
_ENDED_AS = _END.where(
    col(AuditEntry.event).concat("") == literal("call.").concat(Call.state)
).scalar_subquery()
_IS_HERE = (
    select(Turn.id).where(Turn.id == Call.turn_id).join(Conversation).filter_by(channel=param("channel"))
)
_SAME = select(Call.moved_at, func.coalesce(_ENDED_AS, 0).label("entry")).filter_by(digest=param("digest"))
_SAME = _SAME.where(_IS_HERE.exists()).limit(1)
_LAST_UNKNOWN = _SAME.where(Call.state == CallState.UNKNOWN).order_by(
    desc("entry"), col(Call.moved_at).desc()
)
_RAN_SINCE = _SAME.where(col(Call.state).in_(sorted(calls.RAN)), Call.moved_at > param("at"))
_RAN_SINCE = _RAN_SINCE.where(func.coalesce(_ENDED_AS, 0) >= param("after"))
_DENIED = select(Call.id).filter_by(turn_id=param("turn"), digest=param("digest"), args=param("args"))
_DENIED = _DENIED.filter_by(state=CallState.DENIED)
_IN_STATE = select(Call.digest).filter_by(turn_id=param("turn"), state=param("state"))


def of_call(tx: Tx, turn: Turn, call: Call, prepared: PreparedCall) -> CallFacts:
    subcall = prepared.subcall
    is_new = not call.job_id  # A watch exists to repeat its command, so a run that was cut short is no bar.
    freeze = freezes.sentence_for(tx, tx.conversation_of(turn).channel)
    return CallFacts(
        subjects=subcall.subjects if subcall else (prepared.subject,),
        digest=call.digest,
        fingerprints=prepared.fingerprints,
        might_be=subcall.might_be
        if subcall
        else prepared.might_be or _own_subject(prepared.tool, prepared.args),
        opaque=bool(subcall and subcall.opaque),
        sandbox_missing=prepared.workspace.sandbox_missing,
        holds_secrets=bool(call.seals),
        lasting=prepared.executor is Executor.TRANSACTION,
        changed=bool(call.changed),
        retried=_retried(tx, turn, call),
        retry_of=turn.retry.call_id if turn.retry else "",
        written_as_text=call.evidence.get("written_as_text", False),
        unknown_last_time=is_new and _unknown_last_time(tx, tx.conversation_of(turn).channel, call.digest),
        unknown_in_turn=is_new and bool(digests_in_state(tx, turn, CallState.UNKNOWN)),
        plan_halted=is_new
        and any(
            each.state == CallState.UNKNOWN and "plan" in each.evidence for each in calls.of_turn(tx, turn)
        ),
        unattended=turn.unattended,
        may_have_run=turn.unattended == MAY_HAVE_RUN,
        undoes="undoes_turn" in call.evidence,
        freeze=freeze,
        by_alert=turn.sender.account.startswith(HOOK),
        guided=bool(freeze) and freezes.is_guided_alert(tx, turn),
    )


def _retried(tx: Tx, turn: Turn, call: Call) -> str:
    if not turn.retry or call.parent_id or call.state != CallState.PROPOSED:
        return ""
    text, first = f"{turn.retry.code} expired, and {turn.retry.by} asked again.", turn.retry.call_id
    expired, channel = tx.db.get(Call, first), tx.conversation_of(turn).channel
    has_run = (
        expired
        and tx.run(_RAN_SINCE, digest=call.digest, channel=channel, at=expired.moved_at, after=0).first()
    )
    return f"{text} The same call has run here since then, so this would run it again." if has_run else text


def of_new_request(tx: Tx, channel: str, tool: Tool, args: Args) -> CallFacts:
    """Return the facts that a call would have if a person asked for it now. Raises `BadCall`."""
    workspace = tx.app.workspaces.of(channel)
    digest = calls.digest(tx.app.secrets, tool.spec.name, json.dumps(args))
    return CallFacts(
        subjects=(tool.subject(args, workspace),),
        digest=digest,
        might_be=_own_subject(tool, args),
        sandbox_missing=workspace.sandbox_missing,
        lasting=executor_of(tool) is Executor.TRANSACTION,
        unknown_last_time=_unknown_last_time(tx, channel, digest),
        freeze=freezes.sentence_for(tx, channel),
    )


def _own_subject(tool: Tool, args: Args) -> tuple[Subject, ...]:
    """A watch is judged as its shell call, but a deny or ask rule for `watch` itself applies too."""
    return (Subject(tool.spec.name, tool.risk, pairs=args),) if isinstance(tool, Watch) else ()


def was_denied(tx: Tx, turn: Turn, call: Call) -> bool:
    """Whether people denied exactly this call in this turn. They may still want it in the background."""
    return tx.first(_DENIED, turn=turn.id, digest=call.digest, args=call.args) is not None


def digests_in_state(tx: Tx, turn: Turn, state: CallState) -> set[str]:
    return set(tx.run(_IN_STATE, turn=turn.id, state=state).scalars())


def _unknown_last_time(tx: Tx, channel: str, digest: str) -> bool:
    same = {"digest": digest, "channel": channel}
    unknown = tx.run(_LAST_UNKNOWN, **same).first()
    return bool(unknown and not tx.run(_RAN_SINCE, **same, at=unknown.moved_at, after=unknown.entry).first())
