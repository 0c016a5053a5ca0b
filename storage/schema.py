"""The tables. A change here needs a migration and a new `REVISION`."""

from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa

REVISION = "0010"

Row = sa.Row[*tuple[Any, ...]]


def now() -> datetime:
    return datetime.now(UTC)


class Time(sa.TypeDecorator[datetime]):
    """An aware time, kept as seconds since 1970, which every database orders and compares alike."""

    impl = sa.Double
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> float | None:
        return None if value is None else value.timestamp()

    def process_result_value(self, value: float | None, dialect: sa.Dialect) -> datetime | None:
        return None if value is None else datetime.fromtimestamp(value, UTC)


metadata = sa.MetaData()


def _table(name: str, *items: sa.schema.SchemaItem) -> sa.Table:
    # Ids are never used twice, so the audit trail stays true after an erasure.
    key = sa.Column("id", sa.Integer, primary_key=True)
    return sa.Table(name, metadata, key, *items, sqlite_autoincrement=True)


def _parent(name: str, table: str) -> sa.Column[int]:
    return sa.Column(
        name, sa.Integer, sa.ForeignKey(f"{table}.id", ondelete="CASCADE"), nullable=False
    )


def _required(name: str, kind: Any = sa.Text) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)


# A record's number is called its key here, since DICOM has a Patient ID and a Study ID of its own.
patients = _table(
    "patients",
    _required("patient_id"),
    _required("issuer"),
    sa.Index("patients_by_id", "patient_id", "issuer", unique=True),
)

studies = _table(
    "studies",
    sa.Column("patient_key", sa.Integer, sa.ForeignKey("patients.id"), nullable=False),
    _required("study_uid"),
    sa.Index("studies_by_uid", "study_uid", "patient_key", unique=True),
    sa.Index("studies_by_patient", "patient_key"),
)

# Each row is a run, or another object, as its latest copy describes it.
instances = _table(
    "instances",
    _required("sop_instance_uid"),
    # Rises with each different copy under one UID. Null for an upload, which stands alone.
    sa.Column("version", sa.Integer),
    _required("digest"),
    _required("sop_class_uid"),
    _required("study_uid"),
    _required("patient_id"),
    _required("patient_name"),
    _required("accession_number"),
    _required("study_date"),
    _required("label"),
    _required("frames", sa.Integer),
    _required("size_bytes", sa.BigInteger),
    _required("source"),
    _required("received_at", Time),
    # Null when it was never kept, or retention has removed it.
    sa.Column("file", sa.Text),
    # When the file was put there, which is what retention counts from. Null as `file` is.
    sa.Column("kept_at", Time),
    # Never null, though SQLite cannot be told so of a column that was added later.
    sa.Column("study_key", sa.Integer, sa.ForeignKey("studies.id")),
    sa.Column("issuer", sa.Text, nullable=False, server_default=""),
    # True until a worker has compared it with the others of its UID, and null after that.
    sa.Column("is_in_doubt", sa.Boolean),
    # Its angles and time, as text that storage never reads. Null if the first release received it.
    sa.Column("view", sa.Text),
    # See `storage.queue.fingerprints`.
    *(sa.Column(f"{of}_digest", sa.Text) for of in ("encoded", "pixel", "subject", "geometry")),
    *(sa.Column(f"{of}_digest", sa.Text) for of in ("birth_date", "sex")),
    # See `storage.search_text`. Its index differs between the databases, and is not declared here.
    sa.Column("search_text", sa.Text, nullable=False, server_default=""),
    sa.Index("instances_by_study_key", "study_key"),
    sa.Index("instances_by_age", "kept_at"),
    sa.Index("instances_in_doubt", "is_in_doubt"),
    sa.Index("instances_to_fingerprint", "pixel_digest", "kept_at"),
    sa.Index("instances_by_uid", "sop_instance_uid", "version", unique=True),
    sa.Index("instances_by_study", "study_uid"),
    sa.Index("instances_by_patient", "patient_id"),
    sa.Index("instances_by_file", "file"),
)

