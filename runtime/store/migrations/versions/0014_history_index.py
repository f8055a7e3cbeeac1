"""Adds the index that history is searched by, and fills it from the turns that are stored."""

import sqlalchemy as sa
from alembic import op

from runtime.store import history_index
from runtime.store.tables.history import Words

revision = "0014"
down_revision = "0013"

_ADD = "insert into history_search (rowid, words) values (new.turn_id, new.words)"
_REMOVE = (
    "insert into history_search (history_search, rowid, words) values ('delete', old.turn_id, old.words)"
)
_SQLITE = (
    # The words are already split and folded, so the tokenizer only has to split at spaces.
    "create virtual table history_search using fts5(words, content='history_entry', "
    "content_rowid='turn_id', tokenize='ascii', detail='none', columnsize=0)",
    "insert into history_search (history_search) values ('rebuild')",
    f"create trigger history_added after insert on history_entry begin {_ADD}; end",
    f"create trigger history_removed after delete on history_entry begin {_REMOVE}; end",
)
_POSTGRES = (
    # Every search reads the whole list of pending entries, so that list is kept short.
    "create index history_search on history_entry using gin (words) with (gin_pending_list_limit = 256)",
    "analyze history_entry",
)


def upgrade() -> None:
    op.create_table(
        "history_entry",
        sa.Column("turn_id", sa.Integer(), nullable=False, autoincrement=False),
        sa.Column("words", Words(), nullable=False),
        sa.ForeignKeyConstraint(["turn_id"], ["turn.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("turn_id"),
    )
    history_index.index_all(op.get_bind())
    for statement in _SQLITE if op.get_bind().dialect.name == "sqlite" else _POSTGRES:
        op.execute(statement)
