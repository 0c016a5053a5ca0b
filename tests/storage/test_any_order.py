import tempfile
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from harness.queue import arrive, complete, deliver, let_time_pass
from storage import retention
from storage.queue import jobs, outbox
from storage.store import Store

MOVES = ["arrive", "claim", "finish", "crash", "expire", "send", "busy", "tidy"]


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.lists(st.tuples(st.sampled_from(MOVES), st.integers(0, 2)), min_size=15, max_size=40))
def test_in_any_order_of_events_each_run_delivers_one_set(events):
    with tempfile.TemporaryDirectory() as folder, closing(Store(Path(folder))) as store:
        admitted, claims, sent = set(), [], set()

        def send(verdict):
            for delivery in deliver(store, verdict):
                assert store.spool.path(f"{delivery.folder}/{delivery.file_name}").exists()
                if verdict == "delivered":
                    sent.add((delivery.job_id, delivery.kind, delivery.sop_instance_uid))

        for move, number in events:
            if move == "arrive":
                admitted.add((number, arrive(store, f"1.{number}").job_id))
            elif move == "claim" and (job := jobs.claim(store, f"node {number}")):
                assert store.spool.path(job.file).exists()
                claims.append(job)
            elif move == "finish" and claims:
                # Claims that were lost or used up try too.
                complete(store, claims[number % len(claims)])
            elif move == "crash":
                jobs.recover(store, f"node {number}")
                outbox.claim(store, "PACS", "a node that then dies")
            elif move == "expire":
                let_time_pass(store)
                jobs.recover(store)
            elif move in ("send", "busy"):
                send("delivered" if move == "send" else "pending")
            elif move == "tidy":
                retention.apply_retention(store, timedelta(0))
                retention.sweep_orphans(store, timedelta(0))

        let_time_pass(store)
        jobs.recover(store)
        while job := jobs.claim(store, "node"):
            complete(store, job)
        send("delivered")
        assert len(admitted) == len(dict(admitted))
        expected = [(job_id, kind) for _, job_id in admitted for kind in ("seg", "sr")]
        assert sorted(delivery[:2] for delivery in sent) == sorted(expected)