jobs = _table(
    "jobs",
    _parent("instance_id", "instances"),
    _required("state"),
    sa.Column("reason", sa.Text),
    _required("origin"),
    _required("priority", sa.Integer),
    # The kinds of result object that each peer gets, by its name. Empty: nothing is sent.
    _required("destinations", sa.JSON),
    sa.Column("frame_index", sa.Integer),
    sa.Column("box", sa.JSON(none_as_null=True)),
    # Tries that the job itself ended, and tries that ended because its node did.
    _required("attempts", sa.Integer),
    _required("interruptions", sa.Integer),
    sa.Column("owner", sa.Text),
    sa.Column("claim", sa.Text),
    # When a queued job may start; when a running job's lease ends.
    _required("due_at", Time),
    _required("created_at", Time),
    sa.Column("started_at", Time),
    sa.Column("finished_at", Time),
    # From here to `severity`, derived from the job's analysis and its run's review.
    sa.Column("key_frame", sa.Integer),
    sa.Column("model", sa.Text),
    sa.Column("lesion_count", sa.Integer),
    sa.Column("worst_ds_percent", sa.Double),
    sa.Column("occlusion_count", sa.Integer),
    # Stenoses that a raised `min_ds_percent` kept out of the results.
    sa.Column("left_out_count", sa.Integer),
    sa.Column("severity", sa.Double),
    sa.Column("folder", sa.Text),
    # The kinds of object that have been rendered, even those that came to no object.
    sa.Column("kinds_made", sa.JSON),
    # The job that keeps the objects of the study's report that this one last waited for.
    sa.Column("reported_with", sa.Integer),
    # The last edit of its run that the derived columns include, and who made those that stand.
    sa.Column("last_edit_id", sa.Integer),
    sa.Column("reviewed_by", sa.Text),
    # See `storage.records.reviews`.
    sa.Column("signature_id", sa.Integer),
    sa.Index("jobs_in_turn", "state", "priority", "id"),
    sa.Index("jobs_by_state", "state", "id"),
    sa.Index("jobs_by_instance", "instance_id"),
    sa.Index("jobs_by_finish", "finished_at"),
)

# Apart from the jobs, so that no list loads a record.
analyses = sa.Table(
    "analyses",
    metadata,
    sa.Column(
        "job_id",
        sa.Integer,
        sa.ForeignKey("jobs.id", ondelete="CASCADE"),
        primary_key=True,
        autoincrement=False,
    ),
    # A migration clears this to have the job's columns and lesions derived again.
    _required("is_indexed", sa.Boolean),
    _required("record"),
    sa.Index("analyses_to_index", "is_indexed"),
)

LESION_FACTS = ("uid", "frame", "kind", "site", "artery", "segment", "review")
LESION_FIGURES = (
    *("score", "x0", "y0", "x1", "y1", "ds_percent"),
    *("mld_px", "reference_px", "length_px", "mld_mm", "reference_mm", "length_mm"),
)

lesions = _table(
    "lesions",
    _parent("job_id", "jobs"),
    _required("number", sa.Integer),
    *(sa.Column(name, sa.Double) for name in LESION_FIGURES),
    sa.Column("artery", sa.Text),
    sa.Column("segment", sa.Text),
    # The lesion's id in its analysis. Null where the job has no record.
    sa.Column("uid", sa.Text),
    sa.Column("frame", sa.Integer),
    sa.Column("kind", sa.Text),
    sa.Column("site", sa.Text),
    sa.Column("severity", sa.Double),
    sa.Column("review", sa.Text),
    sa.Index("lesions_by_job", "job_id"),
)

# See `storage.edits`.
edits = _table(
    "edits",
    _parent("instance_id", "instances"),
    _required("record"),
    sa.Index("edits_by_instance", "instance_id"),
)

signatures = _table(
    "signatures",
    _parent("study_key", "studies"),
    _required("name"),
    _required("at", Time),
    sa.Index("signatures_by_study", "study_key"),
)

# See `storage.records.worklist`.
worklist = sa.Table(
    "worklist",
    metadata,
    sa.Column(
        "study_key",
        sa.Integer,
        sa.ForeignKey("studies.id", ondelete="CASCADE"),
        primary_key=True,
        autoincrement=False,
    ),
    _required("is_done", sa.Boolean),
    _required("mildness", sa.Double),
    _required("newest_id", sa.Integer),
    sa.Index("worklist_in_turn", "is_done", "mildness", "newest_id"),
)

# Triggers on `instances` and `jobs` add to this. With no key, no writer waits for another here.
changed_studies = sa.Table(
    "changed_studies",
    metadata,
    sa.Column("study_key", sa.Integer),
    sa.Index("changed_studies_by_key", "study_key"),
)

