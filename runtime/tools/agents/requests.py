"""Turns an agent's permission request into a subcall that policy can judge and people can read.

The request's kind is only a claim. It counts as a command, an edit or a read only if all of its input fits
that. Anything else is opaque, and is still bound by the deny and ask rules for whatever it might be.
"""

import json
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

from acp import schema

from runtime.policy.contract import Subject
from runtime.secrets import Secrets
from runtime.tools.arguments import NOT_TEXT
from runtime.tools.builtin import diff
from runtime.tools.builtin.files import ReadFile, WriteFile
from runtime.tools.builtin.rewriting import MaskedFile
from runtime.tools.contract import BadCall, Preview, SubcallRequest, Workspace
from runtime.tools.credentials.commands import files_read
from runtime.tools.credentials.files import has_credential_name
from runtime.tools.credentials.values import without_old_values
from runtime.tools.waiting import in_thread
from runtime.tools.workspace.fingerprints import file_fingerprints

# The keys of a request's raw input that we understand, in lower case and without underscores.
_PATHS = {"path", "filepath", "absolutepath"}
_FOLDERS = {"cwd", "workdir"}
_REMARKS = {"description", "reason", "callid", "turnid"}
_KNOWN = {
    "execute": {"command", "timeout", "runinbackground", "parsedcmd", *_FOLDERS},
    "edit": {"content", "diff", "oldstring", "newstring", "replaceall", *_PATHS},
    "read": {"offset", "limit", *_PATHS},
}
_ON_FILES = ("read", "edit", "delete", "move")
_WRITERS = ("write_file", "edit_file")
_ANY_COMMAND = '"$unseen"'  # Rules cannot tell what this line runs.


def text_only(text: str) -> str:
    return NOT_TEXT.sub("\ufffd", text)


