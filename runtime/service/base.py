"""What the services share: their refusals, and running each call from `bot` as one transaction or read."""

from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, TypeVar

from runtime.store.store import Store
from runtime.store.transactions import Tx


class Refused(Exception):
    """A request was refused. The message is written for the person who asked."""


class Forbidden(Refused):
    pass


class NotMember(Exception):
    """The sender has no access here, and no prompt to decide."""


class NotFound(Refused):
    pass


class Conflict(Refused):
    pass


class Service:
    def __init__(self, store: Store) -> None:
        self._store = store


P = ParamSpec("P")
S = TypeVar("S", bound=Service)
T = TypeVar("T")


def reading(
    method: Callable[Concatenate[S, Tx, P], T],
) -> Callable[Concatenate[S, P], Coroutine[Any, Any, T]]:
    """Like `in_transaction`, for a method that writes nothing. However long it takes, no chat waits."""

    async def run(self: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._store.read(lambda tx: method(self, tx, *args, **kwargs))

    return run


def in_transaction(
    method: Callable[Concatenate[S, Tx, P], T],
) -> Callable[Concatenate[S, P], Coroutine[Any, Any, T]]:
    """Make a method that takes a `Tx` into a coroutine that runs it. It raises `StoreUnavailable`."""

    async def run(self: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        def attempt(tx: Tx) -> T | Refused:
            try:
                return method(self, tx, *args, **kwargs)
            except Refused as refusal:  # The transaction must commit, to keep the refusal's audit entry.
                return refusal

        if isinstance(result := await self._store.run(attempt), Refused):
            raise result
        return result

    return run
