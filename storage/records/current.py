"""Which job stands for a run. Every list, study and export asks here."""

from functools import cache

import sqlalchemy as sa

from storage.queue.superseded import is_superseded
from storage.schema import instances, jobs


@cache
def is_current() -> sa.ColumnElement[bool]:
    """Whether the enclosing query's job, joined to its instance, is the one that its run counts by.

    A run is the objects with one SOP Instance UID in one study of one patient, whether received
    or uploaded. It counts by its latest whole analysis, or else by its latest job: one that waits,
    is held or failed hides no earlier finding. A hand measurement never counts.

    A corrected run has moved, jobs and all. One that is superseded does not count, here as in its
    study's report. An upload supersedes nothing, as anyone may have edited its header.
    """
    other, twin = jobs.alias(), instances.alias()
    is_whole = other.c.origin != "measure"
    outranks = sa.tuple_(_has_ended(other), other.c.id) > sa.tuple_(_has_ended(jobs), jobs.c.id)
    again = sa.exists().where(other.c.instance_id == jobs.c.instance_id, is_whole, outranks)
    as_twin = sa.exists().where(
        twin.c.sop_instance_uid == sa.func.nullif(instances.c.sop_instance_uid, ""),
        # As an expression it cannot tempt the planner away from the index by UID.
        twin.c.study_key + 0 == instances.c.study_key,
        other.c.instance_id == twin.c.id,
        is_whole,
        outranks,
        ~is_superseded(twin),
    )
    return (jobs.c.origin != "measure") & ~again & ~as_twin & ~is_superseded()


def _has_ended(job: sa.FromClause) -> sa.ColumnElement[bool]:
    """The engine saw the run, unlike one that a rule skipped or an administrator dismissed."""
    return job.c.model.is_not(None) & (job.c.state + "").in_(("analysed", "skipped"))
