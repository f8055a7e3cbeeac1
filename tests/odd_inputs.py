"""Generates long, repetitive text of the kind that makes a parser slow, and names the parsers to try it on.

`tests/test_odd_inputs.py` counts their work on a few such texts, and `benchmarks/fuzz.py` times them on many.
"""

import json
from contextlib import suppress
from datetime import timedelta

from hosts.formatting import safety
from hosts.formatting.bubbles import Splitter
from hosts.ide import safe_markdown
from hosts.slack import render as slack
from hosts.telegram import render as telegram
from hosts.web import render as web
from hosts.web.alerts.parse import Hook, parse_alert
from hosts.wecom import render as wecom
from runtime.policy import reads
from runtime.policy.contract import Policy, Rule, Subject
from runtime.policy.judge import judge
from runtime.policy.presets import names
from runtime.secrets import Secrets
from runtime.service import router
from runtime.service.base import Refused
from runtime.service.commands import freeze, talk, typed_text, work
from runtime.tools.builtin import diff
from runtime.tools.contract import Workspace
from runtime.tools.credentials.commands import files_read
from runtime.tools.process.screen import Screen
from runtime.tools.workspace.fingerprints import file_fingerprints
from runtime.util.typed_answers import read_reply


def _pieces(text):
    return [piece.replace("␣", " ").replace("↵", "\n") for piece in text.split()]


SHELL = _pieces(
    r"""$( ) ( a=( ` " ' ${ } { [[ [ ] | ; && < > <( <<E↵ ↵E↵ ↵ ␣ \ $x $(( * ? - -n␣ -- = , . / a # ~ x# a#;
    echo␣ sudo␣ env␣ eval␣ xargs␣ sh␣-c␣ find␣ -exec␣ kubectl␣ delete␣ get␣ pod#␣ ;kubectl␣get␣p# grep␣ sed␣
    awk␣ git␣ curl␣ cat␣ cd␣ if␣ case␣ timeout␣1␣ docker␣exec␣ -a␣ {a,b} ../ logs/"""
)
MARKDOWN = _pieces(
    r"""* ** _ __ ~~ ` `` ``` ↵```↵ [ ] ( ) ]( ![ < > >␣ -␣ 1.␣ #␣ | |-|↵ ↵ ↵↵ ␣ ␣␣␣␣ a *a␣ \ & &lt; @ / . :
    http:// a.b - = é 🚀 approval question ! x#"""
)
MARKDOWN += ["\t", "\u0301", "\u202e"]
SECRETS = _pieces(
    r"""password token key secret = : :␣ " ' \ \n \" ↵ ␣ a A1b2 - _ . / + :// @ { } [ , Bearer␣ AKIA eyJ ghp_
    -----BEGIN␣PRIVATE␣KEY-----↵ kind:␣Secret↵ data:↵ name:␣ value:␣ --password␣ -p mysql␣ curl␣-u␣ | < >
    [secret] x#Zq81kfP0a $ ( QUJDREVGR0g="""
)
TYPED = _pieces("! / sh stop for until 1 ␣ ↵ ` ``` * _ \" ' “ ’ — é , # job a . K7Q2 ( x# \u200b")
TERMINAL = [
    "\x1b",
    "[",
    "]",
    "\r",
    "\n",
    "\b",
    "a",
    "1",
    ";",
    "\x1b[1K",
    "\x1b[A",
    "\x1b[200C",
    "\x1b[J",
    "x#",
]
JSON = ['{"a":', "[", "]", "}", '"', ",", "1", '"a"', " ", "\\", '{"labels":{"a":"x#"}},', "<", "*", "&"]


def recipe(random, pieces):
    """A start, one or two units to repeat, and an end."""
    start, first, second, end = ("".join(random.choices(pieces, k=random.randint(0, 3))) for _ in range(4))
    return start, first or random.choice(pieces), second * (random.random() < 0.3), end


