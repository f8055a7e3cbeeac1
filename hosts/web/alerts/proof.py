"""Checks that a post comes from the hook's sender, by its token or by the sender's own signature."""

import hmac
import time
from base64 import b64decode
from collections.abc import Mapping

# Each header holds the hex HMAC-SHA256 of the body after this prefix. PagerDuty may list several.
_GRAFANA = "X-Grafana-Alerting-Signature"
_SIGNATURES = {
    "X-PagerDuty-Signature": "v1=",
    "Sentry-Hook-Signature": "",
    "X-Hub-Signature-256": "sha256=",
    _GRAFANA: "",
}
# Grafana's user names this header. If it is sent, the time is signed along with the body.
_GRAFANA_TIMES = ("X-Grafana-Alerting-Timestamp", "X-Grafana-Alerting-Signature-Timestamp")
_MOST_SKEW_SECONDS = 300


def basic_password(headers: Mapping[str, str]) -> str:
    scheme, _, given = headers.get("Authorization", "").partition(" ")
    try:
        return b64decode(given).decode("latin-1").partition(":")[2] if scheme.lower() == "basic" else ""
    except ValueError:
        return ""


def is_signed(headers: Mapping[str, str]) -> bool:
    return any(name in headers for name in _SIGNATURES)


def signature_matches(secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    if _GRAFANA in headers and (sent_at := next(filter(None, map(headers.get, _GRAFANA_TIMES)), "")):
        if not (sent_at.isdecimal() and abs(time.time() - float(sent_at)) <= _MOST_SKEW_SECONDS):
            return False
        body = f"{sent_at}:".encode() + body
    right = hmac.new(secret.encode(), body, "sha256").hexdigest()
    return any(
        hmac.compare_digest(given.strip().lower().encode(errors="replace"), (prefix + right).encode())
        for name, prefix in _SIGNATURES.items()
        for given in headers.get(name, "").split(",")
    )
