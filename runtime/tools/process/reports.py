"""Turns the supervisor's reports of limits and refused connections into sentences that name the setting."""

import json
from dataclasses import replace

from runtime.secrets import Secrets
from runtime.tools.contract import Result, Workspace
from runtime.util.sizes import write_size

_SHOWN = 5
_REASONS = {"own": " (this machine's own address)", "metadata": " (a cloud metadata address)"}


class Reports:
    def __init__(self, workspace: Workspace, secrets: Secrets) -> None:
        self._workspace, self._secrets = workspace, secrets
        self._unread = b""
        self._refused: dict[str, str] = {}  # Each key is a name or an address, and its value says why.
        self.limit = ""  # If the command was killed at a limit, these few words name it.

    def feed(self, data: bytes) -> None:
        *lines, self._unread = (self._unread + data).split(b"\n")
        for line in lines:
            why, _, what = line.decode(errors="replace").partition(" ")
            if why == "limit":
                self.limit = self._limit_words(what)
            elif self._refused.get(what, "unsure") == "unsure":
                self._refused[what] = why

    def add_to(self, result: Result) -> Result:
        """Return the result with a line about the connections refused since this was last called."""
        refused, self._refused = self._refused, {}
        # An "unsure" one may only have been a program asking for a route, so it must explain a failure.
        sure = {what: why for what, why in refused.items() if why != "unsure"}
        if not (refused := sure if sure or result.ok else refused):
            return result
        text = result.text.removesuffix("\n") + f"\n[{self._secrets.mask(self._refusal(refused))}]"
        note = result.note if result.ok else f"{result.note}, blocked by workspace.network"
        return replace(result, text=text, note=note)

    def _limit_words(self, key: str) -> str:
        limits = self._workspace.limits
        amount = {
            "memory": f"{write_size(limits['memory'])} of memory",
            "processes": f"{limits['processes']} processes",
            "scratch": f"{write_size(limits['scratch'])} of scratch space",
        }[key]
        return f"killed at the limit of {amount} (workspace.{key})"

    def _refusal(self, refused: dict[str, str]) -> str:
        network, shown = self._workspace.network, list(refused)[:_SHOWN]
        if network is False:
            return (
                "The sandbox refused network access, because workspace.network is false. "
                "An admin can set it to true, or to a list of hosts."
            )
        named = ", ".join(what + _REASONS.get(refused[what], "") for what in shown)
        more = f", and {len(refused) - _SHOWN} more" if len(refused) > _SHOWN else ""
        if network is True:
            fix = f"set workspace.network = {json.dumps(['*', *shown])}"
        else:
            fix = f"add {', '.join(map(json.dumps, shown))} to workspace.network"
        return f"The sandbox refused network access to {named}{more}. To allow it, an admin can {fix}."