def text_of(recipe, size):
    """In a unit, `x#`, `p#`, `a#` and `pod#` get a new number each time."""
    start, *units, end = recipe
    units, parts = [unit for unit in units if unit], []
    for unit in units:
        room = size // len(units)
        numbered = (
            unit.replace("#", str(n)) if "# " not in unit[:2] else unit for n in range(room // len(unit))
        )
        parts.append("".join(numbered)[:room])
    return start + "".join(parts) + end


def many_rules():
    forms = (
        "kubectl delete pod web-{}",
        "kubectl * -n team{}",
        "rm -rf /srv/app{}/*",
        "tool{} *",
        "echo no{}",
    )
    rules = (
        Rule(id=str(n), effect=("deny", "ask", "allow")[n % 3], tool="shell", match=forms[n % 5].format(n))
        for n in range(500)
    )
    return Policy(rules=tuple(rules), presets=tuple(names()))


_POLICY, _SECRETS = many_rules(), Secrets({"token": "own-secret-4f9a2c"})


def judging(line):
    assert judge(Subject("shell", "write", command=line), _POLICY).why
    reads.follows(line)
    reads.without_checks(line)


def workspace_in(folder):
    folder, minute = folder.resolve(), timedelta(minutes=1)
    return Workspace(
        folder, (folder,), (folder,), (), "", False, "", False, {}, {}, minute, minute, 1, folder
    )


def finding_files(line, workspace):
    files_read(line, workspace)
    file_fingerprints(line, workspace)


def _cutting(fits, *renders):
    def cut(text):
        bubbles, _ = Splitter(fits).start_of(safety.without_heading(text), (), 2)
        for bubble in bubbles:
            assert fits(bubble)
            for render in renders:
                render(bubble)

    return cut


def showing_in_a_page(text):
    web.html(text)
    safe_markdown.safe_continuation("", safe_markdown.stable_prefix(text))


def masking(text):
    _SECRETS.mask_draft(text)
    assert _SECRETS.unseal(*_SECRETS.seal_call(text)) == text


def reading_a_message(text):
    read_reply(text)
    typed_text.without_invisible_edges(text)
    for pattern in (
        router._COMMAND,
        router._BARE_STOP,
        work._JOB_IDS,
        typed_text._AS_CODE,
        freeze._FREEZE,
        talk._CODE,
    ):
        pattern.fullmatch(text)
    with suppress(Refused):
        typed_text.as_typed(text)


def reading_an_alert(text):
    fields = dict.fromkeys(("title", "message", "text", "status", "severity", "summary"), text)
    wrapped = {"alerts": [{"status": "firing", "labels": {"alertname": text}, "annotations": fields}]}
    for body in (text, f'{{"alerts":[{text}{{}}]}}', json.dumps(fields), json.dumps(wrapped)):
        with suppress(ValueError):
            parse_alert(Hook("alerts"), {}, body.encode())


def showing_output(text):
    screen = Screen()
    for at in range(0, len(text), 1 << 16):
        screen.feed(text[at : at + (1 << 16)])


def comparing(text):
    lines = text.replace(" ", "\n")
    diff.unified(f"a\n{lines}", f"b\n{lines[::-1]}", "old", "new")


# Each parser, with the pieces of its input and the size of the largest that it gets.
PARSERS = {
    "judge": (judging, SHELL, 131_000),
    "telegram": (_cutting(lambda b: telegram.render(b).fits, telegram.render_draft), MARKDOWN, 100_000),
    "slack": (_cutting(slack.fits, slack.render, lambda b: slack.settled(b.text)), MARKDOWN, 100_000),
    "wecom": (_cutting(wecom.fits), MARKDOWN, 100_000),
    "page": (showing_in_a_page, MARKDOWN, 100_000),
    "mask": (masking, SECRETS, 500_000),
    "message": (reading_a_message, TYPED, 100_000),
    "alert": (reading_an_alert, JSON, 150_000),
    "output": (showing_output, TERMINAL, 300_000),
    "diff": (comparing, ["a ", "b ", "x# ", " "], 100_000),
}
