"""Gives an alert's investigation what the team already knows: its runbook, and what was done last time."""

import json
from datetime import timedelta

from sqlmodel import col, select

from runtime.conversations import outbox, turn_queue
from runtime.history.descriptions import NO_PERMISSION, local_time, what_was_done
from runtime.protocol import Alert, Notice, Quote, Sender
from runtime.store.tables import Call, Conversation, Incident, Turn, TurnKind, TurnState
from runtime.store.transactions import Tx, in_channel
from runtime.tools.builtin.registry import SKILL_TOOL

_OVER_AFTER = timedelta(days=1)  # An incident that has been silent for this long is over, resolved or not.
# These bound the work of the transaction that stores an alert.
_INCIDENTS_SEARCHED, _TURNS_SEARCHED, _TURNS_SHOWN = 500, 200, 3


def queue_runbook(tx: Tx, thread: Conversation, sender: Sender, incident: Incident, alert: Alert) -> None:
    """Queue a call that reads the alert's runbook. It is an ordinary call, so it is judged and audited."""
    skill = tx.app.skills.of(thread.channel).for_alert(alert.name, alert.runbook_url)
    # An action or an agent may have that tool's name, and an alert must not call those.
    taken = SKILL_TOOL in (*tx.app.settings.actions, *tx.app.settings.agents)
    if skill and not taken and SKILL_TOOL in tx.app.tools_in(thread.channel):
        args = json.dumps({"name": skill.name}, ensure_ascii=False)
        turn_queue.enqueue(
            tx, thread, sender, TurnKind.TOOL, args, SKILL_TOOL, direct=False, incident_id=incident.id
        )


def tell_last_time(tx: Tx, thread: Conversation, incident: Incident, alert: Alert) -> list[Quote]:
    """If the alert has fired before, post when and what was done, and return the same for the model.

    Call this before `incident` is updated for the new investigation.
    """
    if incident.investigated_at:
        before = None if incident.firing else incident
    else:
        before = _earlier_incident(tx, thread, incident, alert) if incident.key else None
    if not (before and before.investigated_at):
        return []
    heading = f"This alert last fired on {local_time(tx.app, before.investigated_at)}."
    lines = [f"Then: {before.title}"] if before.title not in ("", alert.title) else []
    done = [line for turn in _turns_of(tx, before) for line in what_was_done(tx.db, tx.app, turn)]
    heading += f" This is what was done. {NO_PERMISSION}" if done else " Nothing was done here."
    block = "\n".join(lines + done)
    outbox.post(tx, thread, Notice(heading, block))
    return [Quote("history", f"{heading}\n{block}".strip())]


def _earlier_incident(tx: Tx, thread: Conversation, incident: Incident, alert: Alert) -> Incident | None:
    """Find this channel's latest incident of the same group or, failing that, of the same alert name."""
    over = ~col(Incident.firing) | (col(Incident.seen_at) < tx.now - _OVER_AFTER)
    earlier = select(Incident).where(
        Incident.id != incident.id, col(Incident.investigated_at).is_not(None), over
    )
    earlier = earlier.where(in_channel(Incident.conversation_id, thread.channel))
    earlier = earlier.order_by(col(Incident.investigated_at).desc()).limit(1)
    same_group = tx.first(earlier.where(Incident.hook == incident.hook, Incident.key == incident.key))
    if same_group or not alert.name:
        return same_group
    recent = select(Incident.id).filter_by(hook=incident.hook).order_by(col(Incident.opened_at).desc())
    recent = recent.limit(_INCIDENTS_SEARCHED).correlate(None)
    return tx.first(earlier.where(Incident.name == alert.name, col(Incident.id).in_(recent)))


def _turns_of(tx: Tx, incident: Incident) -> list[Turn]:
    """Return the incident's latest turns. In a thread of its own, what people asked for there counts too."""
    recent = select(Turn.id).filter_by(conversation_id=incident.conversation_id).order_by(col(Turn.id).desc())
    turns = select(Turn).where(col(Turn.id).in_(recent.limit(_TURNS_SEARCHED).correlate(None)))
    turns = turns.filter_by(state=TurnState.DONE, direct=False).where(Turn.tool != SKILL_TOOL, Turn.steps > 0)
    if not tx.db.get_one(Conversation, incident.conversation_id).thread:
        turns = turns.filter_by(incident_id=incident.id)
    # Turns with a write come first, so that later talk in the thread does not hide the fix.
    wrote = select(Call.id).where(Call.turn_id == Turn.id, Call.risk == "write").exists()
    chosen = tx.all(turns.order_by(wrote.desc(), col(Turn.id).desc()).limit(_TURNS_SHOWN))
    return sorted(chosen, key=lambda turn: turn.id)
