"""Answers commands that read too much for a transaction. Each runs in a thread once its message is stored.

They change nothing, so a reply that a crash loses is not made up for: the person can ask again.
"""

import asyncio
from collections.abc import Callable, Sequence

from runtime.conversations import outbox
from runtime.protocol import Event, Notice, Place
from runtime.store.store import Store
from runtime.store.transactions import Tx
from runtime.tools.contract import BadCall

LateReply = Callable[[Store], Event]  # It may raise `BadCall`, whose text is then the reply.
_SECONDS = 2.5  # The message is acknowledged after its reply is stored, and Slack waits three seconds.


async def send(store: Store, place: Place, replies: Sequence[LateReply]) -> None:
    for look_up in replies:
        try:
            event = await asyncio.wait_for(asyncio.to_thread(look_up, store), _SECONDS)
        except TimeoutError:
            event = Notice("That took too long, because the disk or the database is slow. Try again.")
        except BadCall as error:
            event = Notice(store.app.secrets.mask(str(error)))
        await store.run(_post, place, event)


def _post(tx: Tx, place: Place, event: Event) -> None:
    outbox.post(tx, tx.conversation(place), event)
