"""An index for searches, and the worklist's order.

In SQLite, a later migration that rebuilds `jobs` or `instances` must make their triggers again.
"""

from contextlib import suppress

import sqlalchemy as sa
from alembic import op

from storage import search_text

revision = "0010"
down_revision = "0009"

BATCH = 5000
ROWS = {"INSERT": ("NEW",), "UPDATE": ("OLD", "NEW"), "DELETE": ("OLD",)}
# For each table: the columns that the worklist's order depends on, and the studies of a row.
STUDIES_OF = {
    "jobs": (
        "instance_id, state, origin, model, lesion_count, severity, signature_id",
        "SELECT study_key FROM instances WHERE id = {row}.instance_id",
    ),
    # A copy under the same UID may supersede a run in another study.
    "instances": (
        "study_key, kept_at, sop_instance_uid, version, study_uid, patient_name, "
        "accession_number, geometry_digest, birth_date_digest, sex_digest",
        "SELECT {row}.study_key UNION SELECT study_key FROM instances "
        "WHERE sop_instance_uid = nullif({row}.sop_instance_uid, '')",
    ),
}
INDEXING = {
    "OLD": "INSERT INTO search_index (search_index, rowid, search_text) "
    "VALUES ('delete', OLD.id, OLD.search_text);",
    "NEW": "INSERT INTO search_index (rowid, search_text) VALUES (NEW.id, NEW.search_text);",
}


def upgrade() -> None:
    db = op.get_bind()
    _add_search_text(db)
    _index_search_text(db)
    op.create_table(
        "worklist",
        sa.Column(
            "study_key",
            sa.Integer(),
            sa.ForeignKey("studies.id", ondelete="CASCADE"),
            primary_key=True,
            autoincrement=False,
        ),
        sa.Column("is_done", sa.Boolean(), nullable=False),
        sa.Column("mildness", sa.Double(), nullable=False),
        sa.Column("newest_id", sa.Integer(), nullable=False),
    )
    op.create_index("worklist_in_turn", "worklist", ["is_done", "mildness", "newest_id"])
    op.create_table("changed_studies", sa.Column("study_key", sa.Integer()))
    op.create_index("changed_studies_by_key", "changed_studies", ["study_key"])
    note = "INSERT INTO changed_studies (study_key)"
    op.execute(f"{note} SELECT DISTINCT study_key FROM instances WHERE kept_at IS NOT NULL")
    for table, (columns, studies) in STUDIES_OF.items():
        by_row = {row: f"{note} {studies.format(row=row)};" for row in ("OLD", "NEW")}
        _follow(db, "worklist", table, columns, by_row)


def _add_search_text(db: sa.Connection) -> None:
    op.add_column(
        "instances", sa.Column("search_text", sa.Text(), nullable=False, server_default="")
    )
    names = ", ".join(search_text.SEARCHED)
    page = sa.text(f"SELECT id, {names} FROM instances WHERE id > :last ORDER BY id LIMIT {BATCH}")
    write = sa.text("UPDATE instances SET search_text = :search_text WHERE id = :id")
    last = 0
    while rows := db.execute(page, {"last": last}).mappings().all():
        db.execute(write, [search_text.of(row) | {"id": row["id"]} for row in rows])
        last = rows[-1]["id"]


def _index_search_text(db: sa.Connection) -> None:
    if db.dialect.name == "sqlite":
        op.execute(
            "CREATE VIRTUAL TABLE search_index USING fts5(search_text, content = instances, "
            "content_rowid = id, columnsize = 0, tokenize = 'trigram case_sensitive 1')"
        )
        op.execute(search_text.REBUILD)
        _follow(db, "search", "instances", "search_text", INDEXING)
        return
    # The server may lack the extension, or forbid it. A search then reads every row.
    with suppress(sa.exc.DBAPIError), db.begin_nested():
        op.execute("CREATE EXTENSION IF NOT EXISTS pg_trgm")
        op.execute("CREATE INDEX search_index ON instances USING gin (search_text gin_trgm_ops)")


def _follow(
    db: sa.Connection, purpose: str, table: str, columns: str, by_row: dict[str, str]
) -> None:
    """Triggers that run a statement for the OLD and for the NEW row of each change."""
    for event, rows in ROWS.items():
        name, body = f"{purpose}_follows_{table}_{event.lower()}", " ".join(by_row[x] for x in rows)
        when = f"UPDATE OF {columns}" if event == "UPDATE" else event
        action = f"BEGIN {body} END"
        if db.dialect.name != "sqlite":
            op.execute(
                f"CREATE FUNCTION {name}() RETURNS trigger LANGUAGE plpgsql "
                f"AS $$BEGIN {body} RETURN NULL; END$$"
            )
            action = f"EXECUTE FUNCTION {name}()"
        op.execute(f"CREATE TRIGGER {name} AFTER {when} ON {table} FOR EACH ROW {action}")
