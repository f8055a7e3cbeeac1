"""What every route's handler is given first."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from aiohttp import web

from bot.health.monitor import Monitor
from hosts.contract import Host
from runtime.protocol import Place, Sender
from runtime.service.base import Forbidden
from runtime.service.console.base import ConsoleService
from runtime.service.runtime import Runtime

S = TypeVar("S", bound=ConsoleService)


@dataclass(frozen=True)
class Caller:
    request: web.Request
    sender: Sender
    runtime: Runtime
    hosts: Sequence[Host]
    health: Monitor

    def use(self, service: type[S]) -> S:
        """Return a page's service, which acts with this caller's rights."""
        return service(self.runtime.store, self.sender)

    def own_place(self, conversation: str) -> Place:
        if not self.runtime.app.access.admits(self.sender, self.sender.account):
            raise Forbidden("You are a member of other channels only, so you cannot chat here.")
        return Place(self.sender.account, conversation)

    def require_admin(self) -> None:
        if not self.runtime.app.access.is_admin(self.sender):
            raise Forbidden("Only an admin can do that.")
