"""Tools that only change the database.

Each runs in the transaction that starts it, so its outcome is always known.
"""

from abc import ABC, abstractmethod
from datetime import UTC, datetime

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from runtime.access import HOOK
from runtime.approvals import prompts
from runtime.conversations import memory
from runtime.model.contract import ToolSpec
from runtime.policy.contract import Risk, Subject
from runtime.settings import Settings
from runtime.store.tables import Call, Turn
from runtime.store.transactions import Tx
from runtime.tools.contract import Args, BadCall, Live, Preview, Result, Tool, Workspace
from runtime.triggers import schedules
from runtime.triggers.cron import FORMS, parse_when


class _Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, str_strip_whitespace=True, str_min_length=1)


def _for_models(arguments: type[_Arguments]) -> dict[str, object]:
    """Leave out the limits, which `parse` checks.

    With a large maxLength, llama.cpp cannot build the grammar that keeps every tool's calls well formed.
    """
    whole = arguments.model_json_schema()
    properties = {
        name: {key: each[key] for key in ("type", "description") if key in each}
        | ({"items": {"type": each["items"]["type"]}} if "items" in each else {})
        for name, each in whole["properties"].items()
    }
    return {"type": "object", "properties": properties, "required": whole["required"]}


class DatabaseTool(ABC):
    name: str
    main: str
    risk: Risk = "write"
    Arguments: type[_Arguments]

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # Stored approvals hold a digest of the whole schema.
        self.fingerprinted_schema = self.Arguments.model_json_schema()
        self.spec = ToolSpec(self.name, " ".join((self.__doc__ or "").split()), _for_models(self.Arguments))

    def parse(self, args: str) -> Args:
        try:
            return self.Arguments.model_validate_json(args).model_dump()
        except ValidationError as error:
            first = error.errors()[0]
            raise BadCall(f"{'.'.join(map(str, first['loc'])) or 'The arguments'}: {first['msg']}.") from None

    def subject(self, args: Args, workspace: Workspace) -> Subject:
        return Subject(self.name, self.risk, pairs={key: str(value) for key, value in args.items()})

    async def preview(self, args: Args, workspace: Workspace) -> Preview:
        return Preview("\n".join(f"{key}: {value}" for key, value in args.items()))

    async def run(self, args: Args, workspace: Workspace, call_id: str, live: Live) -> Result:
        raise TypeError(f"{self.name} runs through apply()")

    @abstractmethod
    def apply(self, tx: Tx, turn: Turn, call: Call, args: Args) -> Result | None:
        """Make the change, and return the result, or None if that comes later. Raises `BadCall`."""


class AskUser(DatabaseTool):
    """Ask the people here for a choice or a detail that no other tool can find out.

    Never use it to repeat their request or to get approval.
    """

    name, main = "ask_user", "question"
    risk: Risk = "read"

    class Arguments(_Arguments):
        question: str = Field(max_length=2000)
        options: list[str] = Field(default=[], max_length=9, description="Leave out for a free answer.")

    def apply(self, tx: Tx, turn: Turn, call: Call, args: Args) -> None:
        if any(len(option) > 200 for option in args["options"]):
            raise BadCall("An option may have 200 characters at most.")
        prompts.question(tx, call, args["question"], args["options"], live=False)


class Remember(DatabaseTool):
    """Save a short note that you will be given in every later conversation of this channel."""

    name, main = "remember", "text"

    class Arguments(_Arguments):
        text: str = Field(max_length=memory.MOST_CHARS)

    def apply(self, tx: Tx, turn: Turn, call: Call, args: Args) -> Result:
        note = memory.add(tx, tx.conversation_of(turn).channel, args["text"], turn.sender)
        return Result(True, "Saved.", f"to undo: !memory remove {note.id}")


class Schedule(DatabaseTool):
    """Use this when asked to do something at a later time, or regularly.

    The request is then put to you in this conversation, as if by this person.
    """

    name, main = "schedule", "text"

    class Arguments(_Arguments):
        when: str = Field(max_length=200, description=FORMS)
        text: str = Field(max_length=schedules.MOST_CHARS, description="The request, in plain words.")

    async def preview(self, args: Args, workspace: Workspace) -> Preview:
        try:
            when = parse_when(args["when"], self._settings.schedules.timezone, datetime.now(UTC))
        except ValueError as error:
            raise BadCall(str(error)) from None
        return Preview(f"when: {args['when']} (time zone {when.zone})\ntext: {args['text']}")

    def apply(self, tx: Tx, turn: Turn, call: Call, args: Args) -> Result:
        if turn.sender.account.startswith(HOOK):
            raise BadCall("A schedule runs as a person, so a person must ask for it.")
        text = args["text"]
        added = schedules.add(
            tx, tx.conversation_of(turn), turn.sender, turn.direct, args["when"], text, "", text
        )
        return Result(True, f"Scheduled {schedules.describe(added)}", f"to undo: !schedule remove {added.id}")


def database_tools(settings: Settings) -> list[Tool]:
    return [AskUser(settings), Remember(settings), Schedule(settings)]
