"""Switches a running bot to other settings. Each switch shares a transaction with its audit entry."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from runtime.access import Access
from runtime.app_context import AppContext
from runtime.approvals import freezes
from runtime.audit import audit_log
from runtime.conversations import admin_notices
from runtime.maintenance import channel_moves
from runtime.protocol import Notice
from runtime.rotas import records as group_lists
from runtime.rotas.lookup import Answer
from runtime.secrets import Secrets
from runtime.service import console_tokens
from runtime.settings import Settings
from runtime.store import masking_key
from runtime.store.transactions import Tx
from runtime.util.text import shortened, storable

log = logging.getLogger(__name__)

_RULE_TABLES = {"people", "access", "policy", "channels", "workspace", "actions", "mcp", "agents", "hooks"}
_RULE_TABLES |= {"groups", "preset_files"}
_REASON_CHARS = 2000


def rules_of(settings: Settings, secrets: Secrets) -> str:
    """Return the settings that decide who may run what, as the audit log keeps them."""
    return secrets.mask(settings.model_dump_json(include=_RULE_TABLES, exclude_none=True))


def adopt(tx: Tx, app: AppContext, answers: Sequence[Answer] = ()) -> None:
    """`answers` are the first lookups of the groups that have no usable list."""
    tx.app, tx.effects.adopted = group_lists.with_stored(tx, replace(app, started_at=tx.app.started_at)), True
    app.secrets.key = masking_key.load(tx, if_new=app.secrets.key)
    app.secrets.configure(app.settings.redact.patterns, app.settings.redact.allow)
    if audit_log.latest(tx, "policy.loaded").get("policy_version") != app.version:
        rules = rules_of(app.settings, app.secrets)
        audit_log.record(tx, "policy.loaded", None, policy_version=app.version, settings=rules)
    _audit_models(tx)
    channel_moves.inherit_settings(tx)
    try:
        freezes.follow_labels(tx)
    except ValueError:  # The gate cannot read it either, so nothing runs until it ends.
        log.exception("Cannot read a stored freeze")
    group_lists.store(tx, answers)
    console_tokens.end_for_non_members(tx)


def _audit_models(tx: Tx) -> None:
    tables = tx.app.settings.model_tables()
    models = {
        key: each.name for place, table in tables.items() for key, each in table.endpoints(place).items()
    }
    if models != (was := audit_log.latest(tx, "model.changed").get("models", {})):
        audit_log.record(tx, "model.changed", None, models=models, was=was)


def apply(
    tx: Tx, app: AppContext, changed: Sequence[str], waiting: Sequence[str], answers: Sequence[Answer]
) -> None:
    """`changed` names the tables that differ, and `waiting` the changes that need a restart."""
    was_refused = tx.app.reload_refused
    adopt(tx, app, answers)
    if changed or waiting or was_refused:
        audit_log.record(tx, "config.reloaded", None, changed=changed, waiting=waiting)
    if waiting or was_refused:
        rest = f" These changes wait for a restart: {', '.join(waiting)}." if waiting else ""
        admin_notices.tell(tx, admin_notices.admins(tx.app), Notice(f"I reloaded the config.{rest}"))


def refuse(tx: Tx, app: AppContext, why: str, lost_rights: Sequence[str]) -> None:
    """`app` has the old settings, less the rights that the refused file no longer gives."""
    why = shortened(app.secrets.mask(storable(why)), _REASON_CHARS)
    adopt(tx, replace(app, reload_refused=why))
    audit_log.record(tx, "config.refused", None, why=why, lost_rights=lost_rights)
    text = "I refused to reload the config, so the old one still applies."
    if lost_rights:
        text += f" The rights that the new file takes from {', '.join(lost_rights)} have ended anyway."
    as_before = Access(app.settings, looked_up=tx.app.access.looked_up)
    # A typing mistake can remove every admin, and someone must still hear of it.
    admins = admin_notices.admins(tx.app) or admin_notices.admins(replace(app, access=as_before))
    admin_notices.tell(tx, admins, Notice(f"{text} Correct this, and reload again:", why))
