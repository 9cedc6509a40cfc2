"""The CPUs and threads of this process, and real-time scheduling."""

import contextlib
import os
from pathlib import Path

from jointloop.errors import InputError


def get_cpu_count() -> int:
    """Return the number of CPUs that this process may use, capped by the variable `JOINTLOOP_CORES`."""
    available_count = len(os.sched_getaffinity(0))
    limit = os.environ.get("JOINTLOOP_CORES", "")
    if not limit:
        return available_count
    if not limit.isdecimal() or int(limit) == 0:
        raise InputError(f"JOINTLOOP_CORES must be a positive integer, not {limit!r}")
    return min(int(limit), available_count)


def get_thread_ids() -> set[int]:
    """Return the kernel's thread IDs of this process, including those of native libraries."""
    return set(map(int, os.listdir("/proc/self/task")))


def set_realtime_priority(priority: int, thread_id: int = 0) -> bool:
    """Minimise the timer slack, and request `SCHED_FIFO` for `thread_id`, where 0 is the calling thread.

    Return False if real-time scheduling is not permitted or the thread has ended.
    """
    with contextlib.suppress(OSError):
        Path("/proc/self/timerslack_ns").write_text("1")
    try:
        os.sched_setscheduler(thread_id, os.SCHED_FIFO | os.SCHED_RESET_ON_FORK, os.sched_param(priority))
    except (PermissionError, ProcessLookupError):
        return False
    return True
