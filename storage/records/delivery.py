"""Where a job's results have got to, for lists of jobs and of studies."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from storage.queue.outbox import exists_for_job, is_owed
from storage.queue.states import OPEN_DELIVERIES, STUDY, WAITING_DELIVERIES
from storage.records.current import is_current
from storage.schema import deliveries, instances, jobs, peers, results
from storage.store import Store

REPORTED = "in its study's report"


def columns() -> list[sa.ColumnElement[Any]]:
    waiting, failed = exists_for_job(*WAITING_DELIVERIES), exists_for_job("failed")
    delivered = exists_for_job("delivered")
    word = sa.case(
        (failed, "not delivered"),
        (waiting, "waiting"),
        (delivered & exists_for_job("cancelled"), "partly delivered"),
        (delivered, "delivered"),
        (jobs.c.reported_with.is_not(None), REPORTED),
        (jobs.c.state == "analysed", "not sent"),
    )
    return [
        waiting.label("delivery_waiting"),
        failed.label("delivery_failed"),
        word.label("delivery"),
        _note().label("delivery_note"),
    ]


def of_studies(store: Store, study_keys: Sequence[int]) -> dict[int, tuple[str, str | None]]:
    """One word and note for each study with results: the worst of its runs'."""
    found: dict[int, dict[str, str | None]] = {}
    for job in store.rows(
        sa.select(instances.c.study_key, *columns())
        .join_from(jobs, instances)
        # As an expression the state cannot tempt the planner away from the index by study.
        .where(instances.c.study_key.in_(study_keys), jobs.c.state + "" == "analysed")
        .where(is_current() | exists_for_job(*OPEN_DELIVERIES))
    ):
        found.setdefault(job.study_key, {})[job.delivery] = job.delivery_note
    return {key: _worst(notes) for key, notes in found.items()}


def _worst(notes: dict[str, str | None]) -> tuple[str, str | None]:
    for word in ("not delivered", "waiting"):
        if word in notes:
            return word, notes[word]
    words = notes.keys() - {REPORTED} or notes.keys()
    return (next(iter(words)) if len(words) == 1 else "partly delivered"), None


def _note() -> sa.ScalarSelect[Any]:
    """The peer and the reason of the delivery that most needs attention."""
    state = deliveries.c.state + ""  # See `exists_for_job`.
    reason = sa.case(
        (state.in_(("failed", "cancelled")), deliveries.c.reason),
        (state == "uncommitted", "it has yet to confirm that it keeps them"),
        else_=sa.func.coalesce(
            peers.c.problem,
            deliveries.c.reason,
            sa.case((results.c.kind == STUDY, "the study's report follows its last run")),
        ),
    )
    return (
        sa.select(deliveries.c.peer + sa.func.coalesce(": " + reason, ""))
        .select_from(results.join(deliveries).outerjoin(peers, peers.c.name == deliveries.c.peer))
        .where(results.c.job_id == jobs.c.id, is_owed())
        .order_by(state != "failed", reason.is_(None), deliveries.c.id)
        .limit(1)
        .scalar_subquery()
    )
