"""Says what is known of the value of a `$(...)`, for the few commands whose output has a certain form."""

import re
from dataclasses import dataclass

from runtime.policy.words import ANY_TEXT, MARKS, NAME


@dataclass(frozen=True)
class Value:
    text: str
    is_list: bool = False  # It is any number of words like `text`, and perhaps none.


UNKNOWN = Value(ANY_TEXT)

# These patterns see a command's words, each followed by a line break.
# A date that is not valid prints nothing, and one before 1970 can start with a dash, so neither passes.
_DATE = re.compile(
    r"""date\n (-u\n)?
    ((-d\n|--date[=\n])
     (now | yesterday | -?(\d{1,4}\ (second|minute|hour|day) | \d{1,2}\ week)s? (\ ago)?) \n)?
    (-u\n)? \+(?P<format> %[sFY] (%[sFTYmdHMS] | [TZ\d:.-])* ) \n""",
    re.VERBOSE | re.ASCII,
)
_NUMBERS = re.compile(r"seq\n(\d{1,6}\n){1,3}|(pgrep\n(-[finox]+\n)*|pidof\n)[\w/].*\n", re.ASCII)
# Kubernetes gives these kinds only names that DNS accepts, so none has a space or starts with a dash.
_SCOPE = r"((-n|--namespace|-l|--selector|--field-selector|--context|--as)[=\n].*\n | --no-headers\n)*"
_GET = rf"(kubectl|oc)\n {_SCOPE} get\n {_SCOPE} (?P<kind> pods? | po | nodes? | namespaces? | ns)\n {_SCOPE}"
_NAMES = re.compile(
    rf"""{_GET} (-o[=\n]? | --output[=\n])
    ((?P<with_kind> name) | custom-columns=\w*:\.?metadata\.name
    | jsonpath=\{{\.items(\[[\d*]?\] | [\d*.])\.(metadata\.name|metadata\.namespace|spec\.nodeName)\}}) \n
    {_SCOPE}""",
    re.VERBOSE,
)
_TABLE = re.compile(_GET, re.VERBOSE)
_FIRST_COLUMN = re.compile(r"awk\n\{ ?print \$1 ?\}\n|cut\n-d\n? \n-f\n?1\n")
_KEEPS_LINES = re.compile(r"((head|tail)\n(-\d+\n|-n\n?\d+\n)?|sort\n|grep\n(-[vE]\n)?\w.*\n)")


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
    if not filters and (date := _DATE.fullmatch(first)):  # Presets treat all digits alike.
        return Value(re.sub("%.", "11", date["format"].replace("%F", "%Y-%m-%d").replace("%T", "%H:%M:%S")))
    if _NUMBERS.fullmatch(first) and all(map(_KEEPS_LINES.fullmatch, filters)):
        return Value("11", is_list=True)
    if (names := _NAMES.fullmatch(first)) and all(map(_KEEPS_LINES.fullmatch, filters)):
        kind = "pod" if names["kind"][0] == "p" else "node" if names["kind"][1] == "o" else "namespace"
        return Value(f"{kind}/{NAME}" if names["with_kind"] else NAME, is_list=True)
    columns = [each for each in filters if not _KEEPS_LINES.fullmatch(each)]
    if _TABLE.fullmatch(first) and len(columns) == 1 and _FIRST_COLUMN.fullmatch(columns[0]):
        return Value(NAME, is_list=True)
    return UNKNOWN
