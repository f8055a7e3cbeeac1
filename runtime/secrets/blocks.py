"""Finds the secrets that span lines: private keys, and the data of Kubernetes Secrets."""

import base64
import binascii
import re
from collections.abc import Iterator

from runtime.secrets.spans import KEEP_TOGETHER, Span, compile_linear, indent_of, lines_after

_B64 = "[A-Za-z0-9+/=]"
_LABEL = r"[A-Z0-9 ]*PRIVATE KEY(?: BLOCK)?-----"
_KEY_BEGIN = compile_linear(rf"-----BEGIN {_LABEL}|Private-Lines: \d+")
# This is the end of a key whose beginning was not printed, as with `tail`.
_KEY_TAIL = compile_linear(rf"(?m)^[ \t]*((?:{_B64}+\r?\n[ \t]*)+)-----END {_LABEL}")
_OPEN_KEY_TAIL = compile_linear(
    rf"(?m)^(?:{_B64}+\r?\n)?(?:[ \t]*{_B64}{{60,76}}\r?\n)+(?:[ \t]*{_B64}+\r?\n)?\z"
)
_ENCODED_PEM = compile_linear(rf"LS0tLS1CRUdJTi{_B64}{{40,}}")  # This is "-----BEGIN" in base64.
_ESCAPE = re.compile(rb"\\{1,8}[nrt]")
_LONG_RUN = re.compile(rf"(?<!{_B64}){_B64}{{40,}}+".encode())
_LAST_RUN = re.compile(rf"(?<!{_B64})({_B64}++)[\s\"',\\]*+\Z".encode())
_KEY_GAP = 300  # This many characters may stand between two lines of a key, such as a log's prefix.

_YAML_OBJECT = compile_linear(r"(?m)^[ \t+-]*(?:(?:data|stringData):|kind: (?:Secret|ConfigMap))[ \t\r]*$")
_TOP_KEYS = {b"apiVersion", b"kind", b"metadata", b"type", b"immutable", b"data", b"stringData"}
_YAML_ENTRY = re.compile(rb"""[ \t+-]*+["']?[\w.-]++["']?:(?:[ \t]++|\Z)""")
_DEEPEST = 3  # Objects that are nested deeper than this are not read, which keeps the time linear.

_Q = r'\\*"'
_JSON_STRING = r'\\*"[^"]*"'
_JSON_DATA_START = rf"{_Q}(?:data|stringData){_Q}: ?\{{"
_JSON_ENTRIES = rf"(?:\s*{_JSON_STRING}: ?{_JSON_STRING},?)"
_JSON_DATA = compile_linear(rf"{_JSON_DATA_START}{_JSON_ENTRIES}+\s*\}}")
_OPEN_JSON_DATA = compile_linear(
    rf'{_JSON_DATA_START}{_JSON_ENTRIES}*\s*(?:\}},?\s*(?:"immutable": \w+,\s*)?)?\z'
)
_JSON_VALUE = re.compile(rb'": ?\\*+"([^"]*+)"')
_JSON_KIND = re.compile(
    (
        rf"\s*,\s*(?:{_Q}immutable{_Q}: ?\w+,\s*)?"
        rf"{_Q}(?:kind{_Q}: ?{_Q}(\w+)|type{_Q}: ?{_Q}(?:Opaque|kubernetes|helm\.sh|bootstrap\.))"
    ).encode()
)
_DATA = "kubernetes"


def find(text: bytes) -> Iterator[Span]:
    if b"PRIVATE KEY" in text or b"Private-Lines" in text:
        yield from _private_keys(_ESCAPE.sub(lambda found: b" " * len(found[0]), text))
    if found := _OPEN_KEY_TAIL.search(text, max(0, len(text) - 8000)):
        yield Span(found.start(), len(text) + 1, KEEP_TOGETHER)
    if b"LS0tLS1CRUdJTi" in text:
        for found in _ENCODED_PEM.finditer(text):
            if b"PRIVATE KEY" in _decoded(found[0][:52]):
                yield Span(found.start(), found.end(), "private-key")
    yield from _yaml_objects(text)
    if b'ata"' in text or b"ata\\" in text:
        yield from _json_data(text)


def _private_keys(text: bytes) -> Iterator[Span]:
    done = 0
    for found in _KEY_BEGIN.finditer(text):
        if found.start() >= done:
            runs, done = _key_lines(text, found.end())
            yield from (Span(start, end, "private-key") for start, end in runs)
            yield Span(found.start(), done, KEEP_TOGETHER)
            done = runs[-1][1] if runs else 0
    for found in _KEY_TAIL.finditer(text):
        yield Span(found.start(1), found.start(1) + len(found[1].rstrip()), "private-key")
        yield Span(found.start(), found.end(), KEEP_TOGETHER)


