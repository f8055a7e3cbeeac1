"""Adds to each day's totals, in the transaction that spends or that closes a prompt."""

from datetime import date, datetime

from sqlalchemy import case, delete, update
from sqlmodel import col, select

from runtime.model.contract import Usage
from runtime.store.tables import DailySpend, DailyWait
from runtime.store.transactions import Tx, param

_SPEND = DailySpend.metadata.tables["daily_spend"]
_KEYS = [column.name for column in _SPEND.primary_key]
_ADD_SPEND = update(_SPEND).where(*(_SPEND.c[key] == param(f"its_{key}") for key in _KEYS))
_ADD_SPEND = _ADD_SPEND.values({c: c + param(f"its_{c.name}") for c in _SPEND.c if c.name not in _KEYS})
_ADD_WAIT = update(DailyWait).filter_by(day=param("its_day"), seconds=param("about"))
_ADD_WAIT = _ADD_WAIT.values(
    prompts=DailyWait.prompts + 1,
    longest=case((col(DailyWait.longest) > param("waited"), DailyWait.longest), else_=param("waited")),
)


def add_spend(tx: Tx, channel: str, person: str, usage: Usage) -> None:
    _add(
        tx,
        day=tx.now.date(),
        channel=channel,
        person=person,
        model=usage.model,
        requests=1,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cached_tokens=usage.cached_tokens,
        usd=usage.usd or 0,
        unpriced=int(usage.usd is None),
        estimated=int(usage.estimated),
        estimated_tokens=(usage.input_tokens + usage.output_tokens) * usage.estimated,
    )


def add_wait(tx: Tx, since: datetime) -> None:
    waited = max(0, (tx.now - since).total_seconds())
    about = float(f"{max(waited, 0.1):.2g}")
    if not tx.run(_ADD_WAIT, its_day=tx.now.date(), about=about, waited=waited).rowcount:
        tx.insert(DailyWait, day=tx.now.date(), seconds=about, prompts=1, longest=waited)


def follow_move(tx: Tx, old: str, new: str) -> None:
    """Give a channel's totals to its new id, which may have some already."""
    for row in tx.run(select(DailySpend).filter_by(channel=old)).mappings().all():
        _add(tx, **{**row, "channel": new})
    tx.run(delete(DailySpend).filter_by(channel=old))


def _add(tx: Tx, **row: date | str | float) -> None:
    if not tx.run(_ADD_SPEND, **{f"its_{name}": value for name, value in row.items()}).rowcount:
        tx.insert(DailySpend, **row)
