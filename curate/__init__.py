"""The data: from attribute names to a clean set of aligned faces."""

import os

# ONNX Runtime reports to its makers unless this is set before it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
