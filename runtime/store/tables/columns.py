"""The kinds of column that the tables share."""

from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import BigInteger, Column, Dialect, Integer, Text, TypeDecorator
from sqlmodel import Field


class AsJson(TypeDecorator[Any]):
    """A typed value kept as JSON text. Replace such a value to change it: a change in place is not seen."""

    impl = Text
    cache_ok = True

    def __init__(self, kind: Any) -> None:
        super().__init__()
        self.kind = kind
        self._adapter = TypeAdapter(kind)

    def process_bind_param(self, value: Any, dialect: Dialect) -> str:
        return self._adapter.dump_json(value).decode()

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        return self._adapter.validate_json(value)


def json_column(kind: Any, **default: Any) -> Any:
    return Field(sa_column=Column(AsJson(kind), nullable=False), **default)


def serial_id() -> Any:
    return Field(default=None, primary_key=True)


LONG_ID: Any = BigInteger().with_variant(Integer(), "sqlite")


# Without this, SQLite gives a pruned row's id to a new one.
NEVER_REUSE_IDS = {"sqlite_autoincrement": True}
