"""Gives the verdict on a call, as a pure function of the call and the channel's policy."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import dropwhile

from runtime.policy import (
    commands,
    deny_patterns,
    expansions,
    outputs,
    pairs,
    paths,
    presets,
    shell,
    spellings,
    wrappers,
)
from runtime.policy.contract import Policy, Rule, Subject, Verdict
from runtime.settings import RuleSettings
from runtime.util.large_work import outside_transaction
from runtime.util.text import list_in_words

# This is in characters times rules, with the presets counted as 100 rules. It takes a few milliseconds.
_QUICK_WORK = 40_000
_LONGEST_FROM_CHAT = 4_000
_FILE_TOOLS = ("read_file", "list_files", "write_file", "edit_file", "send_file")


def judge(
    subject: Subject, policy: Policy, *, sandbox_missing: bool = False, unattended: bool = False
) -> Verdict:
    """A transaction that asks about a long call is started again once the call has been judged outside it."""
    inputs = (subject, policy, sandbox_missing, unattended)
    size = sum(map(len, (subject.command or "", *subject.paths, *subject.pairs.values())))
    is_large = size * (len(policy.rules) + 100) > _QUICK_WORK
    return outside_transaction(inputs, lambda: _judge(*inputs), if_large=is_large)


def _judge(subject: Subject, policy: Policy, sandbox_missing: bool, unattended: bool) -> Verdict:
    call = _Call(subject, policy)
    rules = [rule for rule in policy.rules if fnmatchcase(subject.tool, rule.tool)]
    allows = [rule for rule in rules if rule.effect == "allow"]
    limits = [rule for rule in rules if rule.effect != "allow"]
    matched = [rule for rule in limits if call.matches(rule)]
    writes = subject.risk == "write"

    if denies := [rule for rule in matched if rule.effect == "deny"]:
        return Verdict("deny", _sentence(f"{_name(denies[0])} denies this", denies[:1]), tuple(denies))
    if policy.mode == "read-only" and writes:
        if not call.cover([], policy.presets):
            return Verdict("deny", "this channel is in read-only mode, and no preset covers this.")
        allows = []

    cover = call.cover(allows, policy.presets)
    has_patterns = subject.command is not None and any(rule.match for rule in limits)
    certain = set(map(id, matched))
    doubts = [rule for rule in limits if has_patterns and id(rule) not in certain]
    if cover and cover.is_expanded:
        doubts = [rule for rule in doubts if call.may_turn_into(rule)]
    elif doubts and (call.seen.hidden or any(map(commands.may_widen, call.seen.commands))):
        doubts = [rule for rule in doubts if call.may_match(rule)]
        if cover and doubts:
            # Whoever wrote a command out has accepted what it runs. A chat grant cannot replace approvers.
            trusted = [rule for rule in allows if rule.from_file or not any(map(_has_requirements, doubts))]
            unnamed = call.not_written_out(trusted)
            doubts = [rule for rule in doubts if any(command.may_match(rule) for command in unnamed)]
    else:
        doubts = []

    caution = None
    if sandbox_missing and subject.command is not None:
        caution = "there is no sandbox on this machine, so every shell command asks."
    elif sandbox_missing and subject.needs_sandbox:
        caution = f"there is no sandbox on this machine, so {subject.tool} always asks."
    elif unattended and writes and (cover or policy.mode == "auto"):
        cover = call.cover([rule for rule in allows if rule.from_file], policy.presets)
        if not cover:
            caution = "nobody may be watching this request, and no rule in the config file allows it."

    if subject.credential_files and not (cover and _spells_out(cover)):
        names = [*subject.credential_files[:5], *["others"] * (len(subject.credential_files) > 5)]
        caution = f"it may read credentials in {list_in_words(names, 'and')}."

    if matched or doubts:
        applying = set(map(id, matched + doubts))
        asks = tuple(rule for rule in limits if rule.effect == "ask" and id(rule) in applying)
        if matched:
            watched = not (unattended and writes) or bool(cover)
            covered = watched and not doubts and not caution and bool(call.cover(matched, ()))
            return Verdict("ask", _sentence(f"{_name(matched[0])} applies to it", matched[:1]), asks, covered)
        if call.seen.hidden:  # Every rule may then apply, so naming one would mislead.
            why = f"rules cannot see all that this line runs ({call.seen.hidden[0]})."
            return Verdict("ask", why, asks)
        why = f"it has a wildcard or covers all namespaces, so {_name(doubts[0])} may apply"
        return Verdict("ask", _sentence(why, doubts[:1]), asks)
    if caution:
        return Verdict("ask", caution)
    if cover:
        names = [*map(_name, cover.rules), *(f"the {name} preset" for name in cover.presets)]
        why = f"{list_in_words(names, 'and')} {'allows' if len(names) == 1 else 'allow'} this"
        return Verdict("allow", _sentence(why, cover.rules), cover.rules)
    if not writes:
        return Verdict("allow", f"the {subject.tool} tool only reads.")
    if policy.mode == "auto":
        return Verdict("allow", "this channel is in auto mode.")
    return Verdict("ask", "it may change something, and no rule lets it run unasked.")


def check_rule(rule: RuleSettings) -> None:
    """Raises ValueError if the rule is malformed or could never do what its author meant."""
    if rule.tool.split() != [rule.tool]:
        raise ValueError(f"tool is one name or glob, such as shell or *_file, and not {rule.tool!r}.")
    if rule.match is None:
        return
    if not rule.match.strip():
        raise ValueError("the pattern is empty. Leave it out to cover every call of the tool.")
    if isinstance(rule, Rule) and rule.exact:
        return
    if isinstance(rule, Rule) and not rule.from_file and len(rule.match) > _LONGEST_FROM_CHAT:
        raise ValueError(f"the pattern is too long. The limit is {_LONGEST_FROM_CHAT:,} characters.")
    if rule.match.strip()[0] in "“”‘’":
        raise ValueError(f"cannot use {rule.match!r}: it starts with a curly quote. Use straight quotes.")
    # A glob may reach tools of several forms, and the pattern has to make sense for one of them.
    problems = []
    files = any(fnmatchcase(tool, rule.tool) for tool in _FILE_TOOLS)
    for form, reached in (
        (lambda text: commands.parse(text, allow=rule.effect == "allow"), fnmatchcase("shell", rule.tool)),
        (paths.parse, files and (rule.tool != "*" or not set(rule.match) & set("|&;<>`$'\""))),
        (pairs.parse, rule.tool not in ("shell", *_FILE_TOOLS)),
    ):
        if reached:
            try:
                form(rule.match)
                return
            except ValueError as problem:
                problems.append(problem)
    raise ValueError(f"cannot use {rule.match!r}: {problems[0]}.")


@dataclass(frozen=True)
class _Cover:
    rules: tuple[Rule, ...] = ()
    presets: tuple[str, ...] = ()
    is_expanded: bool = False  # Presets cover every command that the line can turn into.


@dataclass
class _Call:
    """Compares rules with one call. A pattern in another tool's form matches nothing."""

    subject: Subject
    policy: Policy

    @cached_property
    def seen(self) -> shell.Reading:
        return wrappers.see(self.subject.command or "")

    @cached_property
    def line(self) -> deny_patterns.Line:
        return deny_patterns.Line(self.seen.commands)

    @cached_property
    def programs(self) -> set[str]:
        return commands.programs_of(command[0].text for command in self.seen.commands)

    @cached_property
    def literal(self) -> list[list[str]]:
        """Return the line's commands if every word is literal, and otherwise none."""
        found, files = shell.plain_with_outputs(self.subject.command or "") or ((), [])
        if not all(word.literal for command in found for word in command):
            return []
        texts = [[word.text for word in command] for command in found]
        moves = any(words[0] in ("cd", "pushd", "popd") for words in texts)
        programs = {program for words in texts for program in (words[0], spellings.without_limiter(words)[0])}
        # The output of echo is the model's own text, so saving it is the same as writing a file.
        if files and (moves or programs & {"echo", "printf"} or not all(map(self._may_create, files))):
            return []
        # In another folder, `./deploy.sh` is another program.
        return [] if moves and any(program.find("/") > 0 for program in programs) else texts

    def _may_create(self, file: str) -> bool:
        names = self.subject.new_files.get(file)
        if not names or self.policy.mode == "read-only" or not outputs.is_data_file(names[1]):
            return False
        write = _Call(Subject("write_file", "write", paths=names), self.policy)
        limits = (rule for rule in self.policy.rules if rule.effect != "allow")
        return not any(fnmatchcase("write_file", rule.tool) and write.matches(rule) for rule in limits)

    def matches(self, rule: Rule) -> bool:
        subject = self.subject
        if rule.match is None or rule.exact:
            return self._whole(rule)
        with suppress(ValueError):
            if subject.command is not None:
                if not commands.may_be_about(rule.match, self.programs):
                    return False
                return self.line.matches(commands.parse(rule.match, allow=False))
            if subject.paths:
                return any(paths.broad(paths.parse(rule.match), n) for n in (subject.paths, subject.aliases))
            return pairs.broad(pairs.parse(rule.match), subject.pairs)
        return False

    def may_match(self, rule: Rule, *, count_hidden: bool = True) -> bool:
        if self.subject.command is None or rule.match is None or rule.exact:
            return False
        hides = count_hidden and bool(self.seen.hidden)
        with suppress(ValueError):
            if not (commands.may_be_about(rule.match, self.programs) or hides):
                return False
            pattern = commands.parse(rule.match, allow=False)
            return hides or self.line.matches(pattern, globs=True)
        return False

    def may_turn_into(self, rule: Rule) -> bool:
        """`watch` and `xargs` hide nothing here, because what they run is among the other commands."""
        return any(call.may_match(rule) for call in self._expanded) or any(
            call.may_match(rule, count_hidden=False) for call in self._runners
        )

    @cached_property
    def _expanded(self) -> list["_Call"]:
        return self._calls([each.words for each in expansions.commands_of(self.subject.command or "")])

    @cached_property
    def _runners(self) -> list["_Call"]:
        return self._calls(expansions.runners_of(self.subject.command or ""))

    def _calls(self, found: list[list[str]]) -> list["_Call"]:
        lines = set(map(expansions.with_wildcards, found))
        return [_Call(replace(self.subject, command=line), self.policy) for line in lines]

    def cover(self, rules: Sequence[Rule], names: Sequence[str]) -> _Cover | None:
        """Find the rules and presets that together cover all of the call, matching narrowly."""
        # Exact rules come first because they settle doubts. The file's come next, so no grant is used up.
        rules = sorted(rules, key=lambda rule: (not rule.exact, not rule.from_file))
        if whole := next((rule for rule in rules if self._whole(rule)), None):
            return _Cover((whole,))
        return self._cover_as_written(rules, names) or self._cover_expanded(names)

    def _cover_expanded(self, names: Sequence[str]) -> _Cover | None:
        """Only presets cover a line that bash expands, since only they say where unknown text is safe."""
        if not (names and self.subject.command) or expansions.is_as_written(self.literal):
            return None
        used: dict[str, None] = {}
        for call in expansions.commands_of(self.subject.command):
            words = spellings.without_limiter(call.words)
            name = presets.covering(call._replace(words=words), names, self.policy.preset_files)
            if not name or words[0].find("/") > 0:  # After a `cd`, `./status` is another program.
                return None
            used[name] = None
        return _Cover(presets=tuple(used), is_expanded=True) if used else None

    def _cover_as_written(self, rules: Sequence[Rule], names: Sequence[str]) -> _Cover | None:
        used: list[Rule] = []
        shipped: list[str] = []
        for at, words in enumerate(self.literal):
            call = expansions.Command(spellings.without_limiter(words), has_input=at > 0)
            if name := presets.covering(call, names, self.policy.preset_files):
                shipped += [name] if name not in shipped else []
            elif rule := next(_allowing(rules, words), None):
                used += [rule] if rule not in used else []
            else:
                return None
        return _Cover(tuple(used), tuple(shipped)) if self.literal else None

    def not_written_out(self, allows: Sequence[Rule]) -> list["_Call"]:
        """Return the parts of the line that follow the commands which these rules name with no wildcard.

        Only the line's first commands count, because a pipe or a `cd` can change what a later one does.
        """
        if any(rule.exact and self._whole(rule) for rule in allows):
            return []
        if not self.literal:
            return [self]
        rest = dropwhile(lambda words: any(map(_has_no_wildcard, _allowing(allows, words))), self.literal)
        return [_Call(replace(self.subject, command=shlex.join(words)), self.policy) for words in rest]

    def _whole(self, rule: Rule) -> bool:
        subject = self.subject
        if rule.match is None:
            return True
        if subject.command is not None:
            return rule.exact and rule.match == subject.command
        if rule.exact and subject.paths:
            return rule.match in subject.paths + (subject.aliases if rule.effect != "allow" else ())
        with suppress(ValueError):
            if subject.paths:
                return paths.narrow(paths.parse(rule.match), subject.paths)
            pattern = pairs.parse(rule.match)
            return pattern == dict(subject.pairs) if rule.exact else pairs.narrow(pattern, subject.pairs)
        return False


