"""Status, claiming and listing, with a long history and with a short one."""

import statistics
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa

from harness.faults import Report
from harness.queue import analyse, arrive, deliver
from storage import schema, search_text
from storage.queue import jobs, outbox
from storage.records import history, worklist
from storage.status import status
from storage.store import Store

SHORT = 100
REPEATS = 200


def _claim(store: Store) -> None:
    job = jobs.claim(store, "benchmark")
    assert job
    jobs.put_back(store, job)


def _claim_deliveries(store: Store) -> None:
    assert outbox.claim(store, "PACS", "benchmark")
    outbox.release(store, "benchmark")


OPERATIONS: dict[str, Callable[[Store], object]] = {
    "status": status,
    "claiming a job": _claim,
    "claiming deliveries": _claim_deliveries,
    "taking a repeat": arrive,
    "listing jobs": history.search_jobs,
    "listing studies": history.search_studies,
}


def fill(store: Store, count: int) -> None:
    """Copies one delivered job's rows `count` times, and leaves a little open work on top."""
    arrive(store)
    analyse(store)
    deliver(store)
    with store.transaction() as db:
        for table in (
            schema.patients,
            schema.studies,
            schema.instances,
            schema.jobs,
            schema.results,
            schema.deliveries,
            schema.audit,
        ):
            rows = [row._asdict() for row in db.execute(sa.select(table))]
            copies = [_copy(row, number, len(rows)) for number in range(1, count) for row in rows]
            db.execute(table.insert(), copies)
    for number in range(10):
        arrive(store, f"open.{number}")
    analyse(store)
    worklist.file_changes(store)


def _copy(row: dict, number: int, rows_a_job: int) -> dict:
    steps = {"id": rows_a_job, "result_id": rows_a_job, "instance_id": 1, "job_id": 1}
    steps |= {"patient_key": 1, "study_key": 1}
    names = ("sop_instance_uid", "study_uid", "patient_id", "file", "folder")
    copy = (
        row
        | {key: row[key] + number * step for key, step in steps.items() if key in row}
        | {key: f"{row[key]}.{number}" for key in names if key in row}
    )
    return copy | search_text.of(copy) if "search_text" in row else copy


def run(folder: Path, count: int) -> Report:
    report = Report()
    with closing(Store(folder / "short")) as short, closing(Store(folder / "long")) as long:
        fill(short, SHORT)
        fill(long, count)
        for name, operation in OPERATIONS.items():
            # In turns, so that other load on the machine falls on both alike.
            pairs = [(_ms(operation, short), _ms(operation, long)) for _ in range(REPEATS)]
            few, many = map(statistics.median, zip(*pairs, strict=True))
            figure = f"{few:.2f}, {many:.2f} ({many / few:.2f}x)"
            report.require(f"{name}, ms with {SHORT} and {count:,} jobs", figure, many < 2 * few)
    return report


def _ms(operation: Callable[[Store], object], store: Store) -> float:
    started = time.perf_counter()
    operation(store)
    return 1000 * (time.perf_counter() - started)