class Request:
    def __init__(
        self, agent: str, call: schema.ToolCallUpdate, workspace: Workspace, secrets: Secrets
    ) -> None:
        self._agent, self._call, self._workspace, self._secrets = agent, call, workspace, secrets
        self._kind = call.kind or "other"
        raw = call.raw_input if isinstance(call.raw_input, dict) else {}
        self._input = [(key.lower().replace("_", ""), value) for key, value in raw.items()]
        self._diffs = [
            item for item in call.content or () if isinstance(item, schema.FileEditToolCallContent)
        ]
        named = [*(each.path for each in (*self._diffs, *(call.locations or ()))), *self._values(_PATHS)]
        self._paths = list(dict.fromkeys(path for path in named if _is_text(path)))
        self._command = self._line()
        self._plain = (
            self._kind in _KNOWN
            and isinstance(call.raw_input, dict | None)
            and {key for key, _ in self._input} <= _KNOWN[self._kind] | _REMARKS
            and all(map(_is_text, named))
            and (self._kind == "edit" or not self._diffs)
            and (self._kind != "read" or bool(raw))  # Reads run unasked, so they must show input.
        )

    def subcall(self, problem: str = "") -> SubcallRequest:
        """Build the subcall. With a `problem`, or a path out of reach, the gate refuses and records it."""
        try:
            if problem:
                raise BadCall(problem)
            if self._plain and self._kind == "execute" and self._command:
                return self._shell()
            if self._plain and self._kind != "execute" and self._paths:
                return self._read() if self._kind == "read" else self._edit()
            return self._opaque(self._might_be())
        except BadCall as error:
            why = text_only(str(error))

        async def refuse(workspace: Workspace) -> Preview:
            raise BadCall(why)

        return replace(self._opaque(()), preview=refuse)

    def _shell(self) -> SubcallRequest:
        subject = self._shell_subject(self._command)
        return _subcall((subject,), {"command": self._command}, self._command, self._command, self._command)

    def _shell_subject(self, line: str) -> Subject:
        return Subject("shell", "write", command=line, credential_files=files_read(line, self._workspace))

    def _read(self) -> SubcallRequest:
        subjects = self._files("read_file")
        names = _names(subjects)
        return _subcall(
            subjects, {"path": ", ".join(names)}, ", ".join(names), "\n".join(map(_one_line, names))
        )

    def _edit(self) -> SubcallRequest:
        subjects = self._files("write_file")
        names, raw = _names(subjects), self._raw()
        args = {"path": ", ".join(names), "changes": self._changes(), "input": raw}
        rest = _as_json(raw) if raw else "(It does not say what it would change.)"
        shown = [*map(_one_line, names), *self._shown_diffs(), *([] if self._diffs_tell_all() else [rest])]
        subcall = _subcall(subjects, args, ", ".join(names), "\n".join(shown), self._naming_the_files())
        return replace(subcall, might_be=self._files("edit_file"))

    def _opaque(self, might_be: tuple[Subject, ...]) -> SubcallRequest:
        raw, title = self._raw(), text_only(self._call.title or self._kind)
        given = raw if isinstance(raw, dict) else {}
        pairs = {key: value if isinstance(value, str) else json.dumps(value) for key, value in given.items()}
        pairs = {text_only(key): text_only(value) for key, value in pairs.items()}
        subject = Subject(f"{self._agent}__{self._kind}", "write", pairs=pairs, needs_sandbox=True)
        facts = {"title": title, "input": raw} | ({"paths": self._paths} if self._paths else {})
        shown = "\n".join([_as_json(facts), *self._shown_diffs()])
        subcall = _subcall((subject,), facts | {"changes": self._changes()}, title, shown, self._command)
        return replace(subcall, might_be=(replace(subject, tool=self._agent), *might_be), opaque=True)

    def _might_be(self) -> tuple[Subject, ...]:
        # The rest of its input may add to the command that we can read.
        runs = self._kind == "execute" or self._values({"command"})
        lines = filter(None, (self._command, _ANY_COMMAND)) if runs else ()
        found = list(map(self._shell_subject, lines))
        only_looks = self._kind in ("read", "search") and not self._diffs
        for tool in ("read_file", *(() if only_looks else _WRITERS)):
            if self._kind in _ON_FILES or self._diffs:
                found += self._files(tool) or [Subject(tool, "write")]
                continue
            for path in self._paths:
                with suppress(BadCall):  # The value may not be a file's path at all.
                    found.append(self._file(tool, path))
        return tuple(found)

    def _files(self, tool: str) -> tuple[Subject, ...]:
        return tuple(self._file(tool, path) for path in self._paths)

    def _file(self, tool: str, path: str) -> Subject:
        """Raises `BadCall` for a path that our own file tools could not reach."""
        ours = ReadFile(self._secrets) if tool == "read_file" else WriteFile(self._secrets)
        return replace(ours.subject({"path": path}, self._workspace), tool=tool)

    def _line(self) -> str:
        """Return the command as one shell line, or an empty string if it cannot be read."""
        commands, folders = self._values({"command"}), self._values(_FOLDERS)
        line = commands[0] if len(commands) == 1 else None
        if isinstance(line, list) and all(map(_is_text, line)):
            in_bash = len(line) == 3 and line[0] in ("bash", "/bin/bash", "/usr/bin/bash")
            line = line[2] if in_bash and line[1] in ("-c", "-lc") else shlex.join(line)
        if not (isinstance(line, str) and _is_text(line) and all(map(_is_text, folders))):
            return ""
        for folder in (self._workspace.folder / name for name in folders):
            if folder != self._workspace.folder:  # Not normalised, since `link/..` may be elsewhere.
                line = f"cd {shlex.quote(str(folder))}\n{line}"
        return line

    def _values(self, keys: set[str]) -> list[Any]:
        return [value for key, value in self._input if key in keys and value is not None]

    def _raw(self) -> object:
        """Return the input without its ids, which would make equal requests look different."""
        raw = self._call.raw_input
        if isinstance(raw, dict):
            return {key: value for key, value in raw.items() if key not in ("call_id", "turn_id")}
        return raw

    def _changes(self) -> list[dict[str, str | None]]:
        return [{"path": each.path, "old": each.old_text, "new": each.new_text} for each in self._diffs]

    def _diffs_tell_all(self) -> bool:
        """Whether the diffs show all that the input does. The agent acts on the input, not on the diffs."""
        sides = [(each.old_text or "", each.new_text) for each in self._diffs]
        swaps = product(self._values({"oldstring"}) or [""], self._values({"newstring"}))
        shown = _changed_lines("\n".join(self._shown_diffs()))
        return (
            bool(sides)
            and not any(self._values({"replaceall"}))
            and all(text == new for text in self._values({"content"}) for _, new in sides)
            and all(old.replace(str(a), str(b), 1) == new for a, b in swaps for old, new in sides)
            and all(_changed_lines(str(patch)) <= shown for patch in self._values({"diff"}))
        )

    def _shown_diffs(self) -> list[str]:
        shown = []
        for each in self._diffs:
            name = _one_line(each.path.removeprefix(f"{self._workspace.folder}/"))
            # Mask each side before it is split into lines, because a secret may span several.
            file = MaskedFile(name, each.old_text or "", self._secrets)
            old, new = file.masked, file.show(each.new_text)
            was = name
            if each.old_text is None:  # An agent may also omit the old text of a file that it overwrites.
                exists = os.path.lexists(self._workspace.folder / each.path)
                was = f"{name} (all that it holds now is replaced)" if exists else "/dev/null"
            hunks = diff.unified(old, new, was, name).removesuffix("\n")
            shown.append(without_old_values(hunks) if has_credential_name(each.path) else hunks)
        return shown

    def _naming_the_files(self) -> str:
        return shlex.join(["cat", *(str(self._workspace.folder / path) for path in self._paths)])


def _subcall(
    subjects: tuple[Subject, ...], args: Mapping[str, Any], summary: str, shown: str, line: str = ""
) -> SubcallRequest:
    """If a file that `line` names changes after the prompt, the subcall is asked about again."""

    async def preview(workspace: Workspace) -> Preview:
        return Preview(text_only(shown), await in_thread(file_fingerprints, line, workspace) if line else {})

    return SubcallRequest(subjects, args, summary, preview)


def _names(subjects: Sequence[Subject]) -> list[str]:
    return list(dict.fromkeys(subject.paths[-1] for subject in subjects))


def _changed_lines(patch: str) -> set[tuple[str, str]]:
    """Return a patch's added and removed lines without their indentation, which some agents trim."""
    return set(re.findall(r"^(?!--- |\+\+\+ )([-+])[ \t]*(.*)", patch, re.MULTILINE))


def _one_line(name: str) -> str:
    return name.replace("\n", "\\n").replace("\r", "\\r")


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip()) and not NOT_TEXT.search(value)


def _as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, indent=2)
