"""Finds values whose name says that they are secret, as in `DB_PASSWORD=x`, JSON, YAML and HCL.

The hard part is to leave alone what only looks like that: a reference to a secret, source code, and prose.
"""

import re
from collections.abc import Iterator

from runtime.secrets.spans import KEEP_TOGETHER, Span, compile_linear, indent_of, lines_after

_KEY_OWNERS = (
    "api|access|secret|sec|private|encryption|signing|master|account|auth|app|application|license|client"
    "|admin|routing|integration|subscription|preshared|session|hmac|jwt|aes|unseal"
)
_NAME = (
    r"[\w.-]*(?:password|passwd|passphrase|pwd|[_.-]pass|[_.-]pw|secret|secretstring|token|credentials?|auth"
    rf"|(?:{_KEY_OWNERS})[_.-]?key(?:[_-]?(?:base|data))?|(?-i:_KEY)|\.dockerconfigjson)"
    r"(?:[_.-]?(?:value|b64|base64|hash|prod|production|staging|dev|test|old|new|r[ow]|ci|readonly|\d+))?"
)
_QUOTE = r"""\\*["']?"""
_SEPARATOR = r"[ \t]*(?:=>|:=|[:=])"
_ASSIGNED = compile_linear(rf"(?i){_NAME}{_QUOTE}\]?{_SEPARATOR}|--{_NAME}(?: |{_QUOTE}, ?)")
# Kubernetes, ECS and SSM give the name and the value in two fields, which may be on two lines.
_PAIR_NAME = (
    rf"(?i)(?:name|key){_QUOTE}{_SEPARATOR}[ \t]*{_QUOTE}[\w./-]*?{_NAME}{_QUOTE},?\s*"
    rf"""(?:\\*"(?:type|slotSetting){_QUOTE}: *{_QUOTE}\w+{_QUOTE},\s*)?"""
)
_PAIR = compile_linear(
    rf"{_PAIR_NAME}(?:-\s+value:[^\n]*\n)?[+~-]?\s*{_QUOTE}(?:parameter)?value{_QUOTE}{_SEPARATOR}"
)
_OPEN_PAIR = compile_linear(rf"{_PAIR_NAME}(?:-\s+value:[^\n]*\n)?\z")
_NAME_ALONE = compile_linear(rf"(?i){_NAME}\b")
_OLD_VALUE = re.compile(rb"\n-\s+value:")

_VALUE = re.compile(
    rb"""[ \t]*+ (?: b?"(?P<double> (?>(?: [^"\\\n] | \\. )*) )"
    | b?'(?P<single> [^'\n]*+ )'
    | \\++"(?P<escaped> (?>(?: [^"\\\n] | \\++[^"\n] )*) )\\++"
    | (?P<bare> (?: (?<==) & (?![\w.-]++=) )? [^\s"'\\`&]++ ) )""",
    re.VERBOSE,
)
_REST_OF_LINE = re.compile(rb"(?>(?:[^\s]|[ \t]++(?![#\r\n]|\Z))*)")
# In a list of variables, as `docker inspect` prints it, a value goes on to the closing quote.
_REST_OF_STRING = re.compile(rb"""(?>(?:[^\s"\\&;]|&(?!&)|\\++u00[23][6ce])+)(?=\\*+")""")
_UNTIL_SPACE = re.compile(rb"\S*+")
_WORD = re.compile(rb"[\w.-]*+")
# What may stand before a name that begins its line: indentation, a diff's mark, or grep's file and number.
_LINE_LEAD = re.compile(
    rb"(?:\A|\n)(?:(?:[\w./-]++:)?\d++[:\t-]|[\w-]*+[./][\w./-]++:)?[ \t+#>-]*+(?:export )?\Z"
)
_CHANGED_TO = re.compile(rb" [-=]> ")
_BLOCK_SCALAR = re.compile(r"[|>][+-]?")

