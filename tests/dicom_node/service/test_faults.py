"""The fault benchmark in short, seeded form."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import psutil
import pytest
import sqlalchemy as sa

from harness.faults import history, large, mutations, storm
from harness.node import CALLER, NodeProcess, memory_bytes
from harness.pacs import send, wait_until
from storage.store import Store


@pytest.mark.parametrize("deliver", ["study", "run"])
def test_nothing_is_lost_or_doubled_in_a_storm(tmp_path, deliver):
    report = storm.run(tmp_path, seed=1, runs=30, kills=4, deliver=deliver)
    assert report.failures == []
    assert report.figures["sends refused with A700"] > 0


def test_every_mutation_has_a_recorded_outcome(tmp_path):
    report = mutations.run(tmp_path, seed=1, count=40)
    assert report.failures == []
    assert min(report.figures["analysed"], report.figures["refused with a status"]) > 5


def test_a_run_larger_than_the_memory_cap_is_received(tmp_path):
    assert large.run(tmp_path, megabytes=150).failures == []


def test_a_node_gives_back_the_memory_of_a_burst_that_met_a_full_disk(tmp_path):
    source = tmp_path / "run.dcm"
    large.write_large_run(source, frames=4)
    with (
        NodeProcess.configured(tmp_path, peers=[CALLER], workers={"count": 0}) as node,
        ThreadPoolExecutor(storm.SENDERS) as pool,
    ):
        assert send(node.port, source) == 0
        before = memory_bytes(node.process, "VmRSS")
        node.process.rlimit(psutil.RLIMIT_FSIZE, (2_000_000, psutil.RLIM_INFINITY))
        assert set(pool.map(partial(send, node.port), [source] * 30)) == {0xA700}
        wait_until(lambda: memory_bytes(node.process, "VmRSS") < before + 15e6, 20)


def test_a_long_history_makes_no_more_work(tmp_path):
    """Counts the steps of SQLite's virtual machine, which unlike a time is exact."""

    def steps(count):
        counted = dict.fromkeys(history.OPERATIONS, 0)

        def on_step():
            counted[name] += 1

        with closing(Store(tmp_path / str(count))) as store:
            history.fill(store, count)
            sa.event.listen(
                store.engine, "checkout", lambda db, *_: db.set_progress_handler(on_step, 1)
            )
            for name, operation in history.OPERATIONS.items():  # noqa: B007
                operation(store)
        return counted

    few, many = steps(100), steps(2000)
    assert all(0 < many[name] < 1.2 * few[name] for name in few), (few, many)
