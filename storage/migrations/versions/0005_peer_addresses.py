"""Where each peer is, so that it is known under another name; and how often an object was stored.

A node fills in the addresses from its configuration when it next starts.
"""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.add_column("peers", sa.Column("title", sa.Text()))
    op.add_column("peers", sa.Column("place", sa.Text()))
    op.add_column("peers", sa.Column("removed_at", sa.Double()))
    op.add_column(
        "deliveries", sa.Column("sends", sa.Integer(), nullable=False, server_default="0")
    )
