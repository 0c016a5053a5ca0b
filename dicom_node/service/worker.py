"""The worker process: the only place in a node where runs are analysed.

It never opens the database, so whatever happens to it loses nothing.
"""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from dicom_node.process import process
from dicom_node.results.files import write_results
from dicom_node.results.kinds import Reference
from dicom_node.results.seg import load_standard
from dicom_node.supervised import serve
from engine.findings.layout import to_dict
from engine.inference.bundle import BundleError
from engine.options import EngineOptions
from engine.pipeline import Engine

RESULT_COLUMNS = ("kind", "sop_class_uid", "sop_instance_uid", "series_instance_uid")


def main(make_engine: Callable[[EngineOptions], Engine] = Engine) -> None:
    load = lru_cache(1)(make_engine)

    def answer(question: tuple[EngineOptions, dict[str, Any] | None]) -> dict[str, Any]:
        """Without a task, loads the engine and describes it."""
        options, task = question
        if task:
            return _analyse(task, load(options))
        try:
            engine = load(options)
        except (BundleError, RuntimeError, ValueError) as error:
            return {"error": str(error)}
        load_standard()
        return {"model": engine.model, "device": engine.device}

    serve(answer)


def _analyse(task: dict[str, Any], engine: Engine) -> dict[str, Any]:
    """Writes the results into the task's folder; returns a `Completion`'s fields."""
    box = tuple(task["box"]) if task["box"] else None
    outcome = process(Path(task["file"]), engine, frame_index=task["frame_index"], box=box)
    predecessors = [Reference(*uids) for uids in task["predecessors"]]
    written = write_results(
        outcome, Path(task["folder"]), kinds=set(task["kinds"]), predecessors=predecessors
    )
    summary = to_dict(outcome.analysis)
    return {
        "state": summary["status"],
        "reason": summary["reason"],
        "key_frame": summary["key_frame"],
        "model": outcome.analysis.model,
        "lesions": [
            lesion | dict(zip(("x0", "y0", "x1", "y1"), lesion["box"], strict=True))
            for lesion in summary["lesions"]
        ],
        "results": [
            {name: getattr(made, name) for name in RESULT_COLUMNS} | {"file_name": made.path.name}
            for made in written.objects
        ],
    }


if __name__ == "__main__":
    main()
