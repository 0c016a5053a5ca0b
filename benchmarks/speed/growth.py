"""Rows for how the time grows with the runs in a study, and with the studies in the database."""

import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC
from functools import partial
from itertools import cycle, islice

from pydicom import Dataset, dcmread, uid

from benchmarks.baseline import seconds
from benchmarks.speed.common import Bench, Row, against
from benchmarks.speed.service import idle_node
from harness.console import running_site
from harness.faults.history import fill
from harness.node import NodeProcess, settled
from harness.pacs import Pacs, send, wait_until
from storage.store import Store

QUIET_S = 8
STUDIES = 10_000
PAGES = {
    "lists": ("/studies", "/jobs"),
    "worklist": ("/reviews",),
    "search": ("/studies?q=nobody", "/jobs?q=nobody"),
}


def study(bench: Bench) -> Iterator[Row]:
    with idle_node(bench, "study", study={"quiet_s": QUIET_S}) as (node, pacs):
        _report_s(bench, node, pacs, 1)
        baseline_s = bench.baseline_s()
        (ten_s, lesions), (hundred_s, _) = (_report_s(bench, node, pacs, n) for n in (10, 100))
    note = f"ten runs with {lesions} lesions in all"
    figures = against(ten_s, baseline_s)
    yield Row("quiet to report stored, time", figures, ten_s / baseline_s, "at most", 2, note)
    yield Row(
        "ten times the runs, time", against(hundred_s, ten_s), hundred_s / ten_s, "at most", 10
    )


def _report_s(bench: Bench, node: NodeProcess, pacs: Pacs, count: int) -> tuple[float, int]:
    """From the moment when a study is quiet and analysed to its PDF, which leaves last."""
    stored_at = {}

    def answer(result: Dataset) -> int:
        stored_at[result.Modality] = time.time()
        return 0

    pacs.answer, path = answer, bench.folder / "of_study.dcm"
    first, study_uid = dcmread(bench.diseased[0]), uid.generate_uid(None)
    for number, source in enumerate(islice(cycle(bench.diseased), count), 1):
        run = dcmread(source)
        run.update(first.group_dataset(0x0010))
        run.StudyInstanceUID, run.SeriesNumber = study_uid, number
        run.SeriesInstanceUID, run.SOPInstanceUID = uid.generate_uid(None), uid.generate_uid(None)
        run.save_as(path, enforce_file_format=True)
        assert send(node.port, path) == 0
    quiet_at = time.time() + QUIET_S
    wait_until(lambda: "DOC" in stored_at, 600)
    with node.store() as store:
        jobs = settled(store)[-count:]
    analysed_at = max(job.finished_at for job in jobs).replace(tzinfo=UTC).timestamp()
    return stored_at["DOC"] - max(quiet_at, analysed_at), sum(job.lesion_count for job in jobs)


def database(bench: Bench) -> Iterator[Row]:
    times: dict[str, list[float]] = {what: [] for what in PAGES}
    for count in (STUDIES, 10 * STUDIES):
        folder = bench.folder / f"database{count}"
        with closing(Store(folder / "data")) as store:
            fill(store, count)
        with running_site(folder, workers={"count": 0}) as site:
            for what, paths in PAGES.items():
                times[what].append(max(seconds(partial(site.api.get, x), 9) for x in paths))
    for what, (small_s, large_s) in times.items():
        note = f"the slowest of {', '.join(PAGES[what])}, from {STUDIES:,} studies"
        figures = against(large_s, small_s)
        yield Row(f"ten times the studies, {what}", figures, large_s / small_s, "at most", 2, note)
