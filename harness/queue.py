"""Moves jobs through a store by hand."""

import hashlib
import uuid
from dataclasses import fields, replace
from datetime import datetime, timedelta
from unittest import mock

from dicom_node import records
from engine.findings import Analysis
from harness.findings import lesion_at
from storage import schema
from storage.queue import fingerprints, intake, jobs, outbox, renderings
from storage.queue.fingerprints import Fingerprint
from storage.queue.intake import Instance
from storage.queue.jobs import Completion, Order
from storage.spool import remove

TO_PACS = Order(destinations={"PACS": ("seg", "sr")})
FOUND = Analysis("analysed", None, 2, (replace(lesion_at(32, 32, 70), frame_index=2),), model="m 1")
SKIPPED = Analysis("skipped", "no contrast", model="m 1")
NOT_READ = Analysis("failed", "unreadable")


def arrive(
    store, uid="1.1", order=TO_PACS, content=b"pixels", encoding=None, scale=1, peers=None, **about
):
    """With an `encoding`, nothing is known of the pixels until `compare` has decoded them."""
    partial = store.spool.partial("test")
    partial.write_bytes(content)
    about = {"study_uid": "9.1", "patient_id": "P1", "size_bytes": len(content)} | about
    instance = Instance(
        uid,
        _digest(content, encoding, scale, sorted(about.items())),
        encoded_digest=_digest(content, encoding),
        pixel_digest=None if encoding else _digest(content),
        subject_digest=_digest(sorted(about.items())),
        geometry_digest=_digest(scale),
        **about,
    )
    return intake.admit(store, instance, "PACS", partial, order, peers)


def turn_away(store, uid="1.1", scale=1, **about):
    about = {"study_uid": "9.1", "patient_id": "P1"} | about
    instance = Instance(uid, geometry_digest=_digest(scale), **about)
    return intake.skip(store, instance, "PACS", "skipped by a rule")


def decode(store, run):
    known = store.row(schema.instances.select().filter_by(id=run.id))
    digests = {x.name: getattr(known, x.name) for x in fields(Fingerprint)}
    digests["pixel_digest"] = _digest(store.spool.path(run.file).read_bytes())
    fingerprints.put(store, run, Fingerprint(**digests))


def compare(store, job):
    """What a worker does first with a job that is in doubt."""
    for run in intake.to_compare(store, job):
        decode(store, run)
    return intake.resolve(store, job)


def _digest(*values):
    return hashlib.sha256(repr(values).encode()).hexdigest()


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


def render(store):
    rendering = renderings.claim(store, "node")
    folder, results = write_objects(store, sorted(rendering.kinds))
    is_kept = renderings.finish(store, rendering, results, folder)
    remove(folder)
    return is_kept


def deliver(store, verdict="delivered", peer="PACS"):
    batch = outbox.claim(store, peer, "node")
    for delivery in batch:
        outbox.settle(store, delivery, verdict)
    return batch


def clock_ahead(step):
    """Sets the store's clock within a `with` block."""

    class Clock(datetime):
        @classmethod
        def now(cls, zone):
            return datetime.now(zone) + step

    return mock.patch.object(schema, "datetime", Clock)


def let_time_pass(store):
    """Ends every wait and lease."""
    past = schema.now() - timedelta(seconds=1)
    with store.transaction() as db:
        db.execute(schema.jobs.update().values(due_at=past))
        db.execute(schema.deliveries.update().values(due_at=past))
        db.execute(schema.peers.update().values(retry_at=past))
