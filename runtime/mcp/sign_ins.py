"""Who may sign the bot in to an MCP server, and the record of it. `runtime.mcp.bot_account` speaks OAuth.

A sign-in has two steps, each with a token that works once. The link's token goes to an admin in a direct
chat. Opening the link exchanges it for the browser's token, without which the callback is refused.
"""

from dataclasses import dataclass
from datetime import timedelta
from secrets import token_urlsafe
from typing import Literal

from pydantic import TypeAdapter
from sqlalchemy import delete
from sqlmodel import col, select

from runtime.audit import audit_log, chain
from runtime.conversations import outbox
from runtime.protocol import Notice, Place, Sender
from runtime.store.tables import SignIn
from runtime.store.transactions import Tx

KEY_VARIABLE, SHORTEST_KEY = "SAYSO_ENCRYPTION_KEY", 32
Step = Literal["link", "browser"]
LIFETIMES: dict[Step, timedelta] = {"link": timedelta(minutes=10), "browser": timedelta(minutes=30)}


@dataclass(frozen=True)
class Attempt:
    server: str
    by: Sender
    place: Place  # This is the direct chat in which they asked.


_ATTEMPT = TypeAdapter(Attempt)


def link(tx: Tx, attempt: Attempt) -> str:
    _record(tx, "mcp.link_issued", attempt)
    # The form is that of the console's link, so `secrets.without_links` keeps it from the model too.
    return f"{tx.app.console_url}/mcp/{attempt.server}/login#{issue(tx, 'link', attempt)}"


def issue(tx: Tx, step: Step, attempt: Attempt) -> str:
    tx.db.exec(delete(SignIn).where(col(SignIn.expires_at) < tx.now))
    token, value = token_urlsafe(32), _ATTEMPT.dump_json(attempt).decode()
    tx.add(SignIn(key=_key(attempt.server, step, token), value=value, expires_at=tx.now + LIFETIMES[step]))
    return token


def find(tx: Tx, server: str, step: Step, token: str, *, spend: bool) -> Attempt | None:
    """Returns None if the token is unknown, spent or too old, or if its owner is no longer an admin."""
    row = tx.db.get(SignIn, _key(server, step, token))
    if not row or not row.expires_at or row.expires_at <= tx.now:
        return None
    if spend:
        tx.db.delete(row)
    attempt = _ATTEMPT.validate_json(row.value)
    return attempt if tx.app.access.is_admin(attempt.by) else None


def succeeded(tx: Tx, attempt: Attempt, scopes: list[str]) -> None:
    _record(tx, "mcp.signed_in", attempt, scopes=scopes)
    text = f"Signed in to {attempt.server}. Every call to its tools now uses that account, whoever asks."
    outbox.post(tx, tx.conversation(attempt.place), Notice(text))


def failed(tx: Tx, attempt: Attempt, reason: str) -> None:
    _record(tx, "mcp.sign_in_failed", attempt, why=reason)


def sign_out(tx: Tx, attempt: Attempt) -> bool:
    """Deletes the tokens, and any sign-in under way. Returns False if no tokens were stored."""
    rows = tx.all(select(SignIn).where(col(SignIn.key).startswith(f"{attempt.server}/", autoescape=True)))
    # SQLite's LIKE ignores case, and two servers' names may differ in nothing else.
    rows = [row for row in rows if row.key.partition("/")[0] == attempt.server]
    tokens = {row.key: row.value for row in rows if row.key.startswith(f"{attempt.server}/tokens/")}
    for row in rows:
        tx.db.delete(row)
    if tokens:
        _record(tx, "mcp.signed_out", attempt)
        tx.effects.signed_out[attempt.server] = tokens
    return bool(tokens)


def _key(server: str, step: Step, token: str) -> str:
    return f"{server}/{step}/{chain.digest(token)}"


def _record(tx: Tx, event: str, attempt: Attempt, **facts: object) -> None:
    by = audit_log.identity(tx, attempt.by)
    audit_log.record(tx, event, attempt.place.channel, server=attempt.server, by=by, **facts)