_STAND_IN = re.compile(
    r"""\$[({].* | \$[A-Z_][A-Z0-9_]* | \$[a-z_.:]+ | \$\d | \{\{.* | %[(\w]\w*\)?[s%]? | \[(s(ec?)?|secr.*)?
    | <.*> | <[a-z]+ | \(.*\) | \([a-z]+ | \{.*\} | \[.*\] | [*xX.#_•?-]+
    | \W{1,2} | [*&][a-z_-]+ | !!?[A-Z]?[a-z]+(\ .*)?
    | (~|\.\.?)?/[a-z0-9_.-]+(/[\w.@-]*)* | (arn|vault|ref\+\w+|op|file|env|sha256):.* | \w+://[^@]* | ENC\[.*
    | TOKEN | PASSWORD | SECRET | KEY | --[a-z-]+ | [\w:-]{1,20}\.\.\.
    | projects/.* | \d+\ bytes | os\.environ/\w+
    | (?i: true|false|yes|no|on|off|null|nil|none|undefined|empty|unset|required|optional|enabled|disabled
        |str|string|bytes|int|bool|any|redacted|hidden|masked|filtered|sensitive|omitted|data\+omitted
        |incorrect|invalid|missing|expired|ok|n/a|your[_\ -].* )""",
    re.VERBOSE,
)
_CODE = re.compile(r"[A-Za-z_][\w.:]*[(\[].*|[A-Za-z_]+(\.[A-Za-z_][A-Za-z_-]*\d?)+|[A-Za-z_]+(,| [=|] .*)")
_MENTIONS_SECRET = re.compile(r"(?i)passw|pwd|secret|token|key|cred")
_IDENTIFIER = re.compile(r"[A-Za-z_]+")
_PROSE = re.compile(r"[^\d=]+ [^\d=]+")
_RESOURCE_NAME = re.compile(r"[a-z]+(?:[-_./:][a-z0-9]{1,10}|[-_./:][a-z]+)+")
_NOT_SECRET_NAME = re.compile(
    r"(next|page|pagination|continuation|continue|sync|client|request|creation|idempotency|cancellation"
    r"|csrf|xsrf|[be]os|pad|unk)token$|(existing|pull|tls|cert|certificate|ca)secret$|^(old)?pwd$"
    r"|(public|pub|partition|sort|primary|foreign|cache|object|hash|range|routing|topology|label|gpg|s3)key$"
)
_ABOUT_ACCOUNTS = re.compile(r"(?:files|compat|sss|password|user|Authentication)(?: |\Z)")
_TAG_OR_PORT = re.compile(r"v?\d+\.\d+|\d{2,5}/")
_TERRAFORM_PROGRESS = re.compile(r"[A-Z][a-z]+(?: [a-z]+){0,2}(?:\.\.\.| after \d)")
_PASSWORD_NAME = re.compile(r"pass|pw")
_KEY_NAME = re.compile(r"(api|access|secret|sec|private|encryption|signing|master)key|.secret$")


def is_stand_in(value: str) -> bool:
    """Whether a value only points to a secret or says that there is none, such as `${TOKEN}` or `null`."""
    return not value.strip() or bool(_STAND_IN.fullmatch(value[:200] + value[200:][-1:]))


def find(text: bytes) -> Iterator[Span]:
    done = 0
    for found in _ASSIGNED.finditer(text):
        start, end = found.span()
        if start < done or text[end : end + 1] == b":" or text[end : end + 2] == b"= ":  # This is :: or ==.
            continue
        name = _matched(_WORD, text, start).decode()
        starts_line = _LINE_LEAD.search(text, max(0, start - 200), start) is not None
        done, spans = _read_value(text, name, start, end, starts_line)
        yield from spans
    for found in _PAIR.finditer(text):
        start, end = found.span()
        name = _NAME_ALONE.search(text, start + 3, end)
        yield Span(start, end, KEEP_TOGETHER)
        old = _OLD_VALUE.search(text, start, end)  # A diff shows the old value and then the new one.
        for at in [old.end(), end] if old else [end]:
            yield from _read_value(text, name[0].decode() if name else "", at - 6, at, None)[1]
    if found := _OPEN_PAIR.search(text, max(0, len(text) - 1000)):
        yield Span(found.start(), len(text) + 1, KEEP_TOGETHER)
    elif (at := text.rfind(b"\n", 0, -1) + 1) and text.endswith(b"\n") and _OLD_VALUE.match(text, at - 1):
        yield Span(at - 1, len(text) + 1, KEEP_TOGETHER)


def _matched(pattern: re.Pattern[bytes], text: bytes, at: int) -> bytes:
    found = pattern.match(text, at)
    return found[0] if found else b""


