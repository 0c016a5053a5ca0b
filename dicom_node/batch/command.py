"""Plans a batch, runs it, and tells the user how it goes."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from dicom_node.batch import pools
from dicom_node.batch.exports import write_coco, write_table
from dicom_node.batch.folders import result_folders, results_in
from dicom_node.batch.inputs import each_alone, find_inputs, numbered_as_runs
from dicom_node.batch.studies import write_studies
from dicom_node.batch.task import FileTask, Finished, Request, is_done, run_task
from dicom_node.process import Assumed
from dicom_node.reading.source import KINDS_OF_FILE
from dicom_node.results.instance import product_version
from dicom_node.terminal import printable
from engine.cores import usable_cores
from engine.findings import Box
from engine.findings.study_wording import headline
from engine.findings.wording import RESEARCH_USE
from engine.inference.bundle import load_bundle
from engine.inference.runtime import choose_device
from engine.options import EngineOptions

FILES_PER_PROCESS = 12
"""With fewer, starting a process costs more than it saves."""
MAX_GPU_PROCESSES = 4
IGNORED_SHOWN = 5


def make_request(
    options: EngineOptions,
    frame_index: int | None,
    box: Box | None,
    assumed: Assumed | None = None,
    masks: bool = False,
) -> Request:
    manifest = load_bundle(options.model).manifest
    settings = product_version(), manifest, options.method, options.min_ds_percent, frame_index, box
    fingerprint = hashlib.sha256(repr((settings, assumed)).encode()).hexdigest()
    return Request(options, frame_index, box, fingerprint, assumed, masks)


def run_batch(
    paths: Sequence[Path],
    out: Path,
    request: Request,
    *,
    processes: int | None,
    scheduler: str | None,
    resume: bool,
    as_runs: bool = False,
    coco: bool = False,
) -> bool:
    """Whether there was input and none of it failed."""
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    found = find_inputs(paths)
    for error in found.unlisted:
        console.print(
            f"{printable(error.filename)}: cannot be listed: {error.strerror}", style="red"
        )
    if found.ignored:
        names = ", ".join(printable(path.name) for path in found.ignored[:IGNORED_SHOWN])
        more = ", ..." * (len(found.ignored) > IGNORED_SHOWN)
        console.print(f"Not images, so left out ({len(found.ignored)}): {names}{more}", style="dim")
    if not found.files:
        console.print(f"No {KINDS_OF_FILE} file was found.", style="red")
        return False
    out.mkdir(parents=True, exist_ok=True)
    inputs = (numbered_as_runs if as_runs else each_alone)([p.absolute() for p in found.files])
    tasks = [
        FileTask(files[0], folder, request, files[1:])
        for (_, files), folder in zip(inputs, result_folders(inputs, out.absolute()), strict=True)
    ]
    to_do = [task for task in tasks if not (resume and is_done(task))]
    counts: Counter[str] = Counter({"done earlier": len(tasks) - len(to_do)})
    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        for finished in bar.track(_run(to_do, processes, scheduler), len(to_do), description=""):
            counts[finished.status] += 1
            style = {"analysed": None, "skipped": "yellow", "failed": "red"}[finished.status]
            place = f"[{counts.total()}/{len(tasks)}]"
            console.print(
                f"{place} {printable(finished.task.folder.name)}: {finished.summary}", style=style
            )
    if coco:
        write_coco(results_in(out), out)
    write_table(results_in(out), out)
    # A frame or a box that a person chose says nothing of the whole study.
    if request.frame_index is None and request.box is None:
        for folder, study in write_studies(tasks, out, resume):
            console.print(f"{folder.name}/report.pdf: {headline(study)}")
    tally = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()) if count)
    console.print(f"{tally}. Results are in {printable(out)}")
    console.print(RESEARCH_USE, style="dim")
    return not counts["failed"] and not found.unlisted


def _run(
    tasks: Sequence[FileTask], processes: int | None, scheduler: str | None
) -> Iterator[Finished]:
    if not tasks:
        return iter(())
    request = tasks[0].request
    if not scheduler:
        most = usable_cores()
        if choose_device(request.options.device) == "cuda":
            most = min(most, MAX_GPU_PROCESSES)
        processes = min(processes or min(most, len(tasks) // FILES_PER_PROCESS), len(tasks))
        if processes <= 1:
            return map(run_task, tasks)
    on_one_core = replace(request, options=replace(request.options, threads=1))
    tasks = [replace(task, request=on_one_core) for task in tasks]
    if scheduler:
        return pools.on_cluster(tasks, scheduler)
    return pools.on_processes(tasks, processes or 1)
