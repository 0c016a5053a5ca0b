"""A study as a cardiologist reads it: runs and lesions, worst first."""

import math
from dataclasses import dataclass

import sqlalchemy as sa

from storage.records import history
from storage.schema import Row, lesions
from storage.store import Store


@dataclass(frozen=True)
class Study:
    runs: list[Row]
    """Each run's latest whole analysis, worst first."""
    jobs: list[Row]
    """All of them, measurements and earlier analyses included, oldest first."""
    lesions: list[Row]
    """Those of `runs`, worst first. One lesion seen in two runs is listed twice."""

    def jobs_of_run(self, job: Row) -> list[Row]:
        uid = job.sop_instance_uid
        return [
            other
            for other in self.jobs
            if other.instance_id == job.instance_id or (uid and other.sop_instance_uid == uid)
        ]

    def to_judge(self, but_not: int | None = None) -> Row | None:
        """The worst lesion that no one has judged, outside the job with that id."""
        return next((x for x in self.lesions if not x.review and x.job_id != but_not), None)

    def current_of(self, job: Row) -> Row | None:
        """None once the run has moved to another patient."""
        return next((other for other in self.jobs_of_run(job) if other.is_current), None)


def read_study(store: Store, job_id: int) -> Study:
    jobs = history.study_of(store, job_id)
    runs = sorted(
        (job for job in jobs if job.is_current),
        key=lambda job: (
            -(job.severity if job.severity is not None else -math.inf),
            -(job.left_out_count or 0),
            -(job.lesion_count or 0),
            job.state != "analysed",
        ),
    )
    found = (
        sa.select(lesions)
        .where(lesions.c.job_id.in_([run.id for run in runs if run.lesion_count]))
        .order_by(lesions.c.severity.desc(), lesions.c.job_id, lesions.c.number)
    )
    return Study(runs, jobs, store.rows(found))
