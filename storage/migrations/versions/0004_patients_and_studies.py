"""Patients and studies as records, what a run is known by when it comes again, and erasures.

The issuer of each patient ID is read from the runs that retention has left. Workers take their
fingerprints later, when they are idle.
"""

from contextlib import suppress

import sqlalchemy as sa
from alembic import context, op

revision = "0004"
down_revision = "0003"

DIGESTS = ("encoded_digest", "pixel_digest", "subject_digest", "geometry_digest")
FROM_THE_INSTANCES = (
    "UPDATE instances SET kept_at = received_at WHERE file IS NOT NULL",
    # An object that names no issuer is of the patient whom the rest of its study names.
    """UPDATE instances SET issuer = coalesce((SELECT max(other.issuer) FROM instances other
    WHERE other.study_uid = instances.study_uid AND other.patient_id || '' = instances.patient_id),
    '') WHERE issuer = ''""",
    """INSERT INTO patients (patient_id, issuer) SELECT patient_id, issuer FROM instances
    GROUP BY patient_id, issuer ORDER BY min(id)""",
    """INSERT INTO studies (patient_key, study_uid) SELECT patients.id, study_uid FROM instances
    JOIN patients USING (patient_id, issuer) GROUP BY patients.id, study_uid
    ORDER BY min(instances.id)""",
    """UPDATE instances SET study_key = (SELECT studies.id FROM studies
    JOIN patients ON patients.id = patient_key WHERE studies.study_uid = instances.study_uid
    AND patients.patient_id = instances.patient_id AND patients.issuer = instances.issuer)""",
)


def upgrade() -> None:
    op.create_table(
        "patients",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("patient_id", sa.Text(), nullable=False),
        sa.Column("issuer", sa.Text(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("patients_by_id", "patients", ["patient_id", "issuer"], unique=True)
    op.create_table(
        "studies",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("patient_key", sa.Integer(), sa.ForeignKey("patients.id"), nullable=False),
        sa.Column("study_uid", sa.Text(), nullable=False),
        sqlite_autoincrement=True,
    )
    op.create_index("studies_by_uid", "studies", ["study_uid", "patient_key"], unique=True)
    op.create_index("studies_by_patient", "studies", ["patient_key"])
    op.create_table(
        "erasures",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("mark", sa.Text(), nullable=False),
        sa.Column("is_scrubbed", sa.Boolean(), nullable=False),
        sqlite_autoincrement=True,
    )
    # Alembic would copy an SQLite table to add a foreign key, and dropping it deletes every job.
    op.execute("ALTER TABLE instances ADD COLUMN study_key INTEGER REFERENCES studies (id)")
    op.add_column("instances", sa.Column("issuer", sa.Text(), nullable=False, server_default=""))
    op.add_column("instances", sa.Column("kept_at", sa.Double()))
    op.add_column("instances", sa.Column("is_in_doubt", sa.Boolean()))
    for name in DIGESTS:
        op.add_column("instances", sa.Column(name, sa.Text()))
    op.add_column("results", sa.Column("withdrawn_at", sa.Double()))
    _read_issuers()
    for statement in FROM_THE_INSTANCES:
        op.execute(statement)
    op.create_index("instances_by_study_key", "instances", ["study_key"])
    op.create_index("instances_by_age", "instances", ["kept_at"])
    op.create_index("instances_in_doubt", "instances", ["is_in_doubt"])
    op.create_index("instances_to_fingerprint", "instances", ["pixel_digest", "kept_at"])


def _read_issuers() -> None:
    db, spool = op.get_bind(), context.config.attributes["spool"]
    update = sa.text("UPDATE instances SET issuer = :issuer WHERE id = :id")
    for key, file in db.exec_driver_sql("SELECT id, file FROM instances WHERE file > ''").all():
        from pydicom import dcmread

        issuer = ""
        # An upload may be a picture, and pydicom has no one exception for a broken file.
        with suppress(Exception):
            header = dcmread(spool.path(file), stop_before_pixels=True)
            qualifiers = header.get("IssuerOfPatientIDQualifiersSequence") or [{}]
            issuer = header.get("IssuerOfPatientID") or qualifiers[0].get("UniversalEntityID") or ""
        if issuer:
            db.execute(update, {"id": key, "issuer": str(issuer).replace("\0", "").strip()[:256]})
