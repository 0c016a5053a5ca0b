"""Moves jobs through a store by hand."""

import uuid
from datetime import timedelta

from storage import schema
from storage.queue import intake, jobs, outbox
from storage.queue.intake import Instance
from storage.queue.jobs import Completion, Order

TO_PACS = Order(destinations={"PACS": ("seg", "sr")})
LESION = dict.fromkeys(schema.LESION_FIGURES, 1.0) | {"ds_percent": 70.0}


def arrive(store, uid="1.1", order=TO_PACS, content=b"pixels", **about):
    partial = store.spool.partial("test")
    partial.write_bytes(content)
    about = {"study_uid": "9.1", "patient_id": "P1", "size_bytes": len(content)} | about
    return intake.admit(store, Instance(uid, content.hex(), **about), "PACS", partial, order)


def complete(store, job, state="analysed"):
    folder = store.spool.partial("test")
    folder.mkdir()
    results = []
    for kind in ("seg", "sr") if state == "analysed" else ():
        (folder / f"{kind}.dcm").write_text(kind)
        uids = {
            "sop_class_uid": "1",
            "series_instance_uid": "2",
            "sop_instance_uid": uuid.uuid4().hex,
        }
        results.append({"kind": kind, "file_name": f"{kind}.dcm"} | uids)
    lesions = [LESION] if results else []
    return jobs.finish(store, job, Completion(state, None, 3, "m 1", lesions, results), folder)


def analyse(store, state="analysed"):
    job = jobs.claim(store, "node")
    assert complete(store, job, state)
    return job.id


def deliver(store, verdict="delivered", peer="PACS"):
    batch = outbox.claim(store, peer, "node")
    for delivery in batch:
        outbox.settle(store, delivery, verdict)
    return batch


def let_time_pass(store):
    """Ends every wait and lease."""
    past = schema.now() - timedelta(seconds=1)
    with store.transaction() as db:
        db.execute(schema.jobs.update().values(due_at=past))
        db.execute(schema.deliveries.update().values(due_at=past))
        db.execute(schema.peers.update().values(retry_at=past))
