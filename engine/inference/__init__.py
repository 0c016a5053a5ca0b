"""Model bundles, the runtimes that run their networks, and what is read from their outputs."""

import os

# ONNX Runtime reads this as it loads. Without it, a process that has run for some seconds sends
# telemetry to Microsoft, even after `disable_telemetry_events`.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
