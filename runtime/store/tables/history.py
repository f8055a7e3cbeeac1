"""The index that finds earlier turns by their words."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import Column, Dialect
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.types import UserDefinedType
from sqlmodel import Field, SQLModel


class Words(UserDefinedType[str]):
    """Words with spaces between them. PostgreSQL reads such text as a `tsvector`, without changing a word."""

    cache_ok = True

    def get_col_spec(self, **_: Any) -> str:
        return "TEXT"

    def result_processor(self, dialect: Dialect, coltype: object) -> Callable[[Any], str]:
        return lambda stored: str(stored).replace("'", "")  # PostgreSQL quotes each word.


@compiles(Words, "postgresql")
def _as_tsvector(*_: Any, **__: Any) -> str:
    return "TSVECTOR"


class HistoryEntry(SQLModel, table=True):
    """The words of one finished turn. It is deleted with its turn.

    The migration adds a GIN index on PostgreSQL. On SQLite it adds the FTS5 table `history_search`, which
    triggers keep in step with this one.
    """

    __tablename__ = "history_entry"

    turn_id: int = Field(foreign_key="turn.id", ondelete="CASCADE", primary_key=True)
    words: str = Field(sa_column=Column(Words(), nullable=False))
