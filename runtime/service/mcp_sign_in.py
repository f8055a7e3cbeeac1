"""The database steps of an admin's sign-in to an MCP server. `runtime.mcp.sign_ins` explains them."""

from runtime.mcp import sign_ins
from runtime.mcp.sign_ins import Attempt
from runtime.service.base import Service, in_transaction
from runtime.store.transactions import Tx


class McpSignIns(Service):
    @in_transaction
    def open_link(self, tx: Tx, server: str, token: str) -> tuple[Attempt, str] | None:
        """Use up a link's token, and return its attempt with a token for the browser."""
        attempt = sign_ins.find(tx, server, "link", token, spend=True)
        return (attempt, sign_ins.issue(tx, "browser", attempt)) if attempt else None

    @in_transaction
    def of_browser(self, tx: Tx, server: str, token: str, *, spend: bool) -> Attempt | None:
        return sign_ins.find(tx, server, "browser", token, spend=spend)

    @in_transaction
    def record_failure(self, tx: Tx, attempt: Attempt, reason: str) -> None:
        sign_ins.failed(tx, attempt, reason)