def _allowing(rules: Sequence[Rule], words: list[str]) -> Iterator[Rule]:
    """Yield the rules whose pattern covers this one command."""
    forms = [words] if (inner := spellings.without_limiter(words)) == words else [words, inner]
    programs = commands.programs_of(
        first for form in forms for first in (form[0], spellings.usual(form, spellings.SAME)[0])
    )
    for rule in rules:
        with suppress(ValueError):
            if rule.match is not None and not rule.exact and commands.may_be_about(rule.match, programs):
                pattern = commands.parse(rule.match, allow=True)
                if any(commands.narrow(pattern, form) for form in forms):
                    yield rule


def _has_no_wildcard(rule: Rule) -> bool:
    return not any("*" in word.bare for word in commands.parse(rule.match or "", allow=True))


def _has_requirements(rule: Rule) -> bool:
    return rule.effect == "ask" and (rule.approvers, rule.quorum, rule.self_approval) != (None, None, None)


def _spells_out(cover: _Cover) -> bool:
    """Whether the config file's author wrote this very call out, and so approved what it reads."""
    literal = (rule.from_file and rule.match and "*" not in rule.match for rule in cover.rules)
    return not cover.presets and all(literal)


def _name(rule: Rule) -> str:
    pattern = "" if rule.match is None else f' {"exactly " if rule.exact else ""}"{rule.match}"'
    return f"rule {rule.id} ({rule.effect} {rule.tool}{pattern})"


def _sentence(text: str, rules: Sequence[Rule]) -> str:
    if reasons := " ".join(rule.reason.strip() for rule in rules if rule.reason.strip()):
        text += f": {reasons}"
    return text if text.endswith((".", "!", "?")) else text + "."
