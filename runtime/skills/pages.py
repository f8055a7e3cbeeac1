"""Reads a skill's name and description from the start of its page. Nothing else in it has any effect."""

import re
from dataclasses import dataclass

from runtime.util.text import storable

_FRONT_MATTER = re.compile(r"\s*(---|\+\+\+)[ \t]*\n(.*?)^(?:\1|\.\.\.)[ \t]*$", re.DOTALL | re.MULTILINE)
_CODE_OR_COMMENT = re.compile(r"^```.*?(?:^```|\Z)|<!--.*?(?:-->|\Z)", re.DOTALL | re.MULTILINE)
_HEADING = re.compile(r"^ *#+ .*|^.+\n(?:=+|-+) *$", re.MULTILINE)
_DESCRIPTION_CHARS = 1024


@dataclass(frozen=True)
class Page:
    name: str  # This is empty unless the front matter has one.
    description: str
    is_empty: bool
    problem: str = ""


def parse(text: str, is_agent_skill: bool) -> Page:
    """A page with a problem is still usable, and is then described by its first paragraph."""
    found = _FRONT_MATTER.match(text)
    body = text[found.end() :] if found else text
    fields, problem = _fields(found[2]) if found and found[1] == "---" else ({}, "")
    if is_agent_skill and not problem and not fields.get("description"):
        problem = "it has no description" if found else "it does not begin with YAML between two --- lines"
    description = fields.get("description") or _first_paragraph(body) or fields.get("title", "")
    is_empty = not (body.strip() or fields.get("description"))
    return Page(fields.get("name", ""), description[:_DESCRIPTION_CHARS], is_empty, problem)


def _fields(front_matter: str) -> tuple[dict[str, str], str]:
    import yaml  # Only a bot that has skills needs it.

    try:  # This loader makes only text, lists and mappings, so `name: 404` stays text.
        given = yaml.load(front_matter.replace("\u00a0", " "), yaml.BaseLoader) or {}
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        cause = getattr(error, "problem", None) or str(error).partition("\n")[0]
        line = f" in line {mark.line + 2}" if (mark := getattr(error, "problem_mark", None)) else ""
        return {}, f"its YAML is not valid{line} ({cause})"
    if not isinstance(given, dict):
        return {}, "its YAML is not a list of `key: value` lines"
    return {key: _one_line(value) for key, value in given.items() if isinstance(value, str)}, ""


def _first_paragraph(body: str) -> str:
    prose = _HEADING.sub("", _CODE_OR_COMMENT.sub("", body)).strip()
    return _one_line(re.split(r"\n\s*\n", prose, maxsplit=1)[0] or body.replace("#", ""))


def _one_line(text: str) -> str:
    return " ".join(storable(text).split())
