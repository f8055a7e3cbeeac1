"""A monitoring system's JSON as an `Alert`. No I/O."""

import hashlib
import json
from typing import Any

from runtime.protocol import Alert

_NAMES = ("title", "summary", "alertname", "name", "message", "text")


def parse_alert(hook: str, key: str, body: bytes) -> Alert:
    """Parse an alert, or raise ValueError. Without Alertmanager's `groupKey`, it is grouped by content."""
    data = json.loads(body)
    fields = _table(data)
    states = {name: fields[name] for name in ("status", "state") if isinstance(fields.get(name), str)}
    rest = {name: value for name, value in fields.items() if name not in states}
    group = fields.get("groupKey") or rest or data
    first = next(iter(_firing(fields) or _alerts(fields)), {})
    labels, notes = _table(first.get("labels")), _table(first.get("annotations"))
    return Alert(
        name=str(labels.get("alertname", "")),
        runbook_url=str(notes.get("runbook_url", "")),
        severity=str(labels.get("severity", "")).lower(),
        key=key,
        hook=hook,
        group=_digest(group),
        title=_title(fields) or json.dumps(data),
        resolved=any(state.casefold() in ("resolved", "ok") for state in states.values()),
        body=json.dumps(data, ensure_ascii=False).encode(errors="backslashreplace").decode(),
        members=tuple(_digest(one.get("fingerprint") or one.get("labels"))[:16] for one in _firing(fields)),
    )


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _alerts(fields: dict[str, Any]) -> list[dict[str, Any]]:
    return list(map(_table, fields["alerts"])) if isinstance(fields.get("alerts"), list) else []


def _firing(fields: dict[str, Any]) -> list[dict[str, Any]]:
    return [alert for alert in _alerts(fields) if alert.get("status") != "resolved"]


def _title(fields: dict[str, Any]) -> str:
    alerts = _firing(fields) or _alerts(fields)
    first = alerts[0] if alerts else {}
    labels = _table(first.get("labels")) | _table(fields.get("commonLabels"))
    notes = _table(first.get("annotations")) | _table(fields.get("commonAnnotations"))
    words = [text for text in (labels.get("alertname"), notes.get("summary")) if isinstance(text, str)]
    words = words or [fields[name] for name in _NAMES if isinstance(fields.get(name), str)][:1]
    return ": ".join(words) + (f" ({len(alerts)} alerts)" if len(alerts) > 1 else "")


def _table(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
