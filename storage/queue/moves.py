"""The only updates that change a state. Each passes over rows that the move cannot start from."""

import sqlalchemy as sa

from storage.queue.states import DELIVERY_MOVES, JOB_MOVES, DeliveryState, JobState, Move
from storage.schema import deliveries, jobs


def move_job(name: str, target: JobState) -> sa.Update:
    return _update(jobs, JOB_MOVES[name], target)


def move_delivery(name: str, target: DeliveryState) -> sa.Update:
    return _update(deliveries, DELIVERY_MOVES[name], target)


def _update(table: sa.Table, move: Move, target: str) -> sa.Update:
    if target not in move.targets:
        raise ValueError(f"this move of {table.name} ends in one of {move.targets}, not {target}")
    return table.update().where(table.c.state.in_(move.sources)).values(state=target)
