"""Recognises commands that only read, and those among them that never end by themselves.

Nothing here allows a call, so every shipped preset counts, whichever ones the channel uses.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

from runtime.policy import expansions, presets, shell, spellings, syntax

_NO_RISKY_OPTIONS = ("cat", "grep", "head", "ls", "stat", "tail")
# These commands give a status or a count, and never pass on what a file holds.
_CHECK = re.compile(rb"(test|\[|wc) (?!.*-v).*|[ef]?grep (.* )?-[a-zA-Z]*[qc][a-zA-Z]* .*")
_COMPARES_FILE = re.compile(rb"""(test|\[) "\$\(cat [\w./-]+\)" [!=]?= [\w"' .-]+\]?""")
_RUNS_MORE = re.compile(rb"[$<>]\(|\$[{[]|[`|;&]|<<")
_LONGEST_WITH_CHECKS = 2000
# These options only choose a cluster, and no preset accepts them.
_TARGET = re.compile(r"--(context|kubeconfig)(=.*)?")
_WATCHES = r"-[Aw]*w[Aw]*|--watch(-only)?(=true)?"
_NC_ENDS = r"-[46nuv]*[zw].*"
_PING_ENDS = r"-[46nqD]*[cw].*"
# A key is a program and perhaps a subcommand. Its value matches a word that makes it go on for ever.
_FOLLOWS = {
    ("tail",): r"-[qv\d]*[fF].*|--follow.*",
    ("journalctl",): r"-[aeklmqrx]*f.*|--follow",
    ("kubectl", "logs"): r"-p*f.*|--follow(=true)?",
    ("kubectl", "get"): _WATCHES,
    ("kubectl", "events"): _WATCHES,
    ("docker", "logs"): r"-t*f.*|--follow",
    ("crictl", "logs"): r"-[pt]*f.*|--follow",
    ("flux", "logs"): r"-f|--follow",
    ("supervisorctl", "tail"): r"-f",
    ("snap", "logs"): r"-f",
    ("talosctl", "logs"): r"-k*f|--follow",
    ("talosctl", "dmesg"): r"-f|--follow",
    ("juju", "debug-log"): r"--tail",
    ("az", "logs"): r"--follow",
    ("aws", "logs", "tail"): r"--follow",
    ("dmesg",): r"-[HTkx]*w.*|--follow",
    ("flux", "get"): _WATCHES,
    ("flux", "events"): _WATCHES,
    ("ceph",): r"-[wW].*|--watch",
}
# These go on for ever unless they are given such a word.
_ENDS = {
    ("docker", "stats"): r"--no-stream",
    ("stern",): r"--no-follow",
    ("arping",): r"-[bDdfq]*[cw].*",
    ("tcpdump",): r"-[a-z]*c.*",
    ("nc",): _NC_ENDS,
    ("netcat",): _NC_ENDS,
    ("top",): r"-[bcH]*n.*",
    ("ping",): _PING_ENDS,
    ("ping6",): _PING_ENDS,
}


def without_checks(line: str) -> str:
    """Return the line without the commands that only check a file, which a watch expects to change."""
    if _only_looks(line):
        return ""
    if len(line) > _LONGEST_WITH_CHECKS:
        return line
    text = source = line.encode()
    nodes = [root] if (root := syntax.parse(text)) else []
    while nodes:  # This goes from the end of the line, so that a replacement moves nothing still to come.
        node = nodes.pop()
        own = source[node.start_byte : node.end_byte]
        is_check = _COMPARES_FILE.fullmatch(own) or (_CHECK.fullmatch(own) and not _RUNS_MORE.search(own))
        if is_check and node.type in ("command", "test_command", "redirected_statement"):
            text = text[: node.start_byte] + b":" + text[node.end_byte :]
        else:
            nodes += node.named_children
    return text.decode()


def _only_looks(line: str) -> bool:
    """Whether the line only reads or tests things, whatever the files that it names may hold."""
    commands = shell.plain(line) or ()
    return bool(commands) and all(
        _reads([word.text for word in command])
        # A wildcard could match a file that is named like an option.
        and (command[0].text in _NO_RISKY_OPTIONS or all(word.literal for word in command))
        for command in commands
    )


def follows(line: str) -> bool:
    """Whether the line only reads, and would go on printing until it was stopped."""
    commands = [_bare([word.text for word in command]) for command in shell.plain(line) or ()]
    if not commands or any(words[0] == "watch" for words in commands):
        commands = [_bare(command.words) for command in expansions.commands_of(line)]
    return any(map(_never_ends, commands)) and all(map(_reads, commands))


def _reads(words: Sequence[str]) -> bool:
    # `test -v` evaluates its operand, which can run a command.
    is_condition = words[0] == "test" and "-v" not in words
    call = expansions.Command(list(words), has_input=False)
    return is_condition or presets.covering(call, presets.names(), {}) is not None


def _bare(words: list[str]) -> list[str]:
    """Leave out the words that say only as whom, or against which cluster, the command runs."""
    rest, kept = iter(words[1:] if words[0] == "sudo" and words[1:] else words), list[str]()
    for word in rest:
        if not (kept and (target := _TARGET.fullmatch(word))):
            kept.append(word)
        elif not target[2]:
            next(rest, None)
    return spellings.usual(kept, spellings.ALIKE)


def _never_ends(words: Sequence[str]) -> bool:
    def is_command(name: Sequence[str]) -> bool:
        return words[0] == name[0] and set(name[1:]) <= set(words[1:])

    def has(pattern: str) -> bool:
        return any(re.fullmatch(pattern, word) for word in words[1:])

    if words[0] == "watch":
        return True
    if words[0] in (
        "vmstat",
        "iostat",
        "mpstat",
        "pidstat",
    ):  # One number is a delay, and a second would be a count.
        return sum(word.isdecimal() and last not in ("-p", "-P") for last, word in pairwise(words)) == 1
    return any(is_command(name) and has(flag) for name, flag in _FOLLOWS.items()) or any(
        is_command(name) and not has(flag) for name, flag in _ENDS.items()
    )
