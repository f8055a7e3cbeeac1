"""Gathers the file, its .env and the environment into one draft."""

import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bot.config.env_file import env_entries
from bot.config.models import ENDPOINTS, KEY_VARIABLES, key_variables
from bot.config.raw_config import Draft, Key, Origins, children, dotted, quoted, suggest
from bot.config.tables import PLATFORM_SECRETS, PLATFORMS
from runtime.protocol import StartupError

_PLATFORM_VARIABLES = {
    (name, key): variable for name, table in PLATFORMS.items() for key, variable in table.variables.items()
}
TOKEN_VARIABLES = {key: name for key, name in _PLATFORM_VARIABLES.items() if key in PLATFORM_SECRETS}
USUAL_VARIABLES: dict[tuple[str, str], str] = {
    **_PLATFORM_VARIABLES,
    ("http", "public_url"): "SAYSO_PUBLIC_URL",
    ("model", "name"): "SAYSO_MODEL",
    ("access", "admins"): "SAYSO_ADMINS",
    ("storage", "url"): "DATABASE_URL",
}

_FILE_VARIABLES = ("SSL_CERT_FILE", "AWS_CA_BUNDLE", "GOOGLE_APPLICATION_CREDENTIALS")
_ALTERNATIVE_KEYS: dict[str | int, str] = {"app_token": "signing_secret", "signing_secret": "app_token"}
_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_REFERENCE = re.compile(rf"\$\$\{{|\$\{{(?:({_NAME})\}})?")
_DEEPEST = 12  # No real key is nested this deeply, and validation refuses anything deeper.


def locate(path: Path | None, environ: Mapping[str, str]) -> Path | None:
    named = path or environ.get("SAYSO_CONFIG", "").strip()
    given = Path(os.path.expanduser(named or "config.toml"))
    try:
        # Only the folder is resolved. A mounted config is a link into a folder that is replaced at each
        # update.
        file = Path(os.path.realpath(given.parent), given.name)
    except (OSError, ValueError) as error:
        raise StartupError(f"{given}: cannot look for it ({error}); give its full path") from None
    if os.path.lexists(file):
        return file
    if named:
        source = "--config" if path else "SAYSO_CONFIG"
        raise StartupError(f"{file}: no such file; correct {source}, or copy config.example.toml there")
    return None


def gather(
    file: Path | None, environ: Mapping[str, str], queue: str | None = None, *, with_env_file: bool = True
) -> Draft:
    """Read the file and the variables. With a `queue`, keep only what a worker of that queue needs."""
    env_file = file.with_name(".env") if file and with_env_file else None
    # A folder named .env is someone's virtual environment.
    saved = (
        read_env(env_file) if env_file and os.path.lexists(env_file) and not os.path.isdir(env_file) else {}
    )
    saved = saved_in_force(saved, environ, file.parent) if file else {}
    draft = Draft(read_toml(file) if file else {}, {**environ, **saved}, Origins(file))

    def variable(name: str) -> str:
        return f"{name} in {env_file if name in saved else 'the environment'}"

    if queue is not None:
        if not draft.data:
            fix = f"add an [actions.NAME] table with queue = {quoted(queue)} for each action that it may run"
            raise StartupError(f"{file}: the worker's config file is empty; {fix}")
        _keep_for_worker(draft, queue)
    # The variables in a queued action's env are set only on its workers.
    elsewhere = [(*key[:2], "env") for key, _ in draft.find("actions.*.queue") if queue is None]
    _expand(draft, (), draft.data, elsewhere)
    for key, names in draft.references.items():
        draft.origins.variables[dotted(key)] = f"{file} (from {' and '.join(map(variable, names))})"

    def fill(key: Key, table: object, name: str) -> None:
        value = draft.environ.get(name, "").strip()
        if value and isinstance(table, dict) and not table.keys() & {key[-1], _ALTERNATIVE_KEYS.get(key[-1])}:
            table[key[-1]] = split_admins(value) if name == "SAYSO_ADMINS" else value
            draft.origins.variables[dotted(key)] = variable(name)

    for usual, name in USUAL_VARIABLES.items():
        if draft.environ.get(name, "").strip() and (queue is None or usual[0] == "storage"):
            fill(usual, draft.data.setdefault(usual[0], {}), name)
    if queue is None and (port := draft.environ.get("PORT", "").strip()):
        http = draft.data.setdefault("http", {})
        if isinstance(http, dict) and "listen" not in http:
            http["listen"] = f"0.0.0.0:{port}"
            draft.origins.variables["http.listen"] = variable("PORT")
            if not re.fullmatch("[0-9]{1,5}", port) or int(port) > 65535:
                draft.fault(("http", "listen"), "set PORT to a number up to 65535, such as 8080")
    for key, endpoint in draft.find(*ENDPOINTS):
        if isinstance(endpoint, dict):
            for name in key_variables(endpoint.get("name"), endpoint.get("base_url")):
                fill((*key, "api_key"), endpoint, name)
    return draft


