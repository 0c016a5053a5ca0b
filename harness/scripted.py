"""The real node and worker, around an engine that is quick and misbehaves on cue.

    python -m harness.scripted ARGUMENTS    as `angionode ARGUMENTS`

A run's frame time is its cue; see `CUES`.
"""

import os
import signal
import sys
import time
from dataclasses import replace
from pathlib import Path

ROOT = Path(__file__).parents[1]
WORKER = (
    sys.executable,
    "-c",
    f"import sys; sys.path.insert(0, {str(ROOT)!r}); import harness.scripted as s; s.work()",
)
CUES = {"crash": 901, "hang": 902, "hog": 903, "raise": 904, "slow": 906, "two": 907}


class ScriptedEngine:
    """Decodes every frame, and finds one lesion in the middle of the last.

    On the cue "two", the first frame has a possible occlusion as well.
    """

    model = "scripted 1.0"

    def __init__(self, options):
        self.device = "cpu"

    def analyse(self, run, frame_index=None, box=None):
        from engine.findings import Analysis
        from harness.findings import lesion_at, unmeasured_at

        cue = {value: name for name, value in CUES.items()}.get(run.frame_ms)
        if cue == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if cue == "raise":
            raise ValueError("Secret^Name")
        ballast = b"x" * 600_000_000 if cue == "hog" else b""
        time.sleep(600 if ballast or cue == "hang" else 1.5 if cue == "slow" else 0)
        for frame in run.frames:
            rows, columns = frame.shape
        key_index = len(run.frames) - 1 if frame_index is None else frame_index
        lesion = replace(lesion_at(columns / 2, rows / 2), frame_index=key_index)
        lesions = (lesion,) if min(rows, columns) >= 64 else ()
        if cue == "two":
            lesions += (unmeasured_at(20, 50, "gap"),)
        return Analysis("analysed", None, key_index, lesions, run.calibration, self.model)


def work():
    from dicom_node.service import worker

    worker.main(ScriptedEngine)


if __name__ == "__main__":
    from dicom_node.cli import app
    from dicom_node.service import supervisor

    supervisor.COMMAND = WORKER
    app()
