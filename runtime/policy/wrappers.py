"""Looks through `sudo`, `xargs`, `sh -c` and the like, to the commands that they run."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from runtime.policy import expansions, flags, presets, shell, spellings
from runtime.policy.shell import HARMLESS_VARIABLE, Reading
from runtime.policy.words import ASSIGNMENT, Word, quoted

Command = tuple[Word, ...]


def _any_of(names: str) -> re.Pattern[str]:
    return re.compile("|".join(names.split()))


_WRAPPER = _any_of(
    r"""env sudo doas nohup timeout xargs command builtin exec nice ionice time watch setsid stdbuf chrt
    taskset strace ltrace busybox unbuffer caffeinate chronic fakeroot nsenter unshare setpriv prlimit pkexec
    gosu su-exec run0 envdir numactl tini dumb-init proxychains4? torsocks arch
    systemd-run runuser flock chroot ssh sshpass parallel eval coproc ! \{ if then elif else do while until"""
)
_SKIPS_OPERAND = _any_of("flock chroot ssh taskset gosu su-exec envdir")  # A lock, host or user comes first.
_REJOINS = _any_of("eval watch ssh parallel")  # These join their words and hand them to a shell.
_SHELL = _any_of("r?bash sh dash ash zsh m?ksh fish t?csh su runuser script flock sg trap alias")
_UNSEEN = _any_of(
    r"""python[\d.]* pypy[\d.]* perl[\d.]* ruby[\d.]* node(js)? deno bun php[\d.]* lua(jit)?[\d.]* tclsh
    Rscript pwsh osascript expect java go cargo source \. g?make just rake npm npx yarn pnpm uvx? pipx poetry
    tox pytest ansible(-playbook)? xargs at batch crontab tmux screen vim? nvim ex ed emacs gdb sqlite3 psql
    bwrap chroot run-parts coproc hash enable let read mapfile readarray getopts compgen fc shopt
    export declare typeset local readonly"""
)
_CONTAINERS = _any_of("kubectl oc docker podman nerdctl docker-compose crictl juju")
# These find credentials or a version for one of the tools below, and then run it.
_LAUNCHER = _any_of(
    """k3s k0s k8s microk8s minikube rancher tsh aws-vault saml2aws kubie direnv mise asdf doppler op chamber
    cephadm"""
)
_LAUNCHED = _any_of("kubectl oc helm crictl terraform tofu aws az gcloud gh docker ceph rbd rados")
_VERSIONED = re.compile(r"(kubectl|oc|helm|terraform|docker)([-_.]?v?\d[\d.]*)?(\.exe)?")
_GIT_RUNNERS = {"foreach", "bisect", "filter-branch", "difftool", "mergetool"}
_SYSTEM_FOLDERS = {"/bin", "/sbin", "/usr/bin", "/usr/sbin", "/usr/local/bin", "/opt/homebrew/bin"}
# These flags are known to take no value. After any other, the next word may be a value or the command.
_SWITCH = {"sudo": "-[nEHbSkis]+", "env": "-i?", "time": "-p", "command": "-p", "xargs": "-[0rt]+"}
_EXEC_SWITCH = _any_of("-[ditTq]+ --interactive --stdin --tty --no-tty --no-TTY --detach --privileged")


def program(word: str) -> str:
    return posixpath.basename(word)


def see(line: str) -> Reading:
    """Read the line as `shell.read` does, and add the commands that its wrappers run."""
    seen = Reading()
    queue: list[str | Command] = [line]
    known: set[str | Command] = set()
    room = 2 * shell.MAX_CHARS  # Each wrapper has the rest of the line read again, so the work is capped.
    while queue:
        if (item := queue.pop()) in known:
            continue
        known.add(item)
        inner: Iterable[str | Command]
        if isinstance(item, str):
            reading = shell.read(item)
            seen.hidden += reading.hidden
            queue += reversed(reading.commands)
            inner = reading.scripts
        else:
            seen.commands.append(item)
            seen.hidden += _hidden(item)
            inner = _inner(item)
        for wrapped in inner:
            room -= len(wrapped)
            if room < 0:
                seen.hidden.append(shell.TOO_DEEP)
                break
            queue.append(wrapped)
    return seen


def guarded(words: list[str]) -> set[int]:
    """Return the positions in one command that a wildcard may not stand for, in a wrapped command too."""
    names = [program(word) for word in words]
    starts = {name: at for at, name in reversed(list(enumerate(names)))}
    if not _WRAPPER.fullmatch(names[0]):
        starts = {names[0]: 0}
    found: set[int] = set()
    for name, start in starts.items():
        args = words[start + 1 :]
        found |= {start + 1 + at for at in flags.guarded(name, args)}
        if _REJOINS.fullmatch(name):
            found |= {at for at, arg in enumerate(args, start + 1) if re.search(r"[^\w@%+=:,./-]", arg)}
        if name in ("env", "sudo"):
            found |= {at for at, arg in enumerate(args, start + 1) if _sets_variable(arg)}
    return found


def _sets_variable(word: str) -> bool:
    return bool(ASSIGNMENT.match(word)) and not HARMLESS_VARIABLE.match(word)


def _hidden(command: Command) -> Iterator[str]:
    first, *args = (word.text for word in command)
    name = program(first)
    if command[0].glob or any(word.braces for word in command):
        yield "a word that the shell expands"
    if ("/" in first and posixpath.dirname(first) not in _SYSTEM_FOLDERS) or name.endswith((".sh", ".py")):
        yield "a script"
    if (
        _SHELL.fullmatch(name)
        or ((_UNSEEN.fullmatch(name) or _REJOINS.fullmatch(name)) and not _is_known_read(name, command[1:]))
        or flags.runs_another(name, args)
        or (_CONTAINERS.fullmatch(name) and _runs_unknown_in_container(name, command[1:]))
        or (name == "git" and _GIT_RUNNERS & set(args))
        or (name in ("env", "sudo", "doas") and any(re.match(r"-[a-zA-Z]*[sS]|--s[hp]", a) for a in args))
        or (name in ("sudo", "doas") and any(re.match(r"-[a-zA-Z]*[ie]|--(lo|ed)", a) for a in args))
        or (
            re.fullmatch("[gmn]?awk|g?sed", name)
            and not presets.covers(presets.shipped("unix"), expansions.Command([name, *args]))
        )
    ):
        yield f"{name} can run other commands"
    if _WRAPPER.fullmatch(name):
        if any(map(_sets_variable, args)):
            yield "it sets a variable"
        if any(word.glob for word in command):
            yield "a word that the shell expands"


def _runs_unknown_in_container(name: str, args: Command) -> bool:
    texts = [word.text for word in args]
    if {"exec", "run", "debug"}.isdisjoint(texts) and not (name == "oc" and "rsh" in texts):
        return False
    return not _is_known_read(name, args)


def _is_known_read(name: str, args: Command) -> bool:
    call = expansions.Command([name, *(word.text for word in args)], has_input=False)
    return all(word.literal for word in args) and presets.covering(call, presets.names(), {}) is not None


def _inner(command: Command) -> Iterator[str | Command]:
    name, args = program(command[0].text), command[1:]
    texts = [word.text for word in args]
    if name == "command" and texts[:1] in (["-v"], ["-V"]):
        return
    yield from _respelled(name.lower(), args)
    if _WRAPPER.fullmatch(name):
        for start in _starts(name, texts):
            yield " ".join(texts[start:]) if _REJOINS.fullmatch(name) else args[start:]
            if name == "watch":  # With -x, it runs its words without a shell.
                yield args[start:]
    if _CONTAINERS.fullmatch(name):
        for verb in (at for at, text in enumerate(texts) if text in ("exec", "rsh")):
            yield from (args[start:] for start in _starts_in_container(texts, verb))
            if not (verb and texts[verb - 1].startswith("-")):  # After a flag, it may only be a value.
                break
    if name == "ip" and "exec" in texts:  # `ip netns exec` and `ip vrf exec` take a name, unless given -all.
        yield from filter(None, (args[texts.index("exec") + skipped :] for skipped in (1, 2)))
    after_c = False
    for at, text in enumerate(texts):
        before = texts[at - 1] if at else ""
        if _SHELL.fullmatch(name):
            if name == "alias" or text.startswith("--command="):
                yield text.partition("=")[2]
            elif name == "trap" or after_c:
                yield text
            after_c = (after_c and text.startswith("-")) or bool(re.match(r"-\w*c|--command$", text))
        elif name == "env" and (option := re.match(r"-[iv]*S|--split-string=?", text)):
            yield " ".join([text[option.end() :], *texts[at + 1 :]])
        elif name == "find" and before in ("-exec", "-execdir", "-ok", "-okdir"):
            ends = (end for end in range(at + 1, len(texts)) if texts[end] in (";", "+"))
            yield args[at : next(ends, len(texts))]
        elif before == "--" and (_CONTAINERS.fullmatch(name) or _LAUNCHER.fullmatch(name)):
            yield args[at:]
        elif name in ("az", "gcloud") and re.fullmatch("--command|--scripts|-c", before):
            yield text
        elif name in ("az", "gcloud") and re.match("--(command|scripts)=", text):
            yield text.partition("=")[2]


def _respelled(name: str, args: Command) -> Iterator[Command]:
    """Yield the command in the more usual spellings of what it does, wherever its flags are."""
    texts = [word.text for word in args]

    def without(*dropped: str) -> Command:
        return tuple(word for word in args if word.text not in dropped)

    count, usual = spellings.usual_start([name, *texts], spellings.LIKELY)
    if count:
        yield (*map(quoted, usual), *args[count - 1 :])
    elif (versioned := _VERSIONED.fullmatch(name)) and versioned[1] != name:
        yield (quoted(versioned[1]), *args)
    elif name == "service" and len(args) > 1:
        yield (quoted("systemctl"), args[1], args[0])
    elif name == "kubectl" and "adm" in texts:  # `oc adm drain` is `kubectl drain`.
        yield (quoted(name), *without("adm"))
    elif name == "docker" and "image" in texts and {"rm", "remove"} & set(texts):
        yield (quoted(name), quoted("rmi"), *without("image", "rm", "remove"))
    elif name == "terraform" and "apply" in texts and any(re.match("--?destroy", text) for text in texts):
        yield (quoted(name), quoted("destroy"), *without("apply"))
    if name == "terragrunt":
        yield (quoted("terraform"), *without("run", "run-all", "stack", "--"))
    if _LAUNCHER.fullmatch(name) or (name == "kubectl" and "rook-ceph" in texts and "--" not in texts):
        start = next((at for at, text in enumerate(texts) if _LAUNCHED.fullmatch(program(text))), None)
        if start is not None:
            yield tuple(word for word in args[start:] if word.text != "--")


def _starts_in_container(args: list[str], verb: int) -> Iterator[int]:
    """Yield each position at which a command may begin after `exec CONTAINER`, where no `--` is needed."""
    words = operands = 0  # Of the words that are not flags, the operands are surely no flag's value.
    may_be_value = False
    for at, arg in enumerate(args[verb + 1 :], verb + 1):
        if arg == "--" or operands == 2:
            return
        if arg.startswith("-"):
            may_be_value = "=" not in arg and not _EXEC_SWITCH.fullmatch(arg)
            continue
        if words:
            yield at
        words += 1
        operands += not may_be_value
        may_be_value = False


def _starts(name: str, args: list[str]) -> Iterator[int]:
    """Yield each position at which the wrapped command may begin."""
    operands = 1 if _SKIPS_OPERAND.fullmatch(name) else 0
    may_be_value = False
    for at, arg in enumerate(args):
        if arg.startswith("-"):
            may_be_value = arg != "--" and "=" not in arg and not re.fullmatch(_SWITCH.get(name, ""), arg)
            continue
        if not (ASSIGNMENT.match(arg) or re.fullmatch(r"\.?\d[\d.]*[smhd]?|inf(inity)?", arg)):
            yield at
            if not may_be_value:
                if not operands:
                    return
                operands -= 1
        may_be_value = False
