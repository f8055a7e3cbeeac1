"""Masks what credential files hold in the output of a command that nobody approved to read them.

A script can open a file that its command line never names, and git can print one that has been deleted.
The output of a command that prints nothing but a secret is masked here too.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import re2

from runtime.secrets import Secrets
from runtime.secrets.assignments import is_stand_in
from runtime.secrets.spans import KEEP_TOGETHER, Span
from runtime.tools.contract import Workspace
from runtime.tools.credentials.commands import files_read
from runtime.tools.credentials.files import has_credential_name, read_start
from runtime.tools.reach import shown
from runtime.util.text import decode_text

_KIND = "credential-file"
_FILES, _BYTES, _VALUES = 50, 64 << 10, 1000
_ENTRY = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]++)"?[ \t]*+[=:][ \t]*+(?:"([^"\n]++)"|'([^'\n]++)'|([^\s"'{\[]\S*+))"""
)
# Ordinary output has the same lines as a kubeconfig's and Terraform's files have, and shows the same ids.
_ORDINARY = {"apiVersion", "kind", "name", "namespace", "cluster", "user", "type", "version", "region"}
_IDENTIFIES = re.compile(r"(?i)sha|commit|tag|version|image|digest|id$|name|host|context|bucket|arn")
_LOOKS_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+/=!@#%^*-]{10,}")

_DIFF = re.compile(r"""^diff --(?:git "?a/([^\n"]{1,500}?)"? "?b/|cc |combined )([^\n"]++)""", re.MULTILINE)
_DIFF_END = re.compile(r"\n(?![-+ @\\\n])")
_HUNK_LINE = re.compile(r"^(?:@@+ [^@\n]*+@@+ |[-+ ])([^\n]+)", re.MULTILINE)
_GREP_LINE = re.compile(r"^([^:\s]++):(?:\d++:)?([^\n]+)", re.MULTILINE)
_CHANGED_VARIABLE = re.compile(r"^(?:\d+[:-])?[-+ ](?:export )?[A-Z][A-Z0-9_]*+=([^\n]+)", re.MULTILINE)
_ARGS = r"[^;&|\n]*"
_JQ = rf"(?:\| *[jy]q {_ARGS})?"
# These commands print a secret with no name before it. Only a decoder may follow them.
_PRINTS_SECRET = re2.compile(
    r"(?:\w+=\S+ +)*(?:"
    rf"(?:kubectl|oc) {_ARGS}\bsecrets?\b{_ARGS}{_JQ}\.data\b(?:{_ARGS}\| *@?base64d)?"
    rf"|aws {_ARGS}(?:get-login-password|get-secret-value{_ARGS}{_JQ}SecretString|-decryption{_ARGS}\.Value)"
    rf"|gcloud {_ARGS}secrets versions access"
    rf"|az keyvault secret show {_ARGS}--query[ =]value"
    rf"|(?:vault|bao) (?:kv get|read) {_ARGS}-field"
    rf"|(?:terraform|tofu) {_ARGS}output {_ARGS}(?:password|secret|token)\b"
    rf"){_ARGS}(?:\| *base64 {_ARGS})?(?:(?:;|&&) *echo)?"
)
# An error message has spaces in it, so it stays readable.
_VALUE_ALONE = re.compile(
    r"""^(?: *+"[\w.-]++": ")?(?<![^"\n])"?([^\s"]{4,}+|\{"\S++)"?,?\r?$""", re.MULTILINE
)
_NAME_AND_SIGN = re.compile(r"""[\s"#]*+(?:export )?[\w.-]{1,60}+"?\s*+(?:=(?!=|$)|:\s)\s*+""")


