"""`bench bridge`: the jitter of the bridge against an rclpy timer, from kernel timestamps at an emulated Go1."""

import os
import socket
import struct
import tempfile
from array import array
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.rosbag2 import Reader

from jointloop.bringup.deployment import DeploymentConfig
from jointloop.bringup.subprocess_launcher import SubprocessLauncher
from jointloop.drivers.unitree_go1.emulator import EMULATOR_PRIORITY, Go1Emulator
from jointloop.utils.processes import get_descendant_pids, make_python_command, read_process_stat
from jointloop.utils.scheduling import set_realtime_priority

_SO_TIMESTAMPNS = 35  # from <asm-generic/socket.h>; Python's socket module does not define it
_STAT_RSS_INDEX = 21
_CONTROL_HZ = 1000
_WARM_UP_S = 10
_MAX_BASELINE_DURATION_S = 60
_BASELINE_METRIC_KEYS = ("loop_hz", "period_error_median_us", "period_error_p99_us")


class _TimestampingEmulator(Go1Emulator):
    """An emulated Go1 that records when the kernel received each command packet."""

    def __init__(self) -> None:
        super().__init__(port=0)
        self.socket.setsockopt(socket.SOL_SOCKET, _SO_TIMESTAMPNS, 1)
        self.arrival_times_ns = array("q")

    def receive_command(self) -> None:
        packet, ancillary_data, _, sender = self.socket.recvmsg(2048, 64)
        seconds, nanoseconds = struct.unpack("qq", ancillary_data[0][2])
        self.arrival_times_ns.append(seconds * 10**9 + nanoseconds)
        self.apply_command(packet, sender)


def run_bridge_benchmark(duration_s: float, on_status: Callable[[str], None]) -> dict[str, Any]:
    """Walk an emulated Go1 through the bridge and then through the baseline, and return the metrics of both."""
    set_realtime_priority(EMULATOR_PRIORITY)
    on_status(f"the bridge, for {duration_s:g} s")
    metrics = _measure_deployment(duration_s)

    baseline_duration_s = min(duration_s, _MAX_BASELINE_DURATION_S)
    on_status(f"an rclpy timer, for {baseline_duration_s:g} s")
    baseline = _measure_deployment(baseline_duration_s, make_python_command("jointloop.bench.timer_bridge", sdk=True))

    metrics |= {f"timer_{key}": baseline[key] for key in _BASELINE_METRIC_KEYS}
    metrics["p99_times_better"] = baseline["period_error_p99_us"] / metrics["period_error_p99_us"]
    return metrics


def _measure_deployment(duration_s: float, bridge_command: list[str] | None = None) -> dict[str, Any]:
    """Deploy `go1-walk` for `duration_s`, with `bridge_command` instead of the bridge node if it is given."""
    emulator = _TimestampingEmulator()
    with tempfile.TemporaryDirectory() as bag_directory:
        options = {
            "policy": "go1-walk",
            "driver": "go1",
            "address": emulator.address,
            "namespace": f"/bench_{os.getpid()}",
            "bag": bag_directory,
            "arm": True,
            "command": (0.5, 0, 0),
            "seconds": duration_s,
        }
        config = DeploymentConfig.parse(options, "bench")
        with SubprocessLauncher(config, quiet=True, bridge_command=bridge_command) as launcher:
            memory_samples_mb = _run_emulator(emulator, launcher, duration_s)
            summary = launcher.wait_for_summary()
        with Reader(Path(bag_directory)) as reader:
            recorded_sample_count = reader.topics["/joint_states"].msgcount

    periods_us = np.diff(emulator.arrival_times_ns) / 1000
    median_error_us, p99_error_us = np.percentile(np.abs(periods_us - 1e6 / _CONTROL_HZ), (50, 99))
    return {
        "real_time": summary["real_time"],
        "loop_hz": 1e6 / periods_us.mean(),
        "period_error_median_us": median_error_us,
        "period_error_p99_us": p99_error_us,
        "work_median_us": summary["work_median_us"],
        "actions_dropped": summary["actions_dropped"],
        "samples": summary["samples"],
        "samples_lost": summary["samples"] - recorded_sample_count,
        "memory_mb": memory_samples_mb[0],
        "memory_growth_mb": memory_samples_mb[-1] - memory_samples_mb[0],
    }


def _run_emulator(emulator: _TimestampingEmulator, launcher: SubprocessLauncher, duration_s: float) -> list[float]:
    """Run the emulator until the bridge exits. Return the deployment's memory in MB at each second after warm-up."""
    memory_samples_mb = []
    warm_up_s = min(_WARM_UP_S, duration_s / 2)

    def should_stop() -> bool:
        tick = int(emulator.state["tick"])
        if tick % _CONTROL_HZ == 0:
            elapsed_s = len(emulator.arrival_times_ns) / _CONTROL_HZ
            if warm_up_s < elapsed_s < duration_s + 2:
                memory_samples_mb.append(_measure_descendant_memory_mb())
        return tick % 20 == 0 and launcher.has_bridge_exited()

    emulator.run(should_stop)
    return memory_samples_mb


def _measure_descendant_memory_mb() -> float:
    """Return the total resident size of this process's descendants."""
    process_stats = map(read_process_stat, get_descendant_pids(os.getpid()))
    page_count = sum(int(fields[_STAT_RSS_INDEX]) for fields in process_stats if fields)
    return page_count * os.sysconf("SC_PAGESIZE") / 2**20
