"""Turns a post to a hook into an `Alert`. It does no I/O, and fetches no address that a payload holds."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass, replace
from secrets import token_hex
from typing import Any

from hosts.web.alerts import senders
from hosts.web.alerts.fields import Reading, digest, is_critical, is_resolved, joined, text
from runtime.protocol import Alert

log = logging.getLogger(__name__)

MOST_DEPTH = 100
_TOO_DEEP = f"The JSON is nested more than {MOST_DEPTH} deep."
_YES = ("true", "yes", "1")


@dataclass(frozen=True)
class Hook:
    """A `[hooks.NAME]` table. The last four are paths, which overrule what the payload's shape says."""

    name: str
    token: str = ""
    secret: str = ""
    key: tuple[str, ...] = ()
    title: tuple[str, ...] = ()
    severity: str = ""
    resolved: str = ""


def parse_alert(hook: Hook, headers: Mapping[str, str], body: bytes) -> Alert:
    """Raises ValueError, with a text for the sender."""
    data = _load(body)
    reading = _with_paths(hook, data, senders.read(data))
    as_text = json.dumps(data, ensure_ascii=False).encode(errors="backslashreplace").decode()
    delivery = headers.get("Idempotency-Key") or headers.get(reading.delivery_header) or reading.delivery_id
    return Alert(
        key=f"hook:{hook.name}:{digest(delivery or token_hex(16))}",
        hook=hook.name,
        group="" if reading.key is None else digest(reading.key),
        title=reading.title or ("" if reading.update else as_text),
        resolved=reading.resolved,
        body=as_text,
        members=reading.members,
        name=reading.name,
        runbook_url=reading.runbook_url,
        severity=reading.severity.lower(),
        critical=reading.critical
        or (not (hook.severity or reading.update) and is_critical(reading.severity)),
        update=reading.update,
        next_step=reading.next_step,
        happened_at=reading.happened_at,
    )


def _load(body: bytes) -> Any:
    try:
        data = senders.unwrapped(json.loads(body))
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except ValueError as error:
        hint = " Set the webhook's content type to application/json." * body.startswith(b"payload=")
        raise ValueError(f"The body is not JSON: {error}.{hint}") from None
    level = [data]
    for _ in range(MOST_DEPTH):
        inner = (each.values() if isinstance(each, dict) else each for each in level if _nests(each))
        level = [value for values in inner for value in values if _nests(value)]
    if level:
        raise ValueError(_TOO_DEEP)
    return data


def _nests(value: Any) -> bool:
    return isinstance(value, dict | list)


def _with_paths(hook: Hook, data: Any, reading: Reading) -> Reading:
    """Apply the hook's paths. If `key` or `title` finds nothing, the alert is still taken."""
    if reading.key is None:
        return reading
    if any(key := [text(data, path) for path in hook.key]):
        # The group may now hold several of the sender's problems, whose times say nothing of one another.
        reading = replace(reading, key=key, happened_at=None)
    elif hook.key:
        log.warning("An alert has nothing at hooks.%s.key, so it is grouped without that", hook.name)
    reading = replace(reading, title=joined(*(text(data, path) for path in hook.title)) or reading.title)
    if hook.severity:
        value, wanted = _value_and_wanted(data, hook.severity)
        critical = value.casefold() in wanted if wanted else is_critical(value)
        reading = replace(reading, severity=value, critical=critical)
    if hook.resolved:
        value, wanted = _value_and_wanted(data, hook.resolved)
        resolved = value.casefold() in wanted if wanted else is_resolved(value) or value.lower() in _YES
        reading = replace(reading, resolved=resolved)
    return reading


def _value_and_wanted(data: Any, setting: str) -> tuple[str, list[str]]:
    """Read a setting of the form `PATH` or `PATH=VALUE,VALUE`."""
    path, _, values = setting.partition("=")
    return text(data, path.strip()), [value.strip().casefold() for value in values.split(",") if values]
