"""Asks a person to fill in a server's form (an elicitation), one field at a time."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from mcp.types import ElicitResult

from runtime.mcp.schemas import Checker, Unusable
from runtime.mcp.text import as_json, brief
from runtime.secrets import Secrets

SKIP, DECLINE = "Skip", "Decline"
_MOST_OPTIONS, _TRIES = 9, 3
_KINDS = {"integer": "a whole number", "number": "a number", "array": "values, with commas between them"}


class _Ended(Exception):
    def __init__(self, *, declined: bool) -> None:
        self.result = ElicitResult(action="decline" if declined else "cancel")


class Form:
    def __init__(
        self,
        server: str,
        message: str,
        ask: Callable[[str, Sequence[str]], Awaitable[str | None]],
        secrets: Secrets,
    ) -> None:
        self._heading = f"The MCP server {server} asks: {brief(message, secrets, 1500)}"
        self._ask, self._secrets = ask, secrets

    async def fill(self, schema: Mapping[str, Any]) -> ElicitResult:
        fields, required = schema.get("properties") or {}, schema.get("required") or ()
        content = {}
        try:
            if not fields and await self._answer(self._heading, ["Accept", DECLINE]) != "Accept":
                raise _Ended(declined=True)
            for number, (name, field) in enumerate(fields.items(), 1):
                about = ": ".join(filter(None, (field.get("title") or name, field.get("description"))))
                count = f"({number} of {len(fields)}) " if len(fields) > 1 else ""
                question = f"{self._heading}\n{count}{brief(about, self._secrets, 500)}"
                value = await self._field(question, field, name not in required)
                if value is not None:
                    content[name] = value
        except _Ended as ended:
            return ended.result
        except Unusable:
            return ElicitResult(action="cancel")
        return ElicitResult(action="accept", content=content)

    async def _answer(self, question: str, options: Sequence[str]) -> str:
        answer = await self._ask(question, options)
        if answer is None or answer.strip().casefold() == DECLINE.casefold():
            raise _Ended(declined=answer is not None)
        return answer.strip()

    async def _field(self, question: str, field: Mapping[str, Any], optional: bool) -> Any:
        """Ask for one field, and return its value, or None if the person skipped it."""
        checker, choices = Checker(field, formats=True), self._choices(field)
        ways_out = [SKIP, DECLINE] if optional else [DECLINE]
        options = [*choices, *ways_out]
        if optional and "default" in field:
            question += f"\nIts default is {brief(as_json(field['default']), self._secrets, 200)}."
        if not choices or field.get("type") == "array" or len(options) > _MOST_OPTIONS:
            options = []
            if choices:
                question += f"\nChoices: {brief(', '.join(choices), self._secrets, 1500)}"
            kind = _KINDS.get(field.get("type", "")) or brief(field.get("format", "text"), self._secrets, 20)
            question += f"\nReply with {kind}, or with {' or '.join(map(str.lower, ways_out))}."
        problem = ""
        for _ in range(_TRIES):
            answer = await self._answer(question + problem, options)
            if answer.casefold() != SKIP.casefold():
                value = _value(answer, field, choices)
                fault = checker.fault(value)
            elif optional:
                return None
            else:
                fault = "this field is required"
            if not fault:
                return value
            problem = f"\nThat did not fit: {brief(fault, self._secrets, 300)}."
        raise _Ended(declined=False)

    def _choices(self, field: Mapping[str, Any]) -> dict[str, Any]:
        """Map each choice's label to its value. Labels differ from each other, and from Skip and Decline."""
        if field.get("type") == "boolean":
            return {"Yes": True, "No": False}
        item = field.get("items") or field
        titled = item.get("oneOf") or item.get("anyOf") or ()
        values = item.get("enum") or [choice.get("const") for choice in titled]
        titles = dict(enumerate(item.get("enumNames") or [choice.get("title") for choice in titled]))
        choices, taken = {}, {SKIP.casefold(), DECLINE.casefold()}
        for number, value in enumerate(values):
            label = " ".join(brief(str(titles.get(number) or value), self._secrets, 70).split())
            while not label or label.casefold() in taken:
                label = f"{label} (choice {number + 1})".strip()
            taken.add(label.casefold())
            choices[label] = value
        return choices


def _value(answer: str, field: Mapping[str, Any], choices: Mapping[str, Any]) -> Any:
    """Convert an answer to the field's type. If that fails it stays text, which the check then refuses."""
    labelled = {label.casefold(): value for label, value in choices.items()}
    if field.get("type") == "array":
        parts = [answer] if answer.casefold() in labelled else map(str.strip, answer.split(","))
        return [labelled.get(part.casefold(), part) for part in parts if part]
    if field.get("type") in ("integer", "number") and not choices:
        with suppress(ValueError):
            number = int(answer) if answer.lstrip("+-").isdigit() else float(answer)
            json.dumps(number, allow_nan=False)
            return number
    return labelled.get(answer.casefold(), answer)
