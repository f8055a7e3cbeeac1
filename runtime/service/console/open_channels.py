"""Which channels a person may look into from the console.

In chat, being able to write in a channel shows that the platform lets the person in. The console has no such
proof, and the config's members need not be in every private channel.
"""

from sqlmodel import col, func, select

from runtime.protocol import Place, Sender
from runtime.store.tables import Conversation, Turn
from runtime.store.transactions import Tx

_RECENT_TURNS, _OWN_TURNS = 5000, 1000  # Channels are found among this many latest turns.


def open_channels(tx: Tx, sender: Sender) -> dict[str, int | None]:
    """Return each channel with the last turn that the person may read there, or None if there is no limit."""
    app, access = tx.app, tx.app.access
    found: dict[str, int | None] = {}
    if access.is_admin(sender):
        named = [*app.settings.channels, *(hook.channel for hook in app.settings.hooks.values())]
        recent = _recent_channels(tx)
        found = {channel: None for channel in (*named, *sorted(recent)) if not recent.get(channel)}
    found |= {
        channel: None
        for channel, own in app.settings.channels.items()
        if access.among(sender, own.members or ())
    }
    for channel, (turn, is_direct) in _spoken_in(tx, sender).items():
        if access.admits(sender, channel):
            found.setdefault(channel, None if is_direct else turn)
    hosts = app.hosts - {"web"}
    own = {sender.account: None} if access.admits(sender, sender.account) else {}
    return {channel: last for channel, last in found.items() if Place(channel).host in hosts} | own


def _recent_channels(tx: Tx) -> dict[str, bool]:
    """Say of each whether it is a direct chat."""
    latest = tx.one(select(func.max(Turn.id))) or 0
    query = select(Conversation.channel, Turn.direct).join(Turn).filter_by(asks_about=0).distinct()
    return dict(sorted(tx.tuples(query.where(Turn.id > latest - _RECENT_TURNS))))


def _spoken_in(tx: Tx, sender: Sender) -> dict[str, tuple[int, bool]]:
    """Return the latest turn in each channel that began with the person's own message there."""
    query = select(Conversation.channel, Turn.id, Turn.direct, Turn.message_ids).join(Turn)
    query = query.filter_by(person=tx.app.access.person(sender)).where(Turn.asks_about == 0)
    latest = list(tx.db.exec(query.order_by(col(Turn.created_at).desc()).limit(_OWN_TURNS)))
    return {channel: (turn, direct) for channel, turn, direct, ids in reversed(latest) if any(ids)}
