"""Runs inside the bot for `parts`. It notes when some functions are called, and saves that on SIGUSR2."""

import json
import signal
import time
from pathlib import Path
from pkgutil import resolve_name

COMMIT = "sqlalchemy.engine.default:DefaultDialect.do_commit"


def install(functions, file):
    calls = []
    for name in {*functions, COMMIT}:
        _note_calls(name, calls)
    signal.signal(signal.SIGUSR2, lambda *_: Path(file).write_text(json.dumps(calls) + "\n"))


def _note_calls(name, calls):
    """For a coroutine function, only the start means anything."""
    module, _, path = name.partition(":")
    holder, _, attribute = path.rpartition(".")
    owner, function = resolve_name(f"{module}:{holder}"), resolve_name(name)

    def noted(*args, **kwargs):
        began = time.monotonic()
        try:
            return function(*args, **kwargs)
        finally:
            calls.append((name, began, time.monotonic()))

    setattr(owner, attribute, noted)
