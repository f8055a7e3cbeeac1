"""What the pages' services share: who is asking, and the checks of their rights."""

from runtime.protocol import Sender
from runtime.service.base import Forbidden, Service
from runtime.store.store import Store
from runtime.store.transactions import Tx


class ConsoleService(Service):
    """Each page has a subclass. Its queries are `@reading`, and its changes are `@in_transaction`."""

    def __init__(self, store: Store, sender: Sender) -> None:
        super().__init__(store)
        self._sender, self._channel = sender, sender.account  # A web account is also its own channel.

    def _person(self, tx: Tx) -> str:
        return tx.app.access.person(self._sender)

    def _is_admin(self, tx: Tx) -> bool:
        return tx.app.access.is_admin(self._sender)

    def _require_admin(self, tx: Tx) -> None:
        if not self._is_admin(tx):
            raise Forbidden("Only an admin can do that.")
