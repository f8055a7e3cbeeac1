"""The audit log, for admins."""

import json
from typing import Any

from sqlmodel import col, select

from runtime.audit import audit_log
from runtime.service.base import reading
from runtime.service.console.base import ConsoleService
from runtime.store.tables import AuditEntry
from runtime.store.transactions import Tx


class AuditService(ConsoleService):
    @reading
    def audit(self, tx: Tx, text: str, before: int | None, most: int) -> list[dict[str, Any]]:
        self._require_admin(tx)
        query = select(AuditEntry.line).order_by(col(AuditEntry.seq).desc()).limit(most)
        for word in text.split():  # The log is JSON, so each word is searched for as JSON spells it.
            query = query.where(col(AuditEntry.line).icontains(json.dumps(word)[1:-1], autoescape=True))
        return list(map(json.loads, tx.all(query.where(AuditEntry.seq < before) if before else query)))

    @reading
    def audit_page(self, tx: Tx, after: int) -> list[tuple[int, str]]:
        self._require_admin(tx)
        return audit_log.page(tx.db, after)
