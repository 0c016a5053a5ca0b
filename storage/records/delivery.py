"""Where a job's results have got to, as columns for a list of jobs."""

from typing import Any

import sqlalchemy as sa

from storage.queue.outbox import exists_for_job
from storage.queue.states import OPEN_DELIVERIES, WAITING_DELIVERIES
from storage.schema import deliveries, jobs, peers, results


def columns() -> list[sa.ColumnElement[Any]]:
    waiting, failed = exists_for_job(*WAITING_DELIVERIES), exists_for_job("failed")
    delivered = exists_for_job("delivered")
    word = sa.case(
        (failed, "not delivered"),
        (waiting, "waiting"),
        (delivered & exists_for_job("cancelled"), "partly delivered"),
        (delivered, "delivered"),
        (jobs.c.state == "analysed", "not sent"),
    )
    return [
        waiting.label("delivery_waiting"),
        failed.label("delivery_failed"),
        word.label("delivery"),
        _note().label("delivery_note"),
    ]


def _note() -> sa.ScalarSelect[Any]:
    """The peer and the reason of the delivery that most needs attention."""
    state = deliveries.c.state + ""  # See `exists_for_job`.
    reason = sa.case(
        (state == "failed", deliveries.c.reason),
        (state == "uncommitted", "it has yet to confirm that it keeps them"),
        else_=sa.func.coalesce(peers.c.problem, deliveries.c.reason),
    )
    return (
        sa.select(deliveries.c.peer + sa.func.coalesce(": " + reason, ""))
        .select_from(results.join(deliveries).outerjoin(peers, peers.c.name == deliveries.c.peer))
        .where(results.c.job_id == jobs.c.id, state.in_(OPEN_DELIVERIES))
        .order_by(state != "failed", reason.is_(None), deliveries.c.id)
        .limit(1)
        .scalar_subquery()
    )
