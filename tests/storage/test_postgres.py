import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa
from typer.testing import CliRunner

from dicom_node.cli import app
from harness.node import write_config
from harness.postgres import PASSWORD
from harness.programs import free_port
from harness.queue import arrive
from storage import erasure, schema
from storage.errors import StorageError
from storage.queue import jobs, peers
from storage.records import history, worklist
from storage.store import Store


def test_processes_that_start_together_share_the_tables_and_claim_each_job_once(postgres, tmp_path):
    url = postgres.emptied()

    def work(name):
        with closing(Store(tmp_path, url)) as store:
            peers.reached(store, "PACS")
            for number in range(10):
                arrive(store, f"1.{number}")
            return [job.id for job in iter(lambda: jobs.claim(store, name), None)]

    with ThreadPoolExecutor(4) as pool:
        claimed = [job for ids in pool.map(work, "abcd") for job in ids]
    assert sorted(claimed) == list(range(1, 11))


def test_a_database_and_its_data_folder_go_only_with_each_other(postgres, tmp_path):
    url = postgres.emptied()
    Store(tmp_path / "shared", url).close()
    with pytest.raises(StorageError, match="not the data folder of this database"):
        Store(tmp_path / "own", url)
    for other in (None, postgres.emptied()):
        with pytest.raises(StorageError, match="belongs to another database"):
            Store(tmp_path / "shared", other)


@pytest.mark.parametrize("may_extend", [True, False])
def test_an_ordinary_role_searches_and_erases_with_or_without_the_extension(
    postgres, tmp_path, may_extend
):
    role = f"ordinary_{may_extend:d}"
    url = postgres.emptied().replace("//angionode:", f"//{role}:")
    postgres.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")
    postgres.execute(f"GRANT ALL ON SCHEMA public TO {role}")
    if may_extend:
        postgres.execute(f"GRANT CREATE ON DATABASE postgres TO {role}")
    with closing(Store(tmp_path, url)) as store:
        assert store.rows(sa.text("SELECT to_regclass('search_index') IS NOT NULL")) == [
            (may_extend,)
        ]
        job_id = arrive(store, patient_name="Müller").job_id
        worklist.file_changes(store)
        assert [job.id for job in history.search_jobs(store, "MUELL").rows] == [job_id]
        assert [study.job_id for study in worklist.worklist(store).rows] == [job_id]
        erasure.erase_patient(store, "P1", "admin")
        assert history.search_jobs(store, "MUELL").rows == worklist.worklist(store).rows == []
        assert b"mueller" not in postgres.table_bytes()


def test_a_store_carries_on_after_the_server_restarts(postgres, tmp_path):
    with closing(Store(tmp_path, postgres.emptied())) as store:
        job_id = arrive(store).job_id
        postgres.stop()
        postgres.start()
        assert jobs.claim(store, "node").id == job_id


def test_an_erased_patient_leaves_the_files_once_no_other_program_can_see_them(
    postgres, tmp_path, monkeypatch
):
    with closing(Store(tmp_path, postgres.emptied())) as store:
        for number, name in enumerate(("Gone^Soon", "Stays^On", "Stays^Too")):
            arrive(store, f"1.{number}", patient_id=name, patient_name=name)
        postgres.execute("ANALYZE instances, patients")
        with store.engine.connect() as reader, monkeypatch.context() as patch:
            patch.setattr("storage.postgres.SCRUB_WAIT_S", 0.1)
            reader.execution_options(isolation_level="REPEATABLE READ").execute(sa.select(1))
            with pytest.raises(StorageError, match="tries again every hour"):
                erasure.erase_patient(store, "Gone^Soon", "admin")
        assert len(store.rows(schema.patients.select())) == 2
        assert b"Gone^Soon" in postgres.table_bytes()
        erasure.finish(store, None)
        sampled = store.rows(sa.text("SELECT histogram_bounds::text FROM pg_stats"))
        for kept in (postgres.table_bytes(), repr([tuple(x) for x in sampled]).encode()):
            assert b"Stays^On" in kept and b"Gone^Soon" not in kept


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("postgresql://angionode:{password}x@127.0.0.1:{port}/postgres", "authentication failed"),
        ("postgres://angionode:{password}@127.0.0.1:{port}/absent", "does not exist"),
        ("postgresql://angionode:{password}@127.0.0.1:{closed}/postgres", "refused"),
        ("postgresql://angionode@127.0.0.1:{closed}/postgres?password={password}", "refused"),
        ("postgresql://angionode:x@{password}@127.0.0.1:{port}/postgres", "%40"),
        ("postgresql://127.0.0.1:{password}/postgres", "write it as"),
        ("host=127.0.0.1 password={password}", "write it as"),
        ("mysql://angionode:{password}@127.0.0.1:{closed}/postgres", "write it as"),
    ],
)
def test_a_bad_url_is_explained_without_its_password(postgres, tmp_path, url, cause):
    url = url.format(password=PASSWORD, port=postgres.port, closed=free_port())
    (tmp_path / "data" / "runs").mkdir(parents=True)
    path = write_config(tmp_path, database_url=url)
    result = CliRunner().invoke(app, ["status", "--config", str(path)])
    assert isinstance(result.exception, SystemExit)
    assert cause in result.output
    assert PASSWORD not in result.output


def test_a_missing_driver_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(StorageError, match=r"angionode\[postgres\]"):
        Store(tmp_path, f"postgresql://127.0.0.1:{free_port()}/postgres")