def _read_value(
    text: bytes, name: str, start: int, at: int, starts_line: bool | None
) -> tuple[int, list[Span]]:
    """Read the value that begins at `at`. Returns how far the text is dealt with, and what to hide.

    `starts_line` is None for the value of a pair, which is read like a line of YAML.
    """
    if not (found := _VALUE.match(text, at)) or not found.lastgroup:
        return at, []
    first, last = found.span(found.lastgroup)
    sign, quoted = text[at - 1 : at], found.lastgroup != "bare"
    kind = _kind_of(name)
    if quoted:
        spans = [(first, last)]
        # Terraform shows a change as "old" -> "new".
        if (arrow := _CHANGED_TO.match(text, found.end())) and (new := _VALUE.match(text, arrow.end())):
            spans += [new.span(found.lastgroup)] if new[found.lastgroup] else []
        hidden = [Span(a, b, kind) for a, b in spans if _is_secret(name, text[a:b].decode(), sign)]
        if hidden and sign == b"=" and text[first : first + 1] in b" ,;)":
            return at, []  # The quote closes a string that ends in the name, as in "password=" + x.
        return (last if hidden else at), hidden
    if text[at - 2 : at] == b'":' or (sign == b"=" and first > at and text[at - 2] not in b" \t:"):
        return at, []  # This is a JSON number, or an empty variable that is followed by another word.
    whole_line = starts_line is not False and not name.startswith("--")
    before = text[start - 1 : start]
    is_variable = name.isupper() and sign == b"=" and first == at
    rest = _matched(_REST_OF_STRING, text, first) if is_variable and before == b'"' else b""
    if rest:
        last = first + len(rest)
    elif not whole_line:
        last = first + len(text[first:last].partition(b";")[0].rstrip(b",.:)]}") or text[first:last])
    elif sign == b"=" and first == at:
        word = _matched(_UNTIL_SPACE, text, first)
        last = first + len(word.removesuffix(b";"))
    else:
        last = first + len(_matched(_REST_OF_LINE, text, first))
    value = text[first:last].decode()
    if whole_line and _BLOCK_SCALAR.fullmatch(value):
        return _block_scalar(text, name, start, last)
    if sign == b":" and _is_ordinary_output(name, value, before == b"/" and first == at):
        return first, []
    # Source code has no flags and no query strings, so a word there is a value and not a variable's name.
    is_parameter = sign == b"=" and first == at and (before in (b"?", b"&", b"=") or name.startswith("-"))
    if not (is_variable or is_parameter or starts_line is None) and _is_code_or_prose(
        name, value, sign, whole_line, first > at and "." in name
    ):
        return first, []
    return last, [Span(first, last, kind)] if _is_secret(name, value, sign) else []


def _block_scalar(text: bytes, name: str, start: int, at: int) -> tuple[int, list[Span]]:
    """Hide the indented lines that follow `password: |` in YAML."""
    indent = start - text.rfind(b"\n", 0, start) - 1
    first = last = 0
    end = len(text) + 1
    for offset, line in lines_after(text, at):
        if line and indent_of(line.replace(b"-----", b"=")) <= indent:
            end = offset + 1
            break
        if line:
            first, last = first or offset + len(line) - len(line.lstrip()), offset + len(line)
    spans = [Span(start, end, KEEP_TOGETHER)]
    if first and _is_secret(name, text[first:last].decode(), b":"):
        spans.append(Span(first, last, _kind_of(name)))
    return max(at, last), spans


def _plain(name: str) -> str:
    return re.sub(r"[^a-z]", "", name.lower())


def _kind_of(name: str) -> str:
    plain = _plain(name)
    if _PASSWORD_NAME.search(plain):
        return "password"
    return "token" if "token" in plain else "key" if "key" in plain else "credential"


def _is_ordinary_output(name: str, value: str, ends_path: bool) -> bool:
    """Whether this is Terraform's progress, an image's tag, a host's port, or a line about Unix accounts."""
    if name == "passwd":
        return ends_path or bool(_ABOUT_ACCOUNTS.match(value))
    if ends_path:
        return name.endswith("auth") or bool(_TAG_OR_PORT.match(value))
    return "." in name and bool(_TERRAFORM_PROGRESS.match(value))


def _is_code_or_prose(name: str, value: str, sign: bytes, whole_line: bool, is_spaced: bool) -> bool:
    if _CODE.fullmatch(value[:200]):
        return True
    is_word = bool(_IDENTIFIER.fullmatch(value.replace("?", "a")))
    if sign == b"=":  # This passes a variable on, as in connect(password=password).
        return is_word and bool(_MENTIONS_SECRET.search(value)) and (is_spaced or not whole_line)
    if not whole_line:  # This is a message, as in "cannot read password: permission denied".
        return is_word or bool(_RESOURCE_NAME.fullmatch(value[:200]) and not re.search(r"\d", value))
    return bool(_PROSE.fullmatch(value[:200])) and not (name.islower() and value.islower())


def _is_secret(name: str, value: str, sign: bytes) -> bool:
    plain = _plain(name)
    if is_stand_in(value) or (_NOT_SECRET_NAME.search(plain) and not (name == "Pwd" and sign == b"=")):
        return False
    if _PASSWORD_NAME.search(plain) and "token" not in plain:
        return not (value.isdigit() and len(value) < 4)
    # The other names are also given to things that are not secret, such as the name of a Secret.
    if len(value) < 6 or (" " in value and "\n" not in value and plain != "secretstring"):
        return False
    if name.isupper() and not plain.endswith(("key", "auth")):
        return True
    if _RESOURCE_NAME.fullmatch(value[:200]):
        return bool(_KEY_NAME.search(plain) and re.search(r"\d", value) and not plain.endswith("secret"))
    if _KEY_NAME.search(plain) and (name.isupper() or not _MENTIONS_SECRET.search(value)):
        return True
    return len(value) >= 8 and bool(re.search(r"\d", value) or len(re.findall(r"[a-z][A-Z]", value)) > 3)
