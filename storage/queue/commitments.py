"""Storage commitment: the requests that are open, and what follows from a peer's report."""

from collections.abc import Collection, Mapping, Sequence
from datetime import timedelta
from typing import Any

import sqlalchemy as sa

from storage import audit
from storage.queue import outbox
from storage.queue.moves import move_delivery
from storage.queue.peers import back_off_s
from storage.queue.states import DeliveryState
from storage.schema import Row, deliveries, now
from storage.store import Store

MAX_SENDS = 3
# The Failure Reasons of PS3.3 C.14.1.1. After any other, the object is sent again.
ASK_AGAIN = (0x0213, 0x0131)
"""Resource limitation, and duplicate transaction UID."""
GIVE_UP = (0x0122, 0x0119)
"""SOP class not supported, and class-instance conflict."""
RESEND_DOUBLINGS = 4
"""The first wait is then 16 s, since a PACS may not find what it has yet to index."""


def note_request(store: Store, batch: Sequence[Row], transaction_uid: str, wait_s: float) -> None:
    """It is made again if no report comes within `wait_s`, and stays open all the same."""
    earlier = sa.func.coalesce(deliveries.c.transaction_uid + " ", "")
    change = {"transaction_uid": earlier + transaction_uid, "owner": None, "due_at": _after(wait_s)}
    with store.transaction() as db:
        db.execute(deliveries.update().where(_still_uncommitted(batch)).values(change))


def ask_later(store: Store, batch: Sequence[Row], reason: str | None, longest_s: float) -> None:
    """After a request that the peer did not take."""
    wait_s = back_off_s(1 + min(len(_requests(delivery)) for delivery in batch), longest_s)
    with store.transaction() as db:
        change = {"reason": reason, "due_at": _after(wait_s)}
        db.execute(deliveries.update().where(_still_uncommitted(batch)), change)


def take_report(
    store: Store,
    peer_names: Collection[str],
    transaction_uid: str,
    committed: Collection[str],
    failed: Mapping[str, int],
    longest_s: float,
) -> None:
    """By SOP Instance UID; `failed` has each one's Failure Reason."""
    asked = outbox.detailed().where(
        deliveries.c.state == "uncommitted", deliveries.c.peer.in_(peer_names)
    )
    with store.transaction() as db:
        for delivery in db.execute(asked).all():
            state: DeliveryState
            uid = delivery.sop_instance_uid
            if uid in committed and uid not in failed:
                state, change = "delivered", {"reason": None, "committed_at": now()}
                audit.record(db, delivery.peer, "committed", delivery.job_id, delivery.kind)
            # A failure may be about the time before the object was sent again.
            elif uid in failed and transaction_uid in _requests(delivery):
                state, change = _after_failure(delivery, failed[uid], longest_s)
            else:
                continue
            answered = move_delivery("commit", state).filter_by(id=delivery.id)
            db.execute(answered, change | {"owner": None})
    store.delivery_bell.ring()


def _after_failure(
    delivery: Row, code: int, longest_s: float
) -> tuple[DeliveryState, dict[str, Any]]:
    state: DeliveryState
    if code in ASK_AGAIN:
        state, failures = "uncommitted", len(_requests(delivery))
    else:
        state = "failed" if code in GIVE_UP or delivery.sends >= MAX_SENDS else "pending"
        failures = delivery.sends + RESEND_DOUBLINGS
    reason = f"The peer took the object, but would not commit to keeping it ({code:04X})."
    return state, {"reason": reason, "due_at": _after(back_off_s(failures, longest_s))}


def _requests(delivery: Row) -> list[str]:
    return (delivery.transaction_uid or "").split()


def _still_uncommitted(batch: Sequence[Row]) -> sa.ColumnElement[bool]:
    return (deliveries.c.state == "uncommitted") & deliveries.c.id.in_([x.id for x in batch])


def _after(wait_s: float) -> Any:
    return now() + timedelta(seconds=wait_s)