UNMADE = ""
"""The UIDs and file name of a result that stands in for objects not yet rendered."""

results = _table(
    "results",
    _parent("job_id", "jobs"),
    _required("kind"),
    _required("sop_class_uid"),
    _required("sop_instance_uid"),
    _required("series_instance_uid"),
    _required("file_name"),
    # Set when its run was corrected. It has no file any more, and is never sent again.
    sa.Column("withdrawn_at", Time),
    sa.Index("results_by_job", "job_id"),
    sa.Index("results_by_uid", "sop_instance_uid"),
)

deliveries = _table(
    "deliveries",
    _parent("result_id", "results"),
    _required("peer"),
    _required("priority", sa.Integer),
    _required("state"),
    sa.Column("reason", sa.Text),
    _required("attempts", sa.Integer),
    sa.Column("owner", sa.Text),
    # When it is next tried; while it has an owner, when the lease ends.
    _required("due_at", Time),
    # How often the peer has stored it, and the requests for commitment since, parted by spaces.
    sa.Column("sends", sa.Integer, nullable=False, server_default="0"),
    sa.Column("transaction_uid", sa.Text),
    _required("created_at", Time),
    sa.Column("sent_at", Time),
    sa.Column("committed_at", Time),
    sa.Index("deliveries_in_turn", "state", "peer", "priority", "attempts", "id"),
    sa.Index("deliveries_by_result", "result_id", "peer", unique=True),
)

# See `storage.queue.reports`. A version's number outlives the job that kept its objects.
reports = sa.Table(
    "reports",
    metadata,
    sa.Column(
        "study_key",
        sa.Integer,
        sa.ForeignKey("studies.id", ondelete="CASCADE"),
        primary_key=True,
        autoincrement=False,
    ),
    sa.Column("version", sa.Integer, primary_key=True, autoincrement=False),
    _required("job_id", sa.Integer),
    _required("content"),
    sa.Column("withdrawn_at", Time),
)

peers = sa.Table(
    "peers",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    _required("failures", sa.Integer),
    sa.Column("problem", sa.Text),
    sa.Column("retry_at", Time),
    sa.Column("reached_at", Time),
    # See `storage.queue.roster`.
    sa.Column("title", sa.Text),
    sa.Column("place", sa.Text),
    sa.Column("removed_at", Time),
)

nodes = sa.Table(
    "nodes",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    _required("started_at", Time),
    _required("seen_at", Time),
    _required("details", sa.JSON),
    _required("reload_wanted", sa.Boolean),
    sa.Column("reload_problem", sa.Text),
)

# Running totals, so that status never counts the history.
totals = sa.Table(
    "totals",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    _required("value", sa.BigInteger),
)

audit = _table(
    "audit",
    _required("at", Time),
    _required("actor"),
    _required("action"),
    sa.Column("job_id", sa.Integer),
    _required("detail"),
    sa.Index("audit_by_job", "job_id"),
)

# See `storage.records.people`.
users = _table(
    "users",
    _required("login"),
    _required("name"),
    _required("role"),
    # Null while the account is closed.
    sa.Column("password_hash", sa.Text),
    _required("created_at", Time),
    sa.Index("users_by_login", "login", unique=True),
)

tokens = _table(
    "tokens",
    _parent("user_id", "users"),
    _required("label"),
    _required("digest"),
    _required("created_at", Time),
    sa.Index("tokens_by_digest", "digest", unique=True),
)

# See `storage.erasure`.
erasures = _table("erasures", _required("mark"), _required("is_scrubbed", sa.Boolean))

backfills = sa.Table(
    "backfills",
    metadata,
    sa.Column("study_hash", sa.Text, primary_key=True),
    sa.Column("peer", sa.Text, primary_key=True),
    _required("destinations", sa.JSON),
    _required("is_done", sa.Boolean),
    _required("arrived", sa.Integer),
    _required("names_originator", sa.Boolean),
    _required("asked_at", Time),
    # Set while a C-MOVE may still bring objects.
    sa.Column("expected_until", Time),
    sa.Index("backfills_expected", "expected_until"),
    sa.Index("backfills_named", "peer", "names_originator"),
)

# With PostgreSQL, one row: a random mark that the data folder holds too.
data_folder = sa.Table(
    "data_folder",
    metadata,
    sa.Column("mark", sa.Text, primary_key=True),
    # See `storage.postgres.adopt_if_restored`.
    sa.Column("origin", sa.Text),
)
