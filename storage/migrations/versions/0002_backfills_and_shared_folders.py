"""The studies that backfills have asked for, and the tie between a database and its data folder."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "backfills",
        sa.Column("study_hash", sa.Text(), primary_key=True),
        sa.Column("peer", sa.Text(), primary_key=True),
        sa.Column("destinations", sa.JSON(), nullable=False),
        sa.Column("is_done", sa.Boolean(), nullable=False),
        sa.Column("arrived", sa.Integer(), nullable=False),
        sa.Column("names_originator", sa.Boolean(), nullable=False),
        sa.Column("asked_at", sa.Double(), nullable=False),
        sa.Column("expected_until", sa.Double()),
    )
    op.create_index("backfills_expected", "backfills", ["expected_until"])
    op.create_index("backfills_named", "backfills", ["peer", "names_originator"])
    op.create_table("data_folder", sa.Column("mark", sa.Text(), primary_key=True))
