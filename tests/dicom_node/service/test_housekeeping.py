from contextlib import closing
from datetime import timedelta

from dicom_node.config import load_config
from dicom_node.service import housekeeping
from dicom_node.service.operations import open_store
from harness.node import files_in, running_node, write_config
from harness.pacs import Pacs, wait_until
from harness.queue import SKIPPED, analyse, arrive
from storage.records import history
from storage.schema import now


def test_a_running_node_does_its_chores(tmp_path):
    for day in ("01", "02", "03.partial"):
        (tmp_path / "backups" / f"angionode-2020-01-{day}").mkdir(parents=True)
    (tmp_path / "backups" / "not ours").mkdir()
    chores = {"keep_days": 0, "echo_minutes": 0.01, "backup_dir": "backups", "backups_kept": 2}
    with Pacs() as pacs:
        path = write_config(
            tmp_path, peers=[pacs.peer()], workers={"count": 0}, housekeeping=chores
        )
        with closing(open_store(load_config(path))) as store:
            arrive(store)
            analyse(store, SKIPPED)
        with running_node(path=path) as node:
            wait_until(lambda: not files_in(node.store))
            wait_until(lambda: node.operations("test").status().peers["PACS"].reached_at)
            wait_until(lambda: history.search_audit(node.store, "backup").rows)
            wait_until(lambda: len(list((tmp_path / "backups").iterdir())) == 3)
    kept = sorted(path.name for path in (tmp_path / "backups").iterdir())
    assert kept == ["angionode-2020-01-02", now().strftime("angionode-%Y-%m-%d"), "not ours"]


def test_a_late_chore_still_runs_once(tmp_path, monkeypatch):
    runs = []

    def sweep(*_):
        runs.append(now())

    monkeypatch.setattr(housekeeping, "sweep", sweep)
    config = load_config(write_config(tmp_path))
    with closing(open_store(config)) as store:
        chores = housekeeping.Housekeeping(store, lambda: config)
        chores.start()
        chores.scheduler.modify_job("sweep", next_run_time=now() - timedelta(hours=30.5))
        wait_until(lambda: chores.scheduler.get_job("sweep").next_run_time > now())
        chores.scheduler.shutdown()
    assert len(runs) == 1


def test_a_node_s_chores_and_backups_go_on_after_its_clock_was_a_year_ahead(tmp_path):
    chores = {"backup_dir": "backups", "backups_kept": 1}
    ahead = now() + timedelta(days=365)
    (tmp_path / "backups" / ahead.strftime(housekeeping.BACKUP_NAME)).mkdir(parents=True)
    with running_node(tmp_path, workers={"count": 0}, housekeeping=chores) as node:
        scheduler = node._housekeeping.scheduler
        scheduler.modify_job("retain", next_run_time=ahead)
        wait_until(lambda: history.search_audit(node.store, "backup").rows)
        wait_until(lambda: scheduler.get_job("retain").next_run_time < now() + timedelta(days=1))
    assert len(list((tmp_path / "backups").iterdir())) == 2
