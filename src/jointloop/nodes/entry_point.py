"""The start of the executables that `ros2 run` and `ros2 launch` find."""

import importlib
import signal


def run_node(module_name: str) -> None:
    """Import `jointloop.nodes.<module_name>` and run its `main`.

    Until the node installs its own handlers it has nothing to clean up, so Ctrl-C ends it at once, with no traceback.
    """
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    importlib.import_module(f"jointloop.nodes.{module_name}").main()
