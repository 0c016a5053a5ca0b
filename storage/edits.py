"""The edits of a run's review, as text that storage never reads.

They belong to the run, not to a job. So they outlive a re-analysis, follow the run to a corrected
patient, and are erased with it.
"""

from functools import cache
from typing import Any

import sqlalchemy as sa

from storage.schema import Row, edits, instances, jobs


def of_job(db: sa.Connection, job_id: int) -> list[Row]:
    """Oldest first. A hand measurement has none."""
    query = sa.select(edits).where(edits.c.instance_id.in_(copies(db, job_id)))
    return list(db.execute(query.order_by(edits.c.id)))


def copies(db: sa.Connection, job_id: int) -> list[int]:
    """The ids of the objects that share a whole analysis's review: its own, and uploads of it."""
    return list(db.scalars(_copies(), {"job_id": job_id}))


@cache
def _copies() -> sa.Select[Any]:
    twin = instances.alias()
    is_upload_of_it = sa.and_(
        twin.c.sop_instance_uid + "" == sa.func.nullif(instances.c.sop_instance_uid, ""),
        twin.c.version.is_(None) | instances.c.version.is_(None),
    )
    return sa.select(twin.c.id).where(
        jobs.c.id == sa.bindparam("job_id"),
        jobs.c.origin != "measure",
        instances.c.id == jobs.c.instance_id,
        twin.c.study_key == instances.c.study_key,
        (twin.c.id == instances.c.id) | is_upload_of_it,
    )