def saved_in_force(saved: Mapping[str, str], environ: Mapping[str, str], folder: Path) -> dict[str, str]:
    """Return the variables of the .env in `folder` that the environment does not override."""
    # Many systems set SSL_CERT_FILE for every process, which must not hide the bot's own private CA.
    kept = {
        name: value
        for name, value in saved.items()
        if not environ.get(name, "").strip() or (name == "SSL_CERT_FILE" and value.strip())
    }
    files = {name: kept[name].strip() for name in _FILE_VARIABLES if kept.get(name, "").strip()}
    return kept | {name: str(folder / os.path.expanduser(path)) for name, path in files.items()}


def _keep_for_worker(draft: Draft, queue: str) -> None:
    for key, name in list(draft.find("actions.*.queue")):
        _expand(draft, key, name, [])
    queues = {key[1]: name for key, name in draft.find("actions.*.queue")}
    ours = {key[1]: action for key, action in draft.find("actions.*") if queues.get(key[1]) == queue}
    if not ours:
        others = [name for name in queues.values() if isinstance(name, str)]
        fix = suggest(queue, others, f"add queue = {quoted(queue)} to each that this worker may run")
        draft.fault(("actions",), f"no action has the queue {quoted(queue)}; {fix}")
    draft.data = {name: draft.data.get(name, {}) for name in ("storage", "redact")} | {"actions": ours}


def split_admins(text: str) -> list[str]:
    return re.sub(r"\s*:\s*", ":", text).replace(",", " ").split()


def _read(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise StartupError(f"{file}: {error.strerror}; it must be a file that this user can read") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise StartupError(f"{file}: line {line}: this is not UTF-8 text; save the file as UTF-8") from None


def read_toml(file: Path) -> dict[str, Any]:
    text = _read(file)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        lines = text.rstrip().split("\n")
        problem = str(error).replace("end of document", f"line {len(lines)}, the end of the file")
        found = re.search(r"\(at line ([0-9]+)", problem)
        line = "".join(lines[int(found[1]) - 1 :][:1]) if found else ""
        raise StartupError(f"{file}: not valid TOML: {problem}; {_toml_fix(problem, line)}") from None


def _toml_fix(problem: str, line: str) -> str:
    """Suggest a fix for a syntax error. The line is never shown, because it may hold a secret."""
    if odd := re.search(r"[“”‘’\x00\xa0\u200b\u3000\ufeff]", line):
        return f"retype the character U+{ord(odd[0]):04X} there as a plain quote or space, or remove it"
    if line.startswith("```"):
        return "remove the ``` lines that came with the paste"
    if "twice" in problem or "overwrite" in problem:
        return "give each key and table once"
    if "immutable" in problem:
        return "an earlier line gives this key with = and brackets, so add the entry there"
    if line.lstrip().startswith("["):
        return 'write a table like [policy] or [channels."slack:C0123"]'
    if "\\" in line:
        return "put text with backslashes in 'single quotes'"
    return 'write key = "text", key = ["a", "b"], key = 5 or key = false, and close each quote and bracket'


def read_env(file: Path) -> dict[str, str]:
    values, faults = {}, []
    for entry in env_entries(_read(file)):
        if entry.name and entry.value is not None and re.fullmatch(r"[\w.-]+", entry.name, re.ASCII):
            values[entry.name] = entry.value
        elif not entry.is_comment:
            faults.append(f"{file}: line {entry.line}: write it as NAME=value, and close any quote")
    if faults:
        raise StartupError("\n".join(faults))
    return values


def _expand(draft: Draft, key: Key, value: object, skip: list[Key]) -> None:
    usual = {*USUAL_VARIABLES.values(), *KEY_VARIABLES}

    def replace(found: re.Match[str]) -> str:
        name = found[1]
        if found[0] == "$${":
            return "${"
        if not name:
            draft.fault(key, "write a variable as ${NAME}, or $${ for a literal ${")
        elif text := draft.environ.get(name, "").strip():
            draft.references.setdefault(key, []).append(name)
            return text
        else:
            fix = "set it in the environment or in the .env beside this file"
            # Never suggest one of the usual tokens for another, however alike their names are.
            alike = draft.environ.keys() - {name} - (usual if name in usual else set())
            hint = suggest(name, alike, "")
            state = "empty" if name in draft.environ else "not set"
            draft.fault(key, f"the variable {name} is {state}; {fix}" + (f", or {hint}" if hint else ""))
        return found[0]

    if isinstance(value, str):
        draft.put(key, _REFERENCE.sub(replace, value))
    elif len(key) < _DEEPEST and key not in skip:
        for name, child in children(value):
            _expand(draft, (*key, name), child, skip)
