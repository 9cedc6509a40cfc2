"""Runs a process that the bridge depends on, such as a simulator, and stops it only after the bridge has ended.

A terminal and `ros2 launch` signal all of a launch's processes at once, but the bridge needs the robot's side until it
has brought the robot to rest. The process is also stopped if the launch itself is killed.

Usage: python -m jointloop.bringup.deferred_stop BRIDGE_LOCK_NAME COMMAND...
"""

import contextlib
import os
import signal
import subprocess
import sys
import time

from jointloop.utils.locks import is_named_lock_held
from jointloop.utils.signals import StopSignals

_POLL_PERIOD_S = 0.05
_EXIT_TIMEOUT_S = 5.0


def run_until_bridge_ends(bridge_lock_name: str, command: list[str]) -> int:
    """Run `command` in a session of its own. Return its exit status, or 0 if it was stopped on request."""
    launch_pid = os.getppid()
    with StopSignals() as is_stop_requested:
        try:
            # SIGPIPE stays ignored, since the output goes to the launch, which may die first.
            process = subprocess.Popen(command, start_new_session=True, restore_signals=False)
        except OSError as error:
            print(f"error: cannot start {command[0]}: {error.strerror}", file=sys.stderr)
            return 127
        try:
            while (status := process.poll()) is None:
                if (is_stop_requested() or os.getppid() != launch_pid) and not is_named_lock_held(bridge_lock_name):
                    return 0
                time.sleep(_POLL_PERIOD_S)
            return status if status >= 0 else 128 - status
        finally:
            _stop_process_group(process)


def _stop_process_group(leader: subprocess.Popen[bytes]) -> None:
    """Signal the whole group, because `gz sim` passes no signal on to its children."""
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader.pid, signal.SIGINT)
        with contextlib.suppress(subprocess.TimeoutExpired):
            leader.wait(_EXIT_TIMEOUT_S)
        os.killpg(leader.pid, signal.SIGKILL)
    leader.wait()


if __name__ == "__main__":
    sys.exit(run_until_bridge_ends(sys.argv[1], sys.argv[2:]))
