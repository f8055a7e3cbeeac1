"""Says what is known of a command's output, for the few commands whose output has a certain form."""

import re
from dataclasses import dataclass

from runtime.policy import spellings
from runtime.policy.words import ANY_TEXT, MARKS, NAME


@dataclass(frozen=True)
class Value:
    text: str
    is_list: bool = False  # It is any number of words like `text`, and perhaps none.
    columns: tuple[str, ...] = ()  # Every line has these words. A last ANY_TEXT stands for any number.

    def is_known_after(self, text: str) -> bool:
        """Within a name such as `k3s.yaml`, presets do not treat all digits alike."""
        return not (self.text.startswith(NUMBER) and text[-1:].isalnum())

    def fields(self, count: int) -> list["Value"]:
        """Return what `read` puts in this many variables. The last one gets the rest of the line."""
        known = self.columns[: count if len(self.columns) == count else count - 1]
        return [*map(Value, known), *[UNKNOWN] * (count - len(known))]


UNKNOWN = Value(ANY_TEXT)
NUMBER = "11"  # It stands for any number.

# These patterns see a command's words, each followed by a line break.
# A date that is not valid prints nothing, and one before 1970 can start with a dash, so neither passes.
_DATE = re.compile(
    r"""date\n (-u\n)?
    ((-d\n|--date[=\n])
     (now | yesterday | -?(\d{1,4}\ (second|minute|min|hour|day) | \d{1,2}\ week)s? (\ ago)?) \n)?
    (-u\n)? \+(?P<format> %[sFY] (%[sFTYmdHMS] | [TZ\d:.-])* ) \n""",
    re.VERBOSE | re.ASCII,
)
_NUMBERS = re.compile(r"seq\n(\d{1,6}\n){1,3}|(pgrep\n(-[finox]+\n)*|pidof\n)[\w/].*\n", re.ASCII)
_CONTAINERS = re.compile(r"docker\nps\n(-a\n|(?P<only_ids>-a?qa?)\n|(-f\n|--filter[=\n])\w.*\n)*")
# Kubernetes gives these kinds only names that DNS accepts, so none has a space or starts with a dash.
_CLUSTER_KINDS = ("nodes", "namespaces", "persistentvolumes")
_KINDS = ("pods", "services", "deployments", "statefulsets", "daemonsets", "jobs", "persistentvolumeclaims")
_VALUE_FLAG = re.compile(r"-[nlo]|--(namespace|selector|field-selector|context|as|output|sort-by)")
_NAME_FIELD = r"\.?(metadata\.name|metadata\.namespace|spec\.nodeName)"
_NAME_PATH = re.compile(rf"jsonpath=\{{(\.items(\[[\d*]?\]|[\d*.]))?(?=\.){_NAME_FIELD}\}}")
_AWK_TEST = r"""/[\w|.-]+/ | NR\ ?>\ ?\d | \$\d\ ?([=!]=|[<>])\ ?("\w*"|\d+)"""
_PICKS_COLUMNS = re.compile(
    rf"""awk\n ({_AWK_TEST})? \ ? \{{\ ?print\ (?P<picked> \$[1-9] (,\ ?\$[1-9])* )\ ?\}}\n
    | cut\n -d\n?\ \n -f\n?1\n""",
    re.VERBOSE,
)
_KEEPS_LINES = re.compile(
    r"(head|tail)\n(-\d+\n|-n\n?\+?\d+\n)?|sort\n(-u\n)?|uniq\n|grep\n(-[viE]+\n)*[^-\n].*\n"
)


def printed_by(stages: list[list[list[str]]]) -> Value:
    """`stages` has the commands of a pipeline, each in every form that it can take."""
    if any(len(forms) > 1 for forms in stages[1:]):
        return UNKNOWN
    values = {_printed_by([first, *(forms[0] for forms in stages[1:])]) for first in stages[0]}
    return values.pop() if len(values) == 1 else UNKNOWN


def _printed_by(commands: list[list[str]]) -> Value:
    if any("\n" in word for words in commands for word in words):
        return UNKNOWN
    first, *filters = ("".join(word + "\n" for word in words) for words in commands)
    if not MARKS.isdisjoint("".join([first, *filters])):
        return UNKNOWN
    if not filters and (date := _DATE.fullmatch(first)):
        parts = date["format"].replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S")
        return Value(re.sub("%.", NUMBER, parts))
    if _NUMBERS.fullmatch(first):
        value = Value(NUMBER, is_list=True) if first.startswith("pidof") else _table([NUMBER])
    elif containers := _CONTAINERS.fullmatch(first):
        value = _table([NAME] if containers["only_ids"] else [NAME, ANY_TEXT])
    else:
        value = _listed_by_kubectl(commands[0])
    for each in filters:
        if picks := _PICKS_COLUMNS.fullmatch(each):
            numbers = map(int, re.findall(r"\d", picks["picked"] or "1"))
            value = _table([value.columns[n - 1] if n <= len(value.columns) else ANY_TEXT for n in numbers])
        elif not _KEEPS_LINES.fullmatch(each):
            return UNKNOWN
    return value


def _table(columns: list[str]) -> Value:
    """An unknown column may be empty or have spaces, so nothing is known of those that follow it."""
    if ANY_TEXT in columns:
        return Value(ANY_TEXT, columns=tuple(columns[: columns.index(ANY_TEXT) + 1]))
    return Value(columns[0], True, tuple(columns)) if len(set(columns)) == 1 else UNKNOWN


def _listed_by_kubectl(words: list[str]) -> Value:
    operands: list[str] = []
    flags: set[str] = set()
    output, rest = "", iter(words)
    for word in rest:
        flag, equals, value = re.sub(r"^(-[nlo])(?=[^=])", r"\1=", word).partition("=")
        if _VALUE_FLAG.fullmatch(flag):
            value = value if equals else next(rest, "")
            output = value if flag in ("-o", "--output") else output
        elif word in ("-A", "--all-namespaces", "--no-headers"):
            flags.add(word)
        else:
            operands.append(word)
    if not (found := re.fullmatch(r"(?:kubectl|oc)\nget\n(\w+)(?:\n\w[\w.-]*)?", "\n".join(operands))):
        return UNKNOWN
    kinds = spellings.kind_names(found[1])
    if kinds[0] not in _CLUSTER_KINDS + _KINDS:
        return UNKNOWN
    if output in ("", "wide"):
        has_namespace = kinds[0] in _KINDS and bool(flags - {"--no-headers"})
        return _table([NAME] * (1 + has_namespace) + [ANY_TEXT])
    if output == "name":
        return _table([f"{kinds[1]}/{NAME}"])
    if re.fullmatch(r"custom-columns=\w*:[\w.]+(,\w*:[\w.]+)*", output, re.ASCII):
        columns = re.findall(r"(\w*):([\w.]+)", output)
        table = _table([NAME if re.fullmatch(_NAME_FIELD, path) else ANY_TEXT for _, path in columns])
        # With an empty heading, the first line has too few words.
        is_aligned = "--no-headers" in flags or all(heading for heading, _ in columns)
        return table if is_aligned else Value(table.text, table.is_list)
    return Value(NAME, is_list=True) if _NAME_PATH.fullmatch(output) else UNKNOWN
