"""Moves jobs through a store by hand."""

import uuid
from dataclasses import replace
from datetime import timedelta

from dicom_node import records
from engine.findings import Analysis
from harness.findings import lesion_at
from storage import schema
from storage.queue import intake, jobs, outbox
from storage.queue.intake import Instance
from storage.queue.jobs import Completion, Order

TO_PACS = Order(destinations={"PACS": ("seg", "sr")})
FOUND = Analysis("analysed", None, 2, (replace(lesion_at(32, 32, 70), frame_index=2),), model="m 1")
SKIPPED = Analysis("skipped", "no contrast", model="m 1")
NOT_READ = Analysis("failed", "unreadable")


def arrive(store, uid="1.1", order=TO_PACS, content=b"pixels", **about):
    partial = store.spool.partial("test")
    partial.write_bytes(content)
    about = {"study_uid": "9.1", "patient_id": "P1", "size_bytes": len(content)} | about
    return intake.admit(store, Instance(uid, content.hex(), **about), "PACS", partial, order)


def write_objects(store, kinds):
    """A partial folder, and the rows of the objects in it."""
    folder = store.spool.partial("test")
    folder.mkdir()
    results = []
    for kind in kinds:
        uid = uuid.uuid4().hex
        (folder / f"{kind}.dcm").write_text(uid)
        uids = {"sop_class_uid": "1", "series_instance_uid": "2", "sop_instance_uid": uid}
        results.append({"kind": kind, "file_name": f"{kind}.dcm"} | uids)
    return folder, results


def complete(store, job, analysis=FOUND):
    kinds = ("seg", "sr")
    folder, results = write_objects(store, kinds if analysis.status == "analysed" else ())
    completion = Completion(analysis.status, records.entry(analysis), kinds, results)
    return jobs.finish(store, job, completion, folder)


def analyse(store, analysis=FOUND):
    job = jobs.claim(store, "node")
    assert complete(store, job, analysis)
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
