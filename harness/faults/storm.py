"""Ten senders at once, through kills, outages, refusals, aborted transfers and a full disk.

Seven tenths of the runs arrive in rounds that each end in a kill -9. The rest arrive at one
process, amid the other faults, to show whether its memory and open files stay flat.
"""

import os
import random
import shutil
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from itertools import cycle
from pathlib import Path

import numpy as np
import psutil
from pydicom import Dataset

from dicom_node.results.xa import write_xa
from dicom_node.service.operations import Operations
from engine.simulator import simulate_run
from harness.faults import Report
from harness.node import ANGIONODE, SCRIPTED, NodeProcess, files_in, settled
from harness.pacs import Pacs, half_sent, send, tiny_run, wait_until
from harness.xa import as_bytes
from storage import retention
from storage.records import history
from storage.store import DATABASE_FILE, Store

SENDERS = 10
OBJECTS_PER_RUN = 5
RUNS_PER_STUDY = {"run": 1, "study": 3}
QUIET_S = 1
REAL_FRAMES, REAL_SCENES = 60, 4
PATIENCE_S = 1800
MAX_GROWTH_MB = 25
IDLE_PERCENT = 5


def real_sized_runs() -> Callable[[Path], Dataset]:
    """Makes simulated runs of 512 x 512 px from a few sets of pixels."""
    scenes = (simulate_run(seed, frames=REAL_FRAMES).run for seed in range(REAL_SCENES))
    turns = cycle([(frames, frames.tobytes()) for frames in (as_bytes(x.frames) for x in scenes)])

    def make(path: Path) -> Dataset:
        frames, pixel_data = next(turns)
        run = write_xa(path, frames, spacing_mm=(0.3, 0.3))
        # Every run is kept, to be sent again, so they share their bytes.
        run.PixelData = pixel_data
        return run

    return make


