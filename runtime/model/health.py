"""Knows whether one endpoint works, from the real requests and from small checks between them."""

import asyncio
import time
from datetime import UTC, datetime

from runtime.model import faults
from runtime.model.attempt import Attempt
from runtime.model.contract import Exchange, Listener, Usage
from runtime.model.messages import tidy
from runtime.model.providers import Provider

# These are in seconds.
ASK_EVERY = 900.0  # An endpoint that has had no request for this long gets a small one.
ASK_AGAIN = 30.0  # A failing endpoint is asked this often, as long as it bills nothing for failing.
_ANSWER_WITHIN = 60.0

REQUEST = "This is a health check. Reply with the one word: ok"
# These faults come from what one request held, and so say nothing against the endpoint.
_OF_THE_REQUEST = (faults.Fixable, faults.Endless, faults.CallAsText, faults.Declined)


class EndpointHealth:
    def __init__(self, provider: Provider) -> None:
        self._provider = provider
        self.problem = ""
        self.checked_at: datetime | None = None
        self._due_at = time.monotonic() + ASK_EVERY
        self._was_reachable = True

    def note(self, fault: faults.Fault | None, *, billed: bool = False) -> None:
        """Record how a request ended."""
        if not isinstance(fault, _OF_THE_REQUEST):
            self.problem = f"It {fault.what}." if fault else ""
            self.checked_at = datetime.now(UTC)
            self._due_at = time.monotonic() + (ASK_AGAIN if fault and not billed else ASK_EVERY)

    async def check(self, *, now: bool) -> None:
        """Looking at the server is free. The model is asked only when it is due, or that look has changed."""
        reachable = await self._provider.is_reachable()
        changed, self._was_reachable = reachable != self._was_reachable, reachable
        if now or changed or time.monotonic() >= self._due_at:
            await self._ask()

    async def _ask(self) -> None:
        listener = _Billing()
        try:
            async with asyncio.timeout(_ANSWER_WITHIN):
                history = tidy([Exchange(REQUEST)], self._provider)
                await Attempt(self._provider, listener, []).run("Be brief.", history)
        except TimeoutError:
            self.note(faults.Fault(f"gave no answer in {_ANSWER_WITHIN:g} s"), billed=listener.billed)
        except faults.Fault as fault:  # An endpoint that cannot take even this request is at fault.
            self.note(faults.Fault(fault.what), billed=listener.billed)
        else:
            self.note(None)


class _Billing(Listener):
    accepts_empty_reply = True
    billed = False

    def spent(self, usage: Usage) -> None:
        self.billed = True
