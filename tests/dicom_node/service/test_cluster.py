"""Two nodes and a worker, each a process, on one PostgreSQL queue and one data folder."""

import subprocess
from collections import Counter
from contextlib import ExitStack

import psutil

from harness import scripted
from harness.node import SCRIPTED, NodeProcess, all_jobs, settled
from harness.pacs import Pacs, send, tiny_run, wait_until
from harness.postgres import PASSWORD, running_postgres
from storage import schema
from storage.queue import nodes


def end_leases(store, owner):
    """As if the lease's half a minute had passed."""
    with store.transaction() as db:
        for table in (schema.jobs, schema.deliveries):
            db.execute(table.update().filter_by(owner=owner).values(due_at=schema.now()))


def start_worker(stack, node):
    command = [*SCRIPTED, "worker", "--config", str(node.path)]
    log = stack.enter_context(node.log.open("ab"))
    worker = psutil.Popen(command, cwd=scripted.ROOT, stderr=log, stdout=subprocess.DEVNULL)
    stack.callback(worker.wait)
    stack.callback(worker.terminate)


def test_nothing_is_lost_or_doubled_when_a_node_is_killed_at_work(tmp_path):
    with ExitStack() as stack:
        postgres, pacs = stack.enter_context(running_postgres()), stack.enter_context(Pacs())
        shared = {"data_dir": tmp_path / "data", "database_url": postgres.url}
        doomed, survivor = (
            NodeProcess.configured(tmp_path / name, peers=[pacs.peer()], **shared) for name in "ab"
        )
        start_worker(stack, survivor)
        stack.enter_context(doomed), stack.enter_context(survivor)
        store = stack.enter_context(survivor.store())
        wait_until(lambda: sum(node.details["workers"] for node in nodes.alive(store)) == 3)
        (name,) = (node.name for node in nodes.alive(store) if f":{doomed.port}" in node.name)

        runs = [tiny_run(tmp_path / "run.dcm", "slow" if n >= 3 else None) for n in range(8)]
        for run in runs:
            assert (send(doomed.port, run), send(survivor.port, run)) == (0, 0)
        wait_until(lambda: len({job.owner for job in all_jobs(store)[3:]} - {None}) == 3)
        doomed.kill()
        end_leases(store, name)
        finished = settled(store)

    assert [job.state for job in finished] == ["analysed"] * len(runs)
    assert sum(job.interruptions for job in finished) == 1
    for modality in ("SR", "SEG"):
        studies = Counter(result.StudyInstanceUID for result in pacs.of_modality(modality))
        assert studies == Counter(run.StudyInstanceUID for run in runs)
    assert all(len(set(offers)) == 1 for offers in pacs.offers.values())
    assert not any(PASSWORD in node.log.read_text() for node in (doomed, survivor))
