"""Tools that look up what the team knows. They need the channel and the database, not the workspace."""

from abc import ABC, abstractmethod

from runtime.execution.local_call import LocalCall
from runtime.history.matching import Searcher
from runtime.history.search import search
from runtime.policy.contract import Risk, Subject
from runtime.tools.arguments import Param, Signature
from runtime.tools.contract import Args, Live, Preview, Result, Tool, Workspace
from runtime.tools.waiting import in_thread
from runtime.util.text import counted


class _LookupTool(ABC):
    signature: Signature
    main: str
    risk: Risk = "read"

    def __init__(self) -> None:
        self.spec = self.signature.spec

    def parse(self, args: str) -> Args:
        return self.signature.parse(args)

    def subject(self, args: Args, workspace: Workspace) -> Subject:
        return Subject(self.spec.name, self.risk, pairs={key: str(value) for key, value in args.items()})

    async def preview(self, args: Args, workspace: Workspace) -> Preview:
        return Preview("\n".join(f"{key}: {value}" for key, value in args.items() if value))

    async def run(self, args: Args, workspace: Workspace, call_id: str, live: Live) -> Result:
        assert isinstance(live, LocalCall)
        return await self._look_up(args, call_id, live)

    @abstractmethod
    async def _look_up(self, args: Args, call_id: str, call: LocalCall) -> Result: ...


class SearchHistory(_LookupTool):
    signature = Signature(
        "search_history",
        "Find this channel's earlier requests, alerts, calls and answers.",
        query=Param("A few keywords."),
    )
    main = "query"

    async def _look_up(self, args: Args, call_id: str, call: LocalCall) -> Result:
        store, sender = call.store, call.requester
        searcher = Searcher(call.place.channel, store.app.access.person(sender), sender.account)
        found = await in_thread(search, store.location, store.app, searcher, args["query"])
        return Result(True, "\n\n".join([found.heading, *found.turns]), counted(len(found.turns), "result"))


def lookup_tools() -> list[Tool]:
    return [SearchHistory()]
