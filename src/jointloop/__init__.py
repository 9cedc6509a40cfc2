"""From a robot's description to a learned policy running on it. `docs/python.md` describes the Python interface."""

import os
import sys

__version__ = "0.1.0"

# onnxruntime reads this variable when it is imported. Without it, onnxruntime stores a device identifier under
# ~/.cache and uploads events. Every entry point imports this module first, and child processes inherit the variable.
if "onnxruntime" in sys.modules and os.environ.get("ORT_DISABLE_TELEMETRY") != "1":
    import warnings  # deferred: Ctrl-C cannot be handled until this module has been imported

    warnings.warn(
        "onnxruntime was imported before jointloop, so its telemetry can no longer be turned off in this process; "
        "import jointloop first, or set ORT_DISABLE_TELEMETRY=1",
        stacklevel=2,
    )
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
