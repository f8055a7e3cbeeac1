"""Signs people in to the console, with a short-lived link that can be exchanged once for a session."""

from datetime import timedelta
from secrets import token_urlsafe

from sqlmodel import select

from runtime.audit import audit_log, chain
from runtime.protocol import Sender
from runtime.service.base import Service, in_transaction, reading
from runtime.store.tables import ConsoleToken
from runtime.store.transactions import Tx

_LINK, SESSION = timedelta(minutes=10), timedelta(hours=12)


def link(tx: Tx, url: str, sender: Sender, by: Sender) -> str:
    audit_log.record(
        tx, "console.link_issued", None, by=audit_log.identity(tx, by), to=audit_log.identity(tx, sender)
    )
    # Browsers and link previews never send what follows the #.
    return f"{url}/login#{_issue(tx, sender, session=False)}"


def end_for_non_members(tx: Tx) -> None:
    """Delete their links and sessions, so that adding them again does not revive an old session."""
    for each in tx.all(select(ConsoleToken)):
        if not tx.app.access.knows(each.sender):
            tx.db.delete(each)


class ConsoleSessions(Service):
    @in_transaction
    def redeem(self, tx: Tx, token: str, replaces: str) -> str | None:
        """Exchange a link's token for a session's token, and end the session that the browser had before."""
        if not (found := _valid(tx, token, session=False)):
            return None
        tx.db.delete(found)
        _end_session(tx, replaces)
        audit_log.record(tx, "console.signed_in", None, by=audit_log.identity(tx, found.sender))
        return _issue(tx, found.sender, session=True)

    @reading
    def holder(self, tx: Tx, token: str) -> Sender | None:
        found = _valid(tx, token, session=True)
        return found.sender if found else None

    @in_transaction
    def revoke(self, tx: Tx, token: str) -> None:
        _end_session(tx, token)


def _end_session(tx: Tx, token: str) -> None:
    if found := _valid(tx, token, session=True):
        tx.db.delete(found)


def _issue(tx: Tx, sender: Sender, *, session: bool) -> str:
    token, until = token_urlsafe(32), tx.now + (SESSION if session else _LINK)
    tx.add(ConsoleToken(digest=chain.digest(token), session=session, sender=sender, expires_at=until))
    return token


def _valid(tx: Tx, token: str, *, session: bool) -> ConsoleToken | None:
    found = tx.db.get(ConsoleToken, chain.digest(token))
    usable = found and found.session == session and found.expires_at > tx.now
    return found if found and usable and tx.app.access.knows(found.sender) else None
