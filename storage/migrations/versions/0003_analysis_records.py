"""Each job's analysis as a record in the database, and more of it in the columns that lists read.

The records come from the result.json files that retention has left. Their columns are derived
when the node next opens the store. Other jobs keep their figures, and get what follows from them.
"""

import json

import sqlalchemy as sa
from alembic import context, op

revision = "0003"
down_revision = "0002"

NEW_COLUMNS = {
    "jobs": {
        "occlusion_count": sa.Integer,
        "left_out_count": sa.Integer,
        "severity": sa.Double,
        "kinds_made": sa.JSON,
    },
    "lesions": {
        "uid": sa.Text,
        "frame": sa.Integer,
        "kind": sa.Text,
        "site": sa.Text,
        "severity": sa.Double,
    },
}
FROM_THE_FIGURES = (
    """UPDATE lesions SET site = artery, severity = coalesce(ds_percent, -1),
    frame = (SELECT key_frame FROM jobs WHERE jobs.id = lesions.job_id),
    kind = CASE WHEN ds_percent IS NULL THEN 'unmeasured' ELSE 'stenosis' END""",
    """UPDATE jobs SET occlusion_count = 0,
    severity = (SELECT max(severity) FROM lesions WHERE lesions.job_id = jobs.id)
    WHERE state = 'analysed'""",
    # No later rendering can add these: there is nothing to outline, or they were tried by default.
    """UPDATE jobs SET kinds_made = '["key_image", "seg", "presentation"]'
    WHERE state = 'analysed' AND (lesion_count = 0 OR CAST(destinations AS TEXT) = '{}')""",
)


def upgrade() -> None:
    for table, columns in NEW_COLUMNS.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind()))
    for statement in FROM_THE_FIGURES:
        op.execute(statement)
    job = sa.ForeignKey("jobs.id", ondelete="CASCADE")
    analyses = op.create_table(
        "analyses",
        sa.Column("job_id", sa.Integer(), job, primary_key=True, autoincrement=False),
        sa.Column("is_indexed", sa.Boolean(), nullable=False),
        sa.Column("record", sa.Text(), nullable=False),
    )
    op.create_index("analyses_to_index", "analyses", ["is_indexed"])
    db, spool = op.get_bind(), context.config.attributes["spool"]
    kept = db.exec_driver_sql("SELECT id, folder FROM jobs WHERE folder IS NOT NULL").all()
    for job_id, folder in kept:
        try:
            record = (spool.path(folder) / "result.json").read_text()
            json.loads(record)
        except (FileNotFoundError, ValueError):
            # One lost or damaged file must not keep the node from starting.
            continue
        db.execute(analyses.insert(), {"job_id": job_id, "is_indexed": False, "record": record})
