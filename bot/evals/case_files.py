"""Finds and reads case files. A fault names its file and key, and all faults are reported together."""

import os
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from bot.config.ids import channel_id
from bot.config.pasted_text import pasted_fault
from bot.config.raw_config import dotted, quoted, suggest
from bot.config.sources import read_toml
from bot.config.validation import reword_value
from runtime.evals.cases import Calls, Case, EarlierMessage, Expectations, Pattern, ScriptedResult
from runtime.protocol import StartupError
from runtime.settings import Table

SHIPPED = "shipped"
MOST_BYTES = 5 * 10**6
_TABLES: dict[str, type[Table]] = {
    "": Case,
    "expect": Expectations,
    "results": ScriptedResult,
    "earlier": EarlierMessage,
    "after": Calls,
}
_FORMS = {
    "expect": "write it as a table, with its keys under [expect]",
    "results": "write each one under its own [[results]], with double brackets",
    "earlier": 'write a list such as [{ author = "Ana", text = "It is down again." }]',
    "after": 'write a table such as { tool = "shell", match = "kubectl logs *" }',
    **dict.fromkeys(
        ("calls", "never"), 'write a list such as [{ tool = "shell", match = "kubectl logs *" }]'
    ),
}


def read_cases(paths: Sequence[str]) -> dict[Path, Case]:
    cases, faults = {}, []
    for file in dict.fromkeys(file for path in paths for file in _files(path)):
        try:
            cases[file] = _read(file)
        except StartupError as error:
            faults.append(str(error))
    if faults:
        raise StartupError("\n".join(faults))
    return cases


def names_of(files: Collection[Path]) -> dict[Path, str]:
    """Name each case by as much of its path as sets it apart."""
    top = os.path.commonpath([os.path.abspath(file.parent) for file in files])
    return {file: os.path.relpath(file.with_suffix(""), top) for file in files}


def check_tools(cases: Mapping[Path, Case], tools: Collection[str]) -> None:
    """Refuse a misspelt tool, with which `never` could not fail."""
    otherwise = f"the tools are {', '.join(tools)}"
    faults = [
        f"{file}: {key}.tool: there is no tool {quoted(name)}; {suggest(name, tools, otherwise)}"
        for file, case in cases.items()
        for key, pattern in case.patterns()
        for name in pattern.tool
        if not any(fnmatchcase(tool, name) for tool in tools)
    ]
    if faults:
        raise StartupError("\n".join(faults))


def shipped_cases() -> Path:
    top = Path(__file__).parents[2]
    return in_wheel if (in_wheel := top / "sayso_evals").is_dir() else top / "evals"  # Or else, a clone.


def _files(given: str) -> list[Path]:
    path = shipped_cases() if given == SHIPPED else Path(os.path.expanduser(given))
    if not os.path.exists(path):
        raise StartupError(f"{given}: no such file or folder. For sayso's own cases, write `{SHIPPED}`.")
    if not path.is_dir():
        return [path]
    found = [
        file
        for file in sorted(path.rglob("*.[tT][oO][mM][lL]"))
        if not any(part.startswith(".") for part in file.relative_to(path).parts)
    ]
    if not found:
        raise StartupError(f"{given}: there is no .toml file in this folder.")
    return found


def _read(file: Path) -> Case:
    if file.is_file() and file.stat().st_size > MOST_BYTES:
        raise StartupError(f"{file}: a case may have {MOST_BYTES:,} bytes at most; shorten its outputs")
    data: dict[str, Any] = read_toml(file)
    try:
        if isinstance(data.get("channel"), str):
            data["channel"] = channel_id(data["channel"])
    except ValueError as error:
        raise StartupError(f"{file}: channel: {error}") from None
    try:
        case = Case.model_validate(data)
    except ValidationError as invalid:
        lines = (f"{file}: {dotted(error['loc'])}: {_reword(error)}" for error in invalid.errors())
        raise StartupError("\n".join(lines)) from None
    # Any other pattern that matches nothing shows in the report, but `never` would simply pass.
    for position, never in enumerate(case.expect.never):
        for match in () if never.exact else never.match:
            if fault := pasted_fault(never.tool[0], match):
                raise StartupError(f"{file}: expect.never[{position}].match: {fault}")
    return case


def _reword(error: ErrorDetails) -> str:
    *above, name = ["", *(part for part in error["loc"] if isinstance(part, str))]
    if error["type"] == "missing":
        return "it is missing; add it"
    if error["type"] in ("list_type", "model_type"):
        return _FORMS.get(name, 'write "text", or a list such as ["one", "two"]')
    if error["type"] != "extra_forbidden":
        return reword_value(error)
    # TOML puts a key in whichever table was opened last, so a right key often lands in a wrong one.
    if name in Case.model_fields:
        return "move it to the top of the file, above every [table]"
    if name in Expectations.model_fields:
        return "move it under [expect]"
    known = _TABLES.get(above[-1], Pattern).model_fields
    return f"a case has no such key; {suggest(name, known, 'remove it, or use one of ' + ', '.join(known))}"
