"""Formats the log, with secrets masked. A structured line is a JSON object that names its layer and turn."""

import json
import logging
from datetime import UTC, datetime

from runtime.secrets import Secrets
from runtime.turns.runner import current_turn

_LAYERS = {
    "runtime.model": "model",
    "runtime.tools": "tool",
    "runtime.mcp": "tool",
    "hosts": "host",
    "slack": "host",
    "telegram": "host",
}


class _Formatter(logging.Formatter):
    def __init__(self, secrets: Secrets, structured: bool) -> None:
        super().__init__()
        self._secrets, self._structured = secrets, structured

    def format(self, record: logging.LogRecord) -> str:
        by_name = next((layer for name, layer in _LAYERS.items() if record.name.startswith(name)), "runtime")
        layer, message = getattr(record, "layer", by_name), self._secrets.mask(super().format(record))
        if not self._structured:
            return f"{record.levelname.lower()} ({layer}): {message}"
        entry = {
            "at": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "layer": layer,
            "turn": getattr(record, "turn", current_turn.get()),
            "logger": record.name,
            "message": message,
        }
        return json.dumps(entry)


def configure(level: str, secrets: Secrets, *, structured: bool) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(secrets, structured))
    # Below WARNING, libraries log whole requests: people's messages, and URLs that let anyone connect.
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for name in ("bot", "hosts", "runtime"):
        logging.getLogger(name).setLevel(level.upper())
