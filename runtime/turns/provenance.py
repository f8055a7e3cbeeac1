"""Audits where a turn came from and which model answers it. No chat text goes into the log."""

import hashlib
from collections.abc import Sequence

from runtime.access import HOOK
from runtime.audit import audit_log
from runtime.background import results
from runtime.model.contract import Usage
from runtime.store.tables import Turn, TurnKind
from runtime.store.transactions import Tx
from runtime.triggers import alerts


def started(tx: Tx, turn: Turn) -> None:
    conversation = tx.conversation_of(turn)
    model = tx.app.settings.model_for(conversation.channel) if turn.kind == TurnKind.SAY else None
    incident = alerts.incident_of(tx, turn)
    audit_log.record(
        tx,
        "turn.started",
        conversation.channel,
        turn=turn.id,
        thread=conversation.thread,
        requester=audit_log.identity(tx, turn.sender),
        trigger=trigger(turn),
        schedule=turn.schedule_id,
        alert=incident and alerts.for_audit(incident),
        kind=turn.kind,
        model=model and model.name,
        request_hash=hashlib.sha256(turn.text.encode()).hexdigest(),
    )


def trigger(turn: Turn) -> str:
    if turn.sender.account.startswith(HOOK):
        return "alert"
    if turn.schedule_id:
        return "schedule"
    return "job" if turn.unattended == results.UNATTENDED else "person"


def answered(tx: Tx, turn: Turn, usages: Sequence[Usage], main: str) -> str:
    """Return the name of the model that gave a step's answer, and audit it if that was a fallback."""
    model = usages[-1].model if usages else main
    if model != main:
        channel = tx.conversation_of(turn).channel
        audit_log.record(tx, "model.fallback", channel, turn=turn.id, model=model, instead_of=main)
    return model
