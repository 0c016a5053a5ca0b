"""The edits of a run's review, as text that storage never reads.

They belong to the run, not to a job. So they outlive a re-analysis, follow the run to a corrected
patient, and are erased with it.
"""

from typing import Any

import sqlalchemy as sa

from storage.schema import edits, instances, jobs


def of_job(job_id: int) -> sa.Select[Any]:
    """Oldest first. A hand measurement has none."""
    return sa.select(edits).where(edits.c.instance_id.in_(copies(job_id))).order_by(edits.c.id)


def copies(job_id: int) -> sa.Select[Any]:
    """The ids of the objects that share a whole analysis's review: its own, and uploads of it."""
    job, own, twin = jobs.alias(), instances.alias(), instances.alias()
    is_upload_of_it = sa.and_(
        twin.c.sop_instance_uid + "" == sa.func.nullif(own.c.sop_instance_uid, ""),
        twin.c.version.is_(None) | own.c.version.is_(None),
    )
    return sa.select(twin.c.id).where(
        job.c.id == job_id,
        job.c.origin != "measure",
        own.c.id == job.c.instance_id,
        twin.c.study_key == own.c.study_key,
        (twin.c.id == own.c.id) | is_upload_of_it,
    )
