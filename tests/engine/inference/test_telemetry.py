import os
import subprocess
import sys


def test_onnx_runtime_starts_no_telemetry(tmp_path):
    """Its first step would be to keep a device identifier in the user's cache."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("ORT_", "XDG_", "CI"))}
    load = [sys.executable, "-c", "from engine.pipeline import Engine; Engine()"]
    subprocess.run(load, env=environment | {"HOME": str(tmp_path)}, check=True)
    assert list(tmp_path.rglob("*icrosoft*")) == []