def for_command(secrets: Secrets, workspace: Workspace, line: str, files: Iterable[Path]) -> Secrets:
    """Return the masking for one command. `files` are the files in the workspace."""
    approved = files_read(line, workspace)  # The command runs, so a person agreed to these.
    listed = [*workspace.read, *workspace.write, *map(Path, workspace.env.values())]
    paths = [path for path in (*listed, *files) if has_credential_name(path) and ".tf" not in path.name]
    hidden: dict[str, int] = {}  # This maps a text to where the value starts in it.
    for path in [path for path in paths if shown(workspace, path) not in approved][:_FILES]:
        hidden |= _values(decode_text(read_start(workspace, path, _BYTES)))
    for path in paths:
        if shown(workspace, path) in approved:  # Another file may have some of the same lines.
            for text in _values(decode_text(read_start(workspace, path, _BYTES))):
                hidden.pop(text, None)
    if hidden:
        literals = sorted(list(hidden)[:_VALUES], key=len, reverse=True)
        options = re2.Options()
        options.max_mem = 64 << 20
        pattern = re2.compile("|".join(map(re2.escape, literals)), options)
        secrets = secrets.also(partial(_known, pattern, hidden))
    if re.search(r"\bgit\b", line):
        secrets = secrets.also(partial(_from_git, approved, "|" in line and not approved))
    if _PRINTS_SECRET.fullmatch(line.strip().encode(errors="replace").decode()):
        secrets = secrets.also(_values_alone)
    return secrets


def _values_alone(text: str) -> Iterator[Span]:
    for found in _VALUE_ALONE.finditer(text):
        if found[1] != "null":
            yield Span(*found.span(1), "credential")


def _values(text: str) -> dict[str, int]:
    found = {}
    for entry in _ENTRY.finditer(text):
        group = entry.lastindex or 0
        value = entry[group]
        if entry["name"] in _ORDINARY or is_stand_in(value) or value.startswith("//") or len(value) > 500:
            continue
        found[text[entry.start() : entry.end(group)]] = entry.start(group) - entry.start()
        if _LOOKS_RANDOM.fullmatch(value) and not _IDENTIFIES.search(entry["name"]):
            found[value] = 0
    return found


def _known(pattern: Any, hidden: dict[str, int], text: str) -> Iterator[Span]:
    for found in pattern.finditer(text):
        start, end = found.span()
        if not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
            yield Span(start + hidden[found[0]], end, _KIND)


def _from_git(approved: Sequence[str], is_filtered: bool, text: str) -> Iterator[Span]:
    """If the output `is_filtered`, a diff may have lost the header that names its file."""

    def is_hidden(name: str | None) -> bool:
        return bool(name and name not in approved and has_credential_name(name))

    headers = list(_DIFF.finditer(text))
    for header, following in zip(headers, [*headers[1:], None], strict=False):
        if is_hidden(header[1]) or is_hidden(header[2]):
            limit = following.start() if following else len(text)
            first = text.find("\n@@", header.end(), limit)
            last = _DIFF_END.search(text, first + 1, limit) if first >= 0 else None
            end = last.end() if last else limit
            yield Span(header.start(), end + (end == len(text)), KEEP_TOGETHER)
            if first >= 0:
                yield from (_value_in(line, 1) for line in _HUNK_LINE.finditer(text, first + 1, end))
    for line in _GREP_LINE.finditer(text):
        if is_hidden(line[1]) and not line[2].startswith(" "):  # With a space, it is an error message.
            yield _value_in(line, 2)
        elif is_hidden(name := line[2].partition(":")[0]) and ":" in line[2]:
            yield Span(line.start(2) + len(name) + 1, line.end(), _KIND)
    if is_filtered:
        yield from (Span(line.start(1), line.end(), _KIND) for line in _CHANGED_VARIABLE.finditer(text))


def _value_in(line: re.Match[str], group: int) -> Span:
    name = _NAME_AND_SIGN.match(line[group])
    return Span(line.start(group) + (name.end() if name else 0), line.end(group), _KIND)


def without_old_values(diff: str) -> str:
    """Hide what a credential file holds now in a diff of it, because the prompt comes before any approval."""

    def hide(line: re.Match[str]) -> str:
        name = _NAME_AND_SIGN.match(line[2])
        return f"{line[1]}{name[0] if name else ''}[hidden]"

    head, mark, hunks = diff.partition("\n@@")
    return head + mark + re.sub(r"(?<=\n)([- ])([^\r\n]+)", hide, hunks)
