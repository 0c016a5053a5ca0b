"""What tells a corrected birth date or sex, and a PostgreSQL database that came from a dump."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.add_column("instances", sa.Column("birth_date_digest", sa.Text()))
    op.add_column("instances", sa.Column("sex_digest", sa.Text()))
    op.add_column("data_folder", sa.Column("origin", sa.Text()))
