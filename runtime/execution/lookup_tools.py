"""Tools that look up what the team knows. They need the channel and the database, not the workspace."""

from abc import ABC, abstractmethod

from runtime import calls
from runtime.access import HOOK
from runtime.execution.local_call import LocalCall
from runtime.history.matching import Searcher
from runtime.history.search import MOST_QUERY_CHARS, search
from runtime.policy.contract import Risk, Subject
from runtime.skills.catalog import Catalog, line
from runtime.skills.reading import Part, read
from runtime.skills.scanning import Skill
from runtime.store.tables import Call, Conversation, Turn
from runtime.store.transactions import Tx
from runtime.tools.arguments import Param, Signature
from runtime.tools.builtin.registry import SKILL_TOOL
from runtime.tools.contract import Args, BadCall, Live, Preview, Result, Tool, Workspace
from runtime.tools.waiting import in_thread
from runtime.util.text import counted

_MATCHES_SHOWN, _DESCRIPTION_CHARS = 10, 300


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
        store = call.store
        if not (searcher := await store.run_until_committed(_searcher, call_id)):
            raise BadCall("This answer is shown in another channel, so this channel's history is closed.")
        found = await in_thread(search, store.location, store.app, searcher, args["query"])
        return Result(True, "\n\n".join([found.heading, *found.turns]), counted(len(found.turns), "result"))


def _searcher(tx: Tx, call_id: str) -> Searcher | None:
    turn = tx.db.get_one(Turn, tx.db.get_one(Call, call_id).turn_id)
    channel = tx.conversation_of(turn).channel
    if turn.shown_in and tx.db.get_one(Conversation, turn.shown_in).channel != channel:
        return None
    return Searcher(channel, tx.app.access.person(turn.sender), turn.sender.account)


class ReadSkill(_LookupTool):
    signature = Signature(
        SKILL_TOOL,
        "Read one of the team's skills or runbooks.",
        name=Param("Its name. Other words list the skills that match them."),
        file=Param("Another of its files, relative to its page.", default=""),
        offset=Param("Characters to skip, to go on where a result was cut.", default=0),
    )
    main = "name"

    async def _look_up(self, args: Args, call_id: str, call: LocalCall) -> Result:
        app, channel = call.store.app, call.place.channel
        await app.skills.refresh()
        catalog = app.skills.of(channel)
        if not (skill := catalog.named(args["name"])):
            return await in_thread(_matching_skills, catalog, args["name"][:MOST_QUERY_CHARS])
        workspace, closed = app.workspaces.of(channel), app.workspaces.never_skills
        part = await in_thread(read, skill, args["file"], args["offset"], workspace, closed, app.secrets)
        await call.store.run_until_committed(_audit_read, call_id, skill, part)
        # When an alert's call reads a runbook, the page is for the model and not for the thread.
        return Result(True, part.text, args["file"], said=call.requester.account.startswith(HOOK))


def _matching_skills(catalog: Catalog, query: str) -> Result:
    if not (found := catalog.matching(query)):
        return Result(False, "No skill has that name or any of those words.", "no such skill")
    lines = [line(skill, _DESCRIPTION_CHARS) for skill in found[:_MATCHES_SHOWN]]
    heading = "No skill has that name. These match its words best. Call read_skill with one of their names:"
    return Result(True, "\n".join([heading, *lines]), f"{len(lines)} found")


def _audit_read(tx: Tx, call_id: str, skill: Skill, part: Part) -> None:
    name, path = map(tx.app.secrets.mask, (skill.name, part.path))
    calls.audit(tx, tx.db.get_one(Call, call_id), "skill.read", skill=name, path=path, sha256=part.sha256)


def lookup_tools() -> list[Tool]:
    return [SearchHistory(), ReadSkill()]