def _key_lines(text: bytes, at: int) -> tuple[list[tuple[int, int]], int]:
    """Return the stretches of a key's body, and where the key ends. Each line may have a prefix."""
    runs: list[tuple[int, int]] = []

    def add(start: int, end: int) -> None:
        joins = runs and text[runs[-1][1] : start].isspace()
        runs.append((runs.pop()[0] if joins else start, end))

    while True:
        end_mark = text.find(b"-----END", at, at + _KEY_GAP)
        run = _LONG_RUN.search(text, at, at + _KEY_GAP if end_mark < 0 else end_mark)
        if not run or not (run := _LONG_RUN.match(text, run.start())):
            break
        add(*run.span())
        at = run.end()
    # The last line is shorter than the others. If the key is cut off, only the next line can be that one.
    rest = text[at:end_mark] if end_mark >= 0 else b"\n".join(text[at : at + _KEY_GAP].split(b"\n")[:2])
    lines = rest.split(b"\n")
    offset = at
    for line in lines[:-1] if end_mark >= 0 and len(lines) > 1 else lines:
        last = _LAST_RUN.search(line)
        if last and (end_mark >= 0 or (runs and last[1] == line.strip())) and (runs or len(last[1]) >= 16):
            add(offset + last.start(1), offset + last.end(1))
        offset += len(line) + 1
    if end_mark >= 0:
        return runs, end_mark + 1
    return runs, len(text) + 1 if len(text) - at < _KEY_GAP else at + len(rest)


def _decoded(value: bytes) -> bytes:
    try:
        return base64.b64decode(value, validate=True)
    except binascii.Error:
        return b""


def _is_encoded_text(value: bytes) -> bool:
    """Whether this is text in base64. That marks a Secret's data where the object's kind was not printed."""
    return len(value) >= 8 and bool(re.fullmatch(rb"[ -~\s]+", _decoded(value[:400])))


def _yaml_objects(text: bytes) -> Iterator[Span]:
    around: list[tuple[int, int]] = []  # These are the indentation and the end of each enclosing object.
    for found in _YAML_OBJECT.finditer(text):
        start, indent = found.start(), indent_of(found[0])
        around = [(depth, end) for depth, end in around if end > start + 1]
        if len(around) < _DEEPEST and all(depth != indent for depth, _ in around):
            end, spans = _yaml_object(text, start, found[0].strip(b" \t\r+-"), indent)
            around.append((indent, end))
            yield Span(start, end, KEEP_TOGETHER)
            yield from spans


def _yaml_object(text: bytes, start: int, first: bytes, indent: int) -> tuple[int, list[Span]]:
    """Read an object from its `kind` or its `data` on, since either may come first."""
    section, _, kind = first.partition(b":")
    values: list[tuple[bytes, int, int]] = []
    entry_indent, end = 0, len(text) + 1
    for offset, line in lines_after(text, start):
        depth = indent_of(line)
        if line.startswith(b"---"):
            end = offset + 1
            break
        if depth == len(line) or line[depth] == ord("#"):
            continue
        if depth <= indent:
            section, _, value = line[depth:].partition(b":")
            is_next_item = depth > 1 and line[depth - 2 : depth] == b"- "
            if depth < indent or section not in _TOP_KEYS or is_next_item or (section == b"kind" and kind):
                end = offset + 1
                break
            kind, entry_indent = value if section == b"kind" else kind, 0
        elif section in (b"data", b"stringData"):
            entry_indent = entry_indent or depth
            entry = _YAML_ENTRY.match(line) if depth == entry_indent else None
            value = line[entry.end() :] if entry else line.lstrip()
            quoted = len(value) > 1 and value[0] == value[-1] and value[0] in b"\"'"
            if value and not (entry and value[0] in b"|>") and not value.startswith((b"{{", b"${", b"<")):
                values.append(
                    (section, offset + len(line) - len(value) + quoted, offset + len(line) - quoted)
                )
    kind = kind.strip()
    return end, [
        Span(a, b, _DATA)
        for section, a, b in values
        if kind == b"Secret" or section == b"stringData" or (not kind and _is_encoded_text(text[a:b]))
    ]


def _json_data(text: bytes) -> Iterator[Span]:
    for found in _JSON_DATA.finditer(text):
        start, end = found.span()
        after = _JSON_KIND.match(text, end, end + 200)
        is_secret = b"stringData" in text[start : start + 20] or (after and after[1] in (b"Secret", None))
        yield Span(start, after.end() if after else end, KEEP_TOGETHER)
        for entry in _JSON_VALUE.finditer(text, text.index(b"{", start), end):
            value = entry[1].rstrip(b"\\")
            if is_secret or (not after and _is_encoded_text(value)):
                yield Span(entry.start(1), entry.start(1) + len(value), _DATA)
    if found := _OPEN_JSON_DATA.search(text):
        yield Span(found.start(), len(text) + 1, KEEP_TOGETHER)
