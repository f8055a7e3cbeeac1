"""Splits a command's arguments into flags and operands, for the programs whose flags we know."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from runtime.policy.words import Word

# A comma joins the spellings of one flag, and a final `=` says that it takes a value.
_KUBECTL = (
    "-n,--namespace= -l,--selector= -c,--container= --context= --kubeconfig= --request-timeout= "
    "-A,--all-namespaces "
)
_FLAGS = {
    "kubectl": _KUBECTL + "-o,--output= -f,--filename= -k,--kustomize= -p,--patch= -L,--label-columns= "
    "--type= --replicas= --timeout= --field-selector= --sort-by= --revision= --to-revision= --for= "
    "--grace-period= -w,--watch --all --force --wait --dry-run --overwrite --no-headers --show-labels "
    "--ignore-not-found --ignore-daemonsets --delete-emptydir-data",
    "kubectl logs": _KUBECTL + "--tail= --since= --since-time= -f,--follow -p,--previous --timestamps "
    "--prefix --all-containers",
    "helm": "-n,--namespace= -o,--output= --kube-context= --version= --timeout= --revision= --max= "
    "-A,--all-namespaces -i,--install --atomic --wait --dry-run --reuse-values",
    "systemctl": "-n,--lines= -o,--output= -t,--type= -H,--host= -M,--machine= --state= -l,--full -a,--all "
    "-q,--quiet -f,--force --now --no-pager --no-block --failed",
    "aws": "--region= --profile= --output= --query= --no-cli-pager --no-paginate",
    "az": "-g,--resource-group= -n,--name= -o,--output= --query= --subscription= -y,--yes --no-wait",
    "gcloud": "--project= --zone= --region= --format= --filter= -q,--quiet --async",
}
# These never take a word that starts with `--` for a value, so their other long flags can be read too.
_REGULAR = ("aws", "az", "gcloud")

# Until kubectl or helm has found its subcommand, it takes the word after any flag for that flag's value. So
# a flag with no value is safe to read only after one of these, or after two operands.
_WHOLE_SUBCOMMANDS = re.compile(
    "get|describe|delete|logs|scale|patch|drain|label|annotate|wait|install|upgrade|uninstall|rollback|list|ls"
)


@dataclass
class Arguments:
    operands: list[Word] = field(default_factory=list)
    flags: list[tuple[str, Word | None]] = field(default_factory=list)  # Each has its long name and value.
    # The operands past this count follow a flag that we do not know, so they may be misread.
    certain: int | None = None


def is_known(program: str) -> bool:
    return program in _FLAGS


def spellings_of(program: str, flag: str) -> list[str]:
    """Return the spellings of one of the program's flags, with the long one last."""
    groups = (group.rstrip("=").split(",") for group in _FLAGS.get(program, "").split())
    return next((group for group in groups if flag in group), [flag])


def parse(program: str, args: Sequence[Word]) -> Arguments | None:
    """Return None unless every word can be placed."""
    if program == "kubectl":
        found = _parse("kubectl logs", args)
        if found and found.operands and found.operands[0].text == "logs":
            return found
    return _parse(program, args) if is_known(program) else None


def _has_subcommand(program: str, found: Arguments) -> bool:
    first = "".join(word.text for word in found.operands[:1])
    is_whole = bool(_WHOLE_SUBCOMMANDS.fullmatch(first)) and (program, first) != ("helm", "get")
    return is_whole or len(found.operands) > 1


def _parse(program: str, args: Sequence[Word]) -> Arguments | None:
    found, known = Arguments(), _FLAGS[program].replace(",", " ").split()
    rest = list(reversed(args))
    while rest:
        word = rest.pop()
        if not word.text.startswith("-"):
            found.operands.append(word)
            if program == "kubectl" and found.operands[0].text in ("exec", "rsh", "debug", "run"):
                return None  # Its later flags may belong to another program.
            continue
        is_long = word.text.startswith("--")
        written = word.text.partition("=")[0] if is_long else word.text[:2]
        name, joined = spellings_of(program, written)[-1], word.text[len(written) :]
        start = len(written) + joined.startswith("=")
        value = Word(word.text[start:], word.bare[start:]) if joined else None
        has_next = bool(rest) and not rest[-1].text.startswith("-")
        if f"{name}=" in known:
            if not (value or has_next):
                return None
            value = value or rest.pop()
        elif name in known or (is_long and value and "*" not in name):
            if joined and not is_long:  # This is a cluster of short flags.
                return None
            if not value and program.startswith(("kubectl", "helm")) and not _has_subcommand(program, found):
                return None
        elif program in _REGULAR and is_long and name != "--" and "*" not in name:
            found.certain = len(found.operands) if found.certain is None else found.certain
            value = rest.pop() if has_next else None
        else:
            return None
        found.flags.append((name, value))
    return found
