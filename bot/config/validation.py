"""Checks the draft against the tables, and rewords what pydantic finds. No wording here repeats a value."""

import re
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from bot.config.raw_config import Draft, Key, dotted, quoted, suggest
from bot.config.sources import USUAL_VARIABLES
from bot.config.tables import BotSettings

_NAMED = (
    "people",
    "groups",
    "channels",
    "actions",
    "mcp",
    "agents",
    "hooks",
    "preset_files",
)  # Each of these holds named tables.
_FIXES = {
    "bool_type": "write true or false, without quotes",
    "int_type": "write a whole number, without quotes",
    "float_type": "write a number, without quotes",
    "finite_number": "write a finite number",
    "string_type": 'write text in "quotes"',
    "path_type": 'write a path in "quotes"',
    "too_short": "it is empty; list at least one",
    "greater_than": "write a number above {gt}",
    "greater_than_equal": "write a number that is {ge} or more",
}


def validate(draft: Draft) -> BotSettings | None:
    try:
        return BotSettings.model_validate(draft.data)
    except ValidationError as invalid:
        for error in invalid.errors():
            if error["type"] == "extra_forbidden":
                # The key does not exist, so faults inside it are dropped.
                depth = len(error["loc"])
                draft.faults = [fault for fault in draft.faults if fault[0][:depth] != error["loc"]]
            if not draft.is_faulty(error["loc"]):
                draft.fault(error["loc"], _reword(error))
        return None


def _reword(error: ErrorDetails) -> str:
    key, context = error["loc"], error.get("ctx", {})
    match error["type"]:
        case "extra_forbidden":
            return f"this version has no such setting; {_unknown(key)}"
        case "missing":
            variable = {dotted(usual): name for usual, name in USUAL_VARIABLES.items()}.get(dotted(key))
            return "it is missing; add it" + (f", or set {variable}" if variable else "")
        case "literal_error":
            choices = re.findall(r"'([^']*)'", context["expected"])
            hint = suggest(str(error["input"]), choices, "")
            return f"write one of {', '.join(map(quoted, choices))}" + (f"; {hint}" if hint else "")
        case "list_type" if _table_at(key):
            return f"write each one under its own [[{_heading(key)}]], with double brackets"
        case "list_type" if key[-1] in ("command", "preview", "verify"):
            return 'write the program and each argument in a list, such as ["./deploy.sh", "--fast"]'
        case "list_type":
            return 'write a list in brackets, such as ["one", "two"]'
        case "model_type" | "dict_type":
            brackets = "[[{}]]" if isinstance(key[-1], int) else "[{}]"
            return f"write it as a table, with its keys under {brackets.format(_heading(key))}"
    return reword_value(error)


def reword_value(error: ErrorDetails) -> str:
    """Say how to mend a value of the wrong type or size, in any TOML file of ours."""
    context = error.get("ctx", {})
    if error["type"] == "value_error":
        return str(context["error"])
    return _FIXES[error["type"]].format(**context) if error["type"] in _FIXES else error["msg"]


def _heading(key: Key) -> str:
    return dotted(tuple(part for part in key if isinstance(part, str)))


def _unknown(key: Key) -> str:
    name, table = str(key[-1]), _table_at(key[:-1])
    known = [field for field in table.model_fields if field != "preset_files"] if table else []
    if hint := suggest(name, known, ""):
        return hint
    # TOML puts a key in whichever table was opened last, so a right key often lands in a wrong one.
    places = [key[:2]] if key[0] in _NAMED else []
    for place in [
        *places,
        *((top,) for top in BotSettings.model_fields if top not in _NAMED),
    ]:
        if (other := _table_at(place)) and name in other.model_fields:
            return f"did you mean to put it under [{dotted(place)}]?"
    return f"remove it, or use one of {', '.join(known)}"


def _table_at(key: Key) -> type[BaseModel] | None:
    table: type[BaseModel] | None = BotSettings
    parts = (part for part in key if isinstance(part, str))
    for part in parts:
        if table is None or part not in table.model_fields:
            return None
        annotation: Any = table.model_fields[part].annotation
        if getattr(annotation, "__origin__", None) is dict:
            next(parts, None)  # Skip the entry's own name.
        kinds = (annotation, *get_args(annotation))
        table = next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)), None)
    return table
