"""Lets a prompt's copy name the account that it was sent to, and a turn name the call that it retries."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.add_column("copy", sa.Column("account", sa.String(), nullable=False, server_default=""))
    op.add_column("turn", sa.Column("retry", sa.Text(), nullable=False, server_default="null"))
