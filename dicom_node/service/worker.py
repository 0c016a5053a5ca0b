"""The worker process: the only place in a node where runs are analysed.

It takes tasks from its supervisor and answers each, as JSON over a socket. It never opens the
database, so whatever happens to it loses nothing.
"""

import json
import math
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from dicom_node.logs import locate, silence_libraries
from dicom_node.process import process, write_results
from dicom_node.results.kinds import Reference
from dicom_node.results.seg import load_standard
from dicom_node.results.summary import summarise
from engine.inference.bundle import BundleError
from engine.options import EngineOptions
from engine.pipeline import Engine

RESULT_COLUMNS = ("kind", "sop_class_uid", "sop_instance_uid", "series_instance_uid")
ORPHAN_GRACE_S = 10


def main(make_engine: Callable[[EngineOptions], Engine] = Engine) -> None:
    # The supervisor decides when to stop, so that a signal to the whole service still drains.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    with suppress(OSError):
        # When the machine runs out of memory, the kernel should pick this process first.
        Path("/proc/self/oom_score_adj").write_text("500")
    # Receiving comes first: a sender waits for that, but not for the analysis.
    os.nice(5)
    silence_libraries()
    with Connection(int(sys.argv[1])) as line, suppress(EOFError, ConnectionError):
        _serve(line, make_engine)


def _serve(line: Connection, make_engine: Callable[[EngineOptions], Engine]) -> None:
    def say(**message: Any) -> None:
        line.send_bytes(json.dumps(message).encode())

    settings = json.loads(line.recv_bytes())
    model = settings.pop("model", None)
    options = EngineOptions(model=Path(model) if model else None, **settings)
    try:
        engine = make_engine(options)
    except (BundleError, RuntimeError, ValueError) as error:
        say(error=str(error))
        return
    load_standard()
    say(model=engine.model, device=engine.device)
    while True:
        task = json.loads(line.recv_bytes())
        # Ends a hung worker whose supervisor has been killed.
        signal.alarm(math.ceil(task["timeout_s"]) + ORPHAN_GRACE_S)
        try:
            completion = _analyse(task, engine)
        except Exception as error:  # noqa: BLE001 (the supervisor records it)
            say(error=locate(error), errno=getattr(error, "errno", None))
        else:
            say(completion=completion)
        signal.alarm(0)


def _analyse(task: dict[str, Any], engine: Engine) -> dict[str, Any]:
    """Writes the results into the task's folder; returns a `Completion`'s fields."""
    box = tuple(task["box"]) if task["box"] else None
    outcome = process(Path(task["file"]), engine, frame_index=task["frame_index"], box=box)
    predecessors = [Reference(*uids) for uids in task["predecessors"]]
    written = write_results(
        outcome, Path(task["folder"]), kinds=set(task["kinds"]), predecessors=predecessors
    )
    summary = summarise(outcome.analysis)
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
