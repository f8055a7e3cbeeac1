"""Switches a running bot to other settings. Each switch shares a transaction with its audit entry."""

from collections.abc import Sequence
from dataclasses import replace

from sqlmodel import col, select

from runtime.access import Access, host_of
from runtime.app_context import AppContext
from runtime.approvals import freezes
from runtime.audit import audit_log
from runtime.conversations import outbox
from runtime.maintenance import channel_moves
from runtime.protocol import Notice, Place, Sender
from runtime.secrets import Secrets
from runtime.service import console_tokens
from runtime.settings import Settings
from runtime.store import masking_key
from runtime.store.tables import Conversation, Turn
from runtime.store.transactions import Tx
from runtime.util.text import shortened, storable

_RULE_TABLES = {"people", "access", "policy", "channels", "workspace", "actions", "mcp", "agents", "hooks"}
_RULE_TABLES |= {"preset_files"}
_REASON_CHARS = 2000


def rules_of(settings: Settings, secrets: Secrets) -> str:
    """Return the settings that decide who may run what, as the audit log keeps them."""
    return secrets.mask(settings.model_dump_json(include=_RULE_TABLES, exclude_none=True))


def adopt(tx: Tx, app: AppContext) -> None:
    tx.app, tx.effects.adopted = replace(app, started_at=tx.app.started_at), True
    app.secrets.key = masking_key.load(tx)
    app.secrets.configure(app.settings.redact.patterns, app.settings.redact.allow)
    console_tokens.end_for_non_members(tx)
    if audit_log.latest(tx, "policy.loaded").get("policy_version") != app.version:
        rules = rules_of(app.settings, app.secrets)
        audit_log.record(tx, "policy.loaded", None, policy_version=app.version, settings=rules)
    _audit_models(tx)
    channel_moves.inherit_settings(tx)
    freezes.follow_labels(tx)


def _audit_models(tx: Tx) -> None:
    tables = tx.app.settings.model_tables()
    models = {
        key: each.name for place, table in tables.items() for key, each in table.endpoints(place).items()
    }
    if models != (was := audit_log.latest(tx, "model.changed").get("models", {})):
        audit_log.record(tx, "model.changed", None, models=models, was=was)


def apply(tx: Tx, app: AppContext, changed: Sequence[str], waiting: Sequence[str]) -> None:
    """`changed` names the tables that differ, and `waiting` the changes that need a restart."""
    was_refused = tx.app.reload_refused
    adopt(tx, app)
    if changed or waiting or was_refused:
        audit_log.record(tx, "config.reloaded", None, changed=changed, waiting=waiting)
    if waiting or was_refused:
        rest = f" These changes wait for a restart: {', '.join(waiting)}." if waiting else ""
        _tell(tx, _admins(tx.app), Notice(f"I reloaded the config.{rest}"))


def refuse(tx: Tx, app: AppContext, why: str, lost_rights: Sequence[str]) -> None:
    """`app` has the old settings, less the rights that the refused file no longer gives."""
    why = shortened(app.secrets.mask(storable(why)), _REASON_CHARS)
    adopt(tx, replace(app, reload_refused=why))
    audit_log.record(tx, "config.refused", None, why=why, lost_rights=lost_rights)
    text = "I refused to reload the config, so the old one still applies."
    if lost_rights:
        text += f" The rights that the new file takes from {', '.join(lost_rights)} have ended anyway."
    # A typing mistake can remove every admin, and someone must still hear of it.
    admins = _admins(app) or _admins(replace(app, access=Access(app.settings)))
    _tell(tx, admins, Notice(f"{text} Correct this, and reload again:", why))


def _admins(app: AppContext) -> list[Sender]:
    served = [account for account in app.access.named_accounts() if host_of(account) in app.hosts]
    return [sender for account in served if app.access.is_admin(sender := Sender(account, ""))]


def _tell(tx: Tx, admins: Sequence[Sender], notice: Notice) -> None:
    """Post in each admin's direct chat. Where that is not known yet, the account's id addresses it."""
    direct = select(Conversation.channel).join(Turn).filter_by(direct=True).order_by(col(Turn.id).desc())
    for admin in admins:
        own = direct.where(
            Turn.person == tx.app.access.person(admin), Conversation.host == host_of(admin.account)
        )
        outbox.post(tx, tx.conversation(Place(tx.first(own.limit(1)) or admin.account)), notice)
