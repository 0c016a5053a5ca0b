import tempfile
from contextlib import closing
from datetime import timedelta
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from harness.queue import arrive, complete, deliver, let_time_pass
from storage import retention
from storage.queue import jobs, outbox
from storage.queue.states import DELIVERY_MOVES, JOB_MOVES
from storage.store import Store

MOVES = ["arrive", "claim", "finish", "crash", "expire", "send", "busy", "tidy"]


def forbid_other_moves(store):
    """Has the database itself refuse a change of state that the tables do not list."""
    with store.transaction() as db:
        for table, moves in (("jobs", JOB_MOVES), ("deliveries", DELIVERY_MOVES)):
            listed = {f"'{a} {b}'" for m in moves.values() for a in m.sources for b in m.targets}
            db.exec_driver_sql(
                f"CREATE TRIGGER only_{table} BEFORE UPDATE OF state ON {table} "
                f"WHEN old.state || ' ' || new.state NOT IN ({', '.join(listed)}) "
                "BEGIN SELECT raise(ABORT, 'no such move'); END"
            )


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.lists(st.tuples(st.sampled_from(MOVES), st.integers(0, 2)), min_size=15, max_size=40))
def test_in_any_order_of_events_each_run_delivers_one_set(events):
    with tempfile.TemporaryDirectory() as folder, closing(Store(Path(folder))) as store:
        forbid_other_moves(store)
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
