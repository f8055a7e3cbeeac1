"""The ORM session that transactions use. It loads each row once, with a statement that is built once."""

from functools import cache
from typing import Any, TypeVar, cast

from sqlalchemy import bindparam, event
from sqlalchemy.orm import class_mapper
from sqlmodel import Session, select
from sqlmodel.sql.expression import SelectOfScalar

T = TypeVar("T")


class CachingSession(Session):
    """Holds on to the rows that it has seen, where a plain session would load each again and again."""

    def get_one(self, entity: type[T], ident: Any) -> T:  # type: ignore[override]
        """The library's own method builds a new statement for each row, which doubles the cost."""
        key = ident if isinstance(ident, tuple) else (ident,)
        if class_mapper(entity).identity_key_from_primary_key(key) in self.identity_map:
            return super().get_one(entity, ident)
        params = {f"key{position}": value for position, value in enumerate(key)}
        return cast(T, self.exec(_by_key(cast(type, entity)), params=params).one())


@cache
def _by_key(table: type[Any]) -> SelectOfScalar[Any]:
    columns = enumerate(class_mapper(table).primary_key)
    return select(table).where(*(column == bindparam(f"key{position}") for position, column in columns))


@event.listens_for(CachingSession, "loaded_as_persistent")
@event.listens_for(CachingSession, "pending_to_persistent")
def _keep(session: Session, row: object) -> None:
    session.info.setdefault("rows", []).append(row)
