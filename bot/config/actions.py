"""Checks the [actions.NAME] tables."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import SecretStr

from bot.config.raw_config import Draft, Key, dotted
from runtime.settings import ActionSettings, Parameter, Settings
from runtime.tools.actions import argv
from runtime.tools.actions.params import as_text, checked
from runtime.tools.actions.programs import code_paths, writable_by
from runtime.tools.builtin.registry import builtin_names
from runtime.tools.contract import BadCall

_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}


def check_actions(draft: Draft, settings: Settings, home: Path, on_worker: bool = False) -> None:
    for name, action in settings.actions.items():
        key = ("actions", name)
        if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,63}", name):
            draft.fault(key, "name it with a letter, then up to 63 letters, digits, - or _, as models need")
        elif name in (*builtin_names(), "policy"):
            draft.fault(key, f"{name} is built in; give this action another name")
        elif server := next((server for server in settings.mcp if name.startswith(f"{server}__")), None):
            draft.fault(key, f"names that start with {server}__ are [mcp.{server}]'s; choose another")
        # Procrastinate puts the queue's name in a NOTIFY channel's name, which must be short.
        if action.queue is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", action.queue):
            draft.fault((*key, "queue"), "name it with a letter or digit, then up to 39 of those, - or _")
        if action.background and action.queue:
            draft.fault((*key, "background"), "a worker cannot run a background job; remove this or queue")
        elif action.background and action.timeout and action.timeout > settings.limits.job_time:
            draft.fault((*key, "timeout"), "it is longer than limits.job_time; lower it, or raise that")
        here = on_worker or not action.queue
        for param in action.params:
            _check_param(draft, (*key, "params", param), action)
        for part, words in action.argvs.items():
            if not any(place[:3] == (*key, part) for place, _ in draft.faults):
                _check_argv(draft, (*key, part), words, action, home if here else None)
                # A worker has no tools. The bot checks every action, because a worker may share its machine.
                if not on_worker:
                    check_protected(draft, (*key, part), words, action.env, settings, home)


def _check_param(draft: Draft, key: Key, action: ActionSettings) -> None:
    name = str(key[-1])
    param = action.params[name]
    if not re.fullmatch(argv.NAME, name) or len(name) > 64:
        draft.fault(key, "name it with a letter, then up to 63 letters, digits or _")
    try:
        re.compile(param.pattern or "")
    except (re.error, OverflowError, RecursionError) as error:
        draft.fault((*key, "pattern"), f"it is not a regular expression ({error}); correct it")
        return
    given: dict[Key, object] = {("choices", at): choice for at, choice in enumerate(param.choices or ())}
    given |= {} if param.default is None else {("default",): param.default}
    for place, value in given.items():
        try:
            values = dict.fromkeys(action.params, "x") | {name: as_text(checked(param, value))}
            for words in action.argvs.values():
                argv.fill(words, values)
        except ValueError as error:
            draft.fault((*key, *place), f"it {error}; {_fix(param, value)}")
        except BadCall as error:
            fix = f'Change it or, if it follows a flag, join the two: "--flag={{{name}}}"'
            draft.fault((*key, *place), f"{error} {fix}")
        else:
            continue
        return


def _fix(param: Parameter, value: object) -> str:
    kind = _TYPES[type(value)]
    return "change one or the other" if kind == param.type else f'change it, or set type = "{kind}"'


def _check_argv(draft: Draft, key: Key, words: list[str], action: ActionSettings, home: Path | None) -> None:
    check_program(draft, key, words[0], home)
    for at, problem in argv.problems(words, action.params):
        draft.fault((*key, at), problem)


def check_program(draft: Draft, key: Key, program: str, home: Path | None) -> None:
    if not program.strip():
        draft.fault((*key, 0), "it is empty; name the program")
    elif program.startswith("~"):
        draft.fault((*key, 0), "no shell reads this, so write ${HOME} for ~")
    elif home and " " in program and not os.path.exists(home / program):
        draft.fault((*key, 0), 'there is no such program; give each word its own quotes: ["git", "pull"]')


def check_protected(
    draft: Draft,
    key: Key,
    words: list[str],
    env: Mapping[str, SecretStr],
    settings: Settings,
    home: Path,
    inputs: Sequence[Path] = (),
) -> None:
    """Refuse a command whose code, or any of whose `inputs`, the tools could rewrite.

    Protecting only the file would not be enough: a script loads its neighbours, and a link can be replaced.
    """
    own = env.get("PATH")
    search = own.get_secret_value() if own else draft.environ.get("PATH", os.defpath)
    # Writable folders are dropped from the bot's PATH, but the command's own is used as it is.
    folders = [home / folder for folder in search.split(os.pathsep)] if own else []
    code = code_paths(words, home, search)
    for path in (*code, *folders, *inputs):
        if place := writable_by(path, settings):
            what = (
                "it may load code from"
                if path in (home, *folders)
                else "it runs"
                if path in code
                else "it reads"
            )
            fix = f"keep the two apart, by moving it or by changing {dotted(place)}"
            draft.fault(key, f"{what} {path}, which tools could rewrite; {fix}")
            return
