import random
import shutil
from contextlib import closing

import pytest

from harness.queue import analyse, arrive, compare, complete, deliver, write_objects
from storage import audit, backup, erasure, schema
from storage.errors import StorageError
from storage.queue import jobs, outbox
from storage.records import history
from storage.store import Store

GONE = {"patient_id": "ERASE-ME", "patient_name": "Gone^Soon^一丁七", "study_uid": "9.8765"}


@pytest.fixture
def sqlite(tmp_path):
    with closing(Store(tmp_path / "live")) as store:
        yield store


def everything_in(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def assert_no_trace(folder, *more):
    found = everything_in(folder)
    # A search's index holds the name in lower case, in threes, and leaves out a shared start.
    texts = (*GONE.values(), *more, "gone^soon", "erase-me", "丁七")
    assert [text for text in texts if text.encode() in found] == []


def test_erasing_leaves_no_trace_of_the_patient_even_during_an_analysis(store):
    arrive(store, "1.1", patient_id="WRONG-AT-FIRST")
    analyse(store)
    arrive(store, "1.1", **GONE)
    arrive(store, "1.2", **GONE)
    running = jobs.claim(store, "node")
    (store.spool.partial_for_job("killed", running.id) / "sr.dcm").write_text("Gone^Soon")
    other = arrive(store, "1.3", patient_id="SOMEONE-ELSE")
    assert erasure.erase_patient(store, "ERASE-ME", "admin").objects == 2
    assert not complete(store, running)
    assert list(store.spool.names()) == [history.get_job(store, other.job_id).file]
    assert deliver(store) == []
    assert len(history.search_audit(store, "erase").rows) == 2
    for table, count in ((schema.analyses, 0), (schema.patients, 1), (schema.studies, 1)):
        assert len(store.rows(table.select())) == count
    assert_no_trace(store.spool.root, "WRONG-AT-FIRST")


def test_a_patient_whose_only_run_was_corrected_is_in_no_new_backup_and_can_be_erased(
    sqlite, tmp_path
):
    arrive(sqlite, **GONE)
    arrive(sqlite, patient_id="RIGHT")
    backup.back_up(sqlite, tmp_path / "copy")
    assert_no_trace(tmp_path / "copy")
    assert erasure.erase_patient(sqlite, "ERASE-ME", "admin").objects == 0
    assert len(history.search_jobs(sqlite, "right").rows) == 1
    sqlite.close()
    assert_no_trace(sqlite.spool.root)


def test_the_same_id_from_another_issuer_is_another_patient(store):
    arrive(store, "1.1", issuer="A")
    kept = arrive(store, "1.2", issuer="B", study_uid="9.2").job_id
    theirs, _ = write_objects(store, ["sr"])
    with pytest.raises(StorageError, match="--issuer 'A' or --issuer 'B'"):
        erasure.erase_patient(store, "P1", "admin")
    erasure.erase_patient(store, "P1", "admin", "A", whose=lambda _: ("P1", "B"))
    assert [job.id for job in history.search_jobs(store).rows] == [kept]
    assert theirs.exists()


def test_erasing_waits_for_a_copy_that_may_correct_another_run(store):
    arrive(store, encoding="jpeg")
    analyse(store)
    arrive(store, encoding="rle", patient_id="P2")
    with pytest.raises(StorageError, match="job 2 may correct"):
        erasure.erase_patient(store, "P2", "admin")
    compare(store, jobs.claim(store, "node"))
    erasure.erase_patient(store, "P2", "admin")
    assert history.search_jobs(store).rows == []


def test_no_old_copy_of_a_row_stays_in_the_database_file(sqlite):
    """Rows that moved between pages leave copies that deleting them does not overwrite."""
    shuffled = random.Random(0).sample(range(3000), 3000)
    names = [f"<{number:04}{'x' * (number % 40)}>" for number in shuffled]
    deleted = names[1::3] + names[2::3]
    with sqlite.transaction() as db:
        db.execute(schema.patients.insert(), [{"patient_id": x, "issuer": ""} for x in names])
    with sqlite.transaction() as db:
        for name in deleted:
            db.execute(schema.patients.delete().filter_by(patient_id=name))
    sqlite.close()

    def left():
        found = everything_in(sqlite.spool.root)
        return [name for name in deleted if name.encode() in found]

    assert left()
    arrive(sqlite, **GONE)
    erasure.erase_patient(sqlite, "ERASE-ME", "admin")
    assert not left()


def test_an_erasure_reaches_the_backups_and_a_restore_of_one_that_was_moved(sqlite, tmp_path):
    arrive(sqlite, "1.1", content=b"their pixels", patient_id="WRONG-AT-FIRST")
    analyse(sqlite)
    kept = arrive(sqlite, "1.2").job_id
    daily = tmp_path / "daily"
    by_hand, of_a_day = tmp_path / "by hand", daily / "angionode-2027-01-01"
    backup.back_up(sqlite, by_hand)
    audit.note(sqlite, "admin", "backup", detail=str(by_hand))
    arrive(sqlite, "1.1", content=b"their pixels", **GONE)
    backup.back_up(sqlite, of_a_day)
    moved = shutil.copytree(of_a_day, tmp_path / "moved")

    erased = erasure.erase_patient(sqlite, "ERASE-ME", "admin", backup_dir=daily)
    assert erased == erasure.Erased(1, [by_hand, of_a_day], [])
    with closing(Store(moved)) as restored:
        erasure.erase_again(restored, daily)
    assert_no_trace(tmp_path, "WRONG-AT-FIRST", "their pixels")
    for folder in (by_hand, of_a_day, moved):
        with closing(Store(folder)) as restored:
            (job,) = history.search_jobs(restored).rows
            assert (job.id, list(restored.spool.names())) == (kept, [job.file])


def test_a_backup_that_cannot_be_cleaned_is_named(sqlite, tmp_path):
    arrive(sqlite)
    damaged = tmp_path / "angionode-2027-01-01"
    backup.back_up(sqlite, damaged)
    next(damaged.glob("*.sqlite3")).write_text("no database" * 100)
    erased = erasure.erase_patient(sqlite, "P1", "admin", backup_dir=tmp_path)
    assert erased == erasure.Erased(1, [], [damaged])


def test_a_restored_store_sends_nothing_of_the_backup_until_it_is_told_to(sqlite, tmp_path):
    arrive(sqlite, "1.1")
    analyse(sqlite)
    arrive(sqlite, "1.2")
    backup.back_up(sqlite, tmp_path / "copy")
    with closing(Store(tmp_path / "copy")) as restored:
        assert (jobs.claim(restored, "node"), deliver(restored)) == (None, [])
        outbox.retry_failed(restored, "admin")
        analyse(restored)
        assert len(deliver(restored)) == 4
