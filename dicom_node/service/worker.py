"""The worker process: the only place in a node where runs are analysed and objects rendered.

It never opens the database, so whatever happens to it loses nothing.
"""

from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from dicom_node.process import process, reopen, reopen_study
from dicom_node.reading import fingerprint
from dicom_node.reading.header import open_dicom
from dicom_node.reading.pixels import locate_pixels
from dicom_node.results.files import ResultObject, write_objects, write_results
from dicom_node.results.seg import load_standard
from dicom_node.results.study_objects import write_study
from dicom_node.service import heap
from dicom_node.service.tasks import Analyse, Answer, Decode, Render, Report
from dicom_node.supervised import serve
from engine.errors import UnreadableError
from engine.inference.bundle import BundleError
from engine.options import EngineOptions
from engine.pipeline import Engine

RESULT_COLUMNS = ("kind", "sop_class_uid", "sop_instance_uid", "series_instance_uid")


def main(make_engine: Callable[[EngineOptions], Engine] = Engine) -> None:
    heap.share_between_threads()
    load = lru_cache(1)(make_engine)

    def answer(question: tuple[EngineOptions, Analyse | Render | Report | Decode | None]) -> Any:
        """Without a task, loads the engine and describes it."""
        options, task = question
        if isinstance(task, Render):
            return _render(task)
        if isinstance(task, Report):
            return _report(task)
        if isinstance(task, Decode):
            return _decode(task)
        if task:
            return _analyse(task, load(options))
        try:
            engine = load(options)
        except (BundleError, RuntimeError, ValueError) as error:
            return {"error": str(error)}
        load_standard()
        return {"model": engine.model, "device": engine.device}

    # A run leaves some 100 MB of free heap, which the next would only have to ask for again.
    serve(answer, when_idle=heap.give_back_unused)


def _analyse(task: Analyse, engine: Engine) -> Answer:
    outcome = process(task.file, engine, frame_index=task.frame_index, box=task.box)
    written = write_results(outcome, task.folder, kinds=task.kinds, predecessors=task.predecessors)
    return Answer(outcome.analysis, _rows(written.objects))


def _render(task: Render) -> Answer:
    outcome = reopen(task.file, task.analysis)
    objects = write_objects(outcome, task.folder, task.kinds, task.predecessors, task.key_images)
    return Answer(task.analysis, _rows(objects))


def _report(task: Report) -> list[dict[str, str]]:
    if (outcome := reopen_study(task.study, task.files)) is None:
        return []
    return _rows(write_study(outcome, task.folder, task.kinds, task.version, task.predecessors))


def _decode(task: Decode) -> dict[str, str | None]:
    try:
        file = open_dicom(task.file)
        pixels = locate_pixels(file)
        _, parts = fingerprint.as_sent(file, pixels)
        return parts | {"pixel_digest": fingerprint.of_frames(file, pixels)}
    except (UnreadableError, FileNotFoundError):
        return {}


def _rows(objects: Iterable[ResultObject]) -> list[dict[str, str]]:
    return [
        {name: getattr(made, name) for name in RESULT_COLUMNS} | {"file_name": made.path.name}
        for made in objects
    ]


if __name__ == "__main__":
    main()