class Storm:
    make_run = staticmethod(tiny_run)

    def __init__(self, node: NodeProcess, store: Store, pacs: Pacs, seed: int, disk: Path | None):
        self.node, self.store, self.pacs, self.disk = node, store, pacs, disk
        self.rng, self.pacs_rng = random.Random(seed), random.Random(seed)
        self.deliver, self.has_real_engine = node.config.peers[0].deliver, False
        self.seen: Counter[str] = Counter()
        self.sent: list[Dataset] = []
        self.pool = ThreadPoolExecutor(SENDERS)
        self.is_over = False
        self.workers_seen: list[set[int]] = []
        pacs.answer = self.answer

    def answer(self, result: Dataset) -> int | None:
        fault = self.pacs_rng.choices([0, 0xA700, 0xC000, None], [97, 1, 1, 1])[0]
        if fault != 0:
            self.seen["results that the PACS refused or broke off"] += 1
        return fault

    def send_until_acknowledged(self, run: Dataset) -> None:
        while not self.is_over:
            with suppress(OSError):
                status = send(self.node.port, run)
                if status == 0:
                    return
                self.seen["sends refused with A700" if status == 0xA700 else "sends cut off"] += 1
            time.sleep(0.2)

    def release(self, count: int) -> list[Future[None]]:
        """New runs, and as many repeats of earlier ones as keep all the senders busy."""
        fresh = [self.make_run(self.node.path.with_name("run.dcm")) for _ in range(count)]
        for number, run in enumerate(fresh, len(self.sent)):
            study, series = divmod(number, RUNS_PER_STUDY[self.deliver])
            run.StudyInstanceUID, run.SeriesNumber = f"2.25.{study + 1}", series + 1
        if fresh and self.rng.random() < 0.5:
            with suppress(OSError), half_sent(self.node.port, fresh[0]):
                self.seen["aborted transfers"] += 1
        self.sent += fresh
        repeats = self.rng.choices(self.sent, k=max(SENDERS - count, 1))
        self.seen["repeated instances"] += len(repeats)
        return [self.pool.submit(self.send_until_acknowledged, run) for run in fresh + repeats]

    def round(self, number: int, count: int, ends_in_kill: bool, may_fill: bool = True) -> None:
        fills_disk = may_fill and number % 10 == 2
        if number % 10 == 1:
            self.pacs.stop()
            self.seen["PACS outages"] += 1
        if number % 10 == 3:
            self.pacs.start()
        if self.rng.random() < 0.85:
            self.node.wait_for_worker(self.store)
        with ExitStack() as faults:
            if fills_disk:
                faults.enter_context(self.full_disk())
            sending = self.release(count)
            time.sleep(2 if fills_disk else 0)
        if ends_in_kill:
            time.sleep(self.rng.uniform(0, 1.5) ** 2)
            if self.rng.random() < 0.2:
                for worker in self.node.process.children():
                    with suppress(psutil.NoSuchProcess):
                        worker.kill()
                    self.seen["kills of a worker alone"] += 1
                time.sleep(self.rng.uniform(0, 0.2))
            self.node.kill(workers_too=self.rng.random() < 0.5)
            self.seen["kills of the node"] += 1
            self.node.start()
        for future in sending:
            future.result(PATIENCE_S)

    @contextmanager
    def full_disk(self) -> Iterator[None]:
        self.seen["spells of a full disk"] += 1
        if self.disk:
            with tempfile.TemporaryFile(dir=self.disk) as ballast:
                with suppress(OSError):
                    # What retention or a refused write frees is taken again.
                    while free := shutil.disk_usage(self.disk).free:
                        size = os.fstat(ballast.fileno()).st_size
                        os.posix_fallocate(ballast.fileno(), size, free // 2 + 1)
                yield
            return
        processes = [self.node.process, *self.node.process.children()]
        for process in processes:
            process.rlimit(psutil.RLIMIT_FSIZE, (1000, psutil.RLIM_INFINITY))
        yield
        for process in {*processes, *self.node.process.children()}:
            with suppress(psutil.NoSuchProcess):
                process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY,) * 2)

    def calm(self) -> tuple[float, float, int]:
        """Lets all work end; returns the node's and the workers' megabytes, and open files."""
        self.pacs.stop()
        self.pacs.start()
        settled(self.store, PATIENCE_S)
        # A refusal is final until an administrator retries it.
        while Operations(self.store, self.node.config, "benchmark").retry_deliveries():
            settled(self.store, PATIENCE_S)
        self.node.wait_for_worker(self.store)
        node, workers = self.node.process, self.node.process.children()
        # A study's last report may still be in the making.
        wait_until(lambda: all(x.cpu_percent(1) < IDLE_PERCENT for x in workers), PATIENCE_S)
        self.workers_seen.append({worker.pid for worker in workers})
        # The pool opens connections as senders happen to coincide, up to its fixed size.
        pooled = sum(DATABASE_FILE in file.path for file in node.open_files())
        files = sum(process.num_fds() for process in (node, *workers)) - pooled
        return _own_mb(node), sum(map(_own_mb, workers)), files


def _own_mb(process: psutil.Process) -> float:
    """Without the pages of libraries, which the kernel maps and drops as it sees fit."""
    memory = process.memory_info()
    return (memory.rss - memory.shared) / 1e6


