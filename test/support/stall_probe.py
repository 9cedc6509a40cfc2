"""A process that measures host stalls, which are intervals in which a CPU runs none of this machine's threads.

One thread per CPU sleeps for `PERIOD_S` and measures how late it wakes up. The threads have the highest real-time
priority where that is allowed, so that the code under test cannot delay them. The probe imports nothing of jointloop.

Each line of standard input is a request. The probe answers with the longest stall, in seconds, since the last `reset`.
"""

import contextlib
import gc
import os
import subprocess
import sys
import threading
import time

PERIOD_S = 0.004
"""The sleep interval. A stall is underestimated by at most this much."""


class StallProbe:
    """Starts the probe process, and queries it."""

    def __init__(self):
        self.process = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )

    def reset(self):
        self._send_request("reset")

    def get_longest_stall_s(self):
        return self._send_request("get")

    def close(self):
        self.process.communicate()

    def _send_request(self, request):
        print(request, file=self.process.stdin, flush=True)
        return float(self.process.stdout.readline())


class _CpuMonitor(threading.Thread):
    """Measures the wake-up latency of one CPU."""

    def __init__(self, cpu):
        super().__init__(daemon=True)
        self._cpu = cpu
        self._lock = threading.Lock()
        self._deadline = time.monotonic()
        self._longest_stall_s = 0.0

    def run(self):
        os.sched_setaffinity(0, {self._cpu})
        while True:
            time.sleep(PERIOD_S)
            with self._lock:
                now = time.monotonic()
                self._longest_stall_s = max(self._longest_stall_s, now - self._deadline)
                self._deadline = now + PERIOD_S

    def reset(self):
        with self._lock:
            self._longest_stall_s = 0.0
            self._deadline = time.monotonic() + PERIOD_S

    def get_longest_stall_s(self):
        """Include a stall from which this thread has not woken up yet."""
        with self._lock:
            return max(self._longest_stall_s, time.monotonic() - self._deadline)


def main():
    gc.disable()
    with contextlib.suppress(PermissionError):  # the threads inherit the priority
        highest_priority = os.sched_get_priority_max(os.SCHED_FIFO)
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(highest_priority))
    monitors = [_CpuMonitor(cpu) for cpu in os.sched_getaffinity(0)]
    for monitor in monitors:
        monitor.start()
    for request in sys.stdin:
        if request.strip() == "reset":
            for monitor in monitors:
                monitor.reset()
        print(max(monitor.get_longest_stall_s() for monitor in monitors), flush=True)


if __name__ == "__main__":
    main()
