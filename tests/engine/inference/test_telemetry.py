import os
import subprocess
import sys

LOAD = """
import sys
from engine.pipeline import Engine

Engine()
assert "openvino" in sys.modules
assert not [name for name in sys.modules if "telemetry" in name or "openvino.tools.ovc" in name]
"""


def test_loading_the_engine_starts_no_telemetry(tmp_path):
    """Its first step would be to keep an identifier in the user's home."""
    subprocess.run(
        [sys.executable, "-c", LOAD], env=os.environ | {"HOME": str(tmp_path)}, check=True
    )
    assert list(tmp_path.iterdir()) == []