def run(
    folder: Path,
    seed: int,
    runs: int,
    kills: int,
    small_disk: Path | None = None,
    real_engine: bool = False,
    deliver: str = "study",
) -> Report:
    with ExitStack() as stack:
        pacs = stack.enter_context(Pacs(keeps_pixels=False))
        data_dir = stack.enter_context(tempfile.TemporaryDirectory(dir=small_disk or folder))
        settings = {
            "data_dir": data_dir,
            "peers": [pacs.peer(deliver=deliver)],
            "housekeeping": {"keep_days": 0},
            "study": {"quiet_s": QUIET_S},
        }
        command = ANGIONODE if real_engine else SCRIPTED
        node = stack.enter_context(NodeProcess.configured(folder, command, **settings))
        storm = Storm(node, stack.enter_context(node.store()), pacs, seed, small_disk)
        if real_engine:
            storm.make_run, storm.has_real_engine = real_sized_runs(), True
        stack.callback(setattr, storm, "is_over", True)
        for number, share in enumerate(np.array_split(range(runs * 7 // 10), kills)):
            storm.round(number, len(share), ends_in_kill=True)
        marks = []
        # A full disk ends a worker, and any leak with it, so the last fifth has none.
        for until, may_fill in ((runs * 8 // 10, True), (runs, False)):
            for number, start in enumerate(range(len(storm.sent), until, SENDERS)):
                storm.round(number, min(SENDERS, until - start), False, may_fill)
            marks.append(storm.calm())
        return _verdict(storm, *marks)


def _count_runs(storm: Storm, report: Report) -> None:
    jobs, pacs = settled(storm.store), storm.pacs
    # Each run is a study of its own.
    held = Counter(result.StudyInstanceUID for result in pacs.stored.values())
    due = dict.fromkeys((run.StudyInstanceUID for run in storm.sent), OBJECTS_PER_RUN)
    if storm.has_real_engine:
        # How many objects a run has depends on what is found in it.
        analysed = (job for job in jobs if job.state == "analysed")
        due |= {x.study_uid: len(history.job_detail(storm.store, x.id).results) for x in analysed}
        report.figures["runs with a lesion"] = sum(bool(job.lesion_count) for job in jobs)
    reports = Counter(result.StudyInstanceUID for result in pacs.of_modality("SR"))
    report.require_none("runs lost", sum(held[x] < due[x] or not reports[x] for x in due))
    report.require_none("runs doubled", sum(held[x] > due[x] or reports[x] > 1 for x in due))


def _count_studies(storm: Storm, report: Report) -> None:
    """A study's last version speaks of all its runs, and each version of more than the last."""
    held = defaultdict(list)
    for result in storm.pacs.stored.values():
        held[result.StudyInstanceUID].append(result)
    lost = doubled = crowded = 0
    for study, runs in Counter(run.StudyInstanceUID for run in storm.sent).items():
        pictures = sum("SourceImageSequence" in x for x in held[study] if x.Modality == "OT")
        versions = [
            [
                int(x.SeriesDescription.split(", ")[1].split()[0])
                for x in sorted(held[study], key=lambda x: x.InstanceNumber)
                if x.Modality == modality
            ]
            for modality in ("SR", "DOC", "SEG")
        ]
        # The real engine may find no lesion, and then there is no SEG.
        whole = versions[:2] if storm.has_real_engine else versions
        lost += pictures < runs or any(counts[-1:] != [runs] for counts in whole)
        doubled += pictures > runs or any(counts != sorted(set(counts)) for counts in versions)
        crowded += len({x.SeriesInstanceUID for x in held[study]}) > 6
    report.figures["studies"] = len(held)
    report.figures["versions of their reports"] = len(storm.pacs.of_modality("SR"))
    report.require_none("studies without their whole report", lost)
    report.require_none("studies with something doubled", doubled)
    report.require_none("studies in over six series", crowded)


def _verdict(storm: Storm, before: tuple[float, ...], after: tuple[float, ...]) -> Report:
    report = Report({"runs acknowledged": len(storm.sent), **dict(sorted(storm.seen.items()))})
    jobs, pacs = settled(storm.store), storm.pacs
    report.figures["analyses cut short and done again"] = sum(
        job.attempts + job.interruptions for job in jobs
    )
    report.figures["results sent more than once"] = sum(len(x) > 1 for x in pacs.offers.values())
    (_count_runs if storm.deliver == "run" else _count_studies)(storm, report)
    report.require_none("jobs beyond one a run", len(jobs) - len(storm.sent))
    report.require_none("resends that differed", sum(len(set(x)) > 1 for x in pacs.offers.values()))
    retention.apply_retention(storm.store, timedelta(0))
    report.figures["orphans swept"] = retention.sweep_orphans(storm.store, timedelta(0))
    report.require_none("files left after retention", len(files_in(storm.store)))
    earlier, later = storm.workers_seen
    report.require_none("workers replaced in the last fifth", len(later - earlier))
    names = ("the node's MB", "the worker's MB", "open files but the database")
    for name, first, last, slack in zip(
        names, before, after, (MAX_GROWTH_MB, MAX_GROWTH_MB, 0), strict=True
    ):
        figure = f"{first:.0f}, {last:.0f}"
        report.require(f"{name}, before and after the last fifth", figure, last <= first + slack)
    return report
