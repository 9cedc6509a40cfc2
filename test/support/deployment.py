"""A running `jointloop deploy`, and a Go1 emulator whose packets a test can inspect and modify."""

import contextlib
import gc
import json
import os
import signal
import subprocess
import threading
from pathlib import Path

from jointloop.drivers.unitree_go1.emulator import EMULATOR_PRIORITY, Go1Emulator
from jointloop.utils.processes import get_descendant_pids, is_process_dead
from jointloop.utils.scheduling import set_realtime_priority

from support.helpers import JOINTLOOP_COMMAND, require_dependency, require_sdks, wait_until
from support.realtime import require_realtime_marker

TRAJECTORY_PERIOD_MS = 20


class InstrumentedGo1(Go1Emulator):
    """A Go1 emulator on a thread of the test's process, which runs while its context is open."""

    def __init__(self, **options):
        require_sdks()
        require_realtime_marker()
        super().__init__(port=0, **options)
        self.packet_filter = lambda packet: packet
        """Maps each state packet to the packet that is sent, or to None to drop it."""
        self.damping_flags = []
        """For each received command, whether it was pure damping."""
        self.trajectory = []
        """Rows of (ms since the first packet, base height in m, forward speed in m/s)."""
        self._stop_event = threading.Event()
        self._thread = threading.Thread(target=self._run_in_real_time)

    def __enter__(self):
        # The emulator would appear silent during a garbage collection of this large process, or if this thread were
        # preempted while it holds the GIL.
        gc.disable()
        set_realtime_priority(1)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop_event.set()
        self._thread.join()
        gc.enable()
        os.sched_setscheduler(0, os.SCHED_OTHER | os.SCHED_RESET_ON_FORK, os.sched_param(0))

    @property
    def is_damped(self):
        u, kp, kd = self.frame.servo_command
        return not u.any() and not kp.any() and bool((kd > 0).all())

    @property
    def base_height(self):
        return self.plant.data.qpos[2]

    def apply_command(self, packet, sender):
        super().apply_command(packet, sender)
        self.damping_flags.append(self.is_damped)

    def send_state(self, packet, client_address):
        if self.state["tick"] % TRAJECTORY_PERIOD_MS == 0:
            time_ms = TRAJECTORY_PERIOD_MS * len(self.trajectory)
            self.trajectory.append((time_ms, self.base_height, self.frame.lin_vel[0]))
        filtered_packet = self.packet_filter(packet)
        if filtered_packet:
            super().send_state(filtered_packet, client_address)

    def _run_in_real_time(self):
        set_realtime_priority(EMULATOR_PRIORITY)
        self.run(self._stop_event.is_set)


class DeployProcess:
    """Runs `jointloop deploy ARGUMENTS --json`. Leaving its context kills every process of the deployment."""

    def __init__(self, *arguments, **popen_options):
        require_dependency("rclpy")
        require_realtime_marker()
        command = [*JOINTLOOP_COMMAND, "deploy", *map(str, arguments), "--json"]
        self.process = subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **popen_options
        )
        self.log_lines = []
        self._command_lines = {}
        """The command line of each descendant that `get_pid` has seen, by PID."""
        self._log_reader = threading.Thread(target=self._read_log)
        self._log_reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pid in [*get_descendant_pids(self.process.pid), *self._command_lines, self.process.pid]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.wait()
        self._log_reader.join()
        self.process.stdout.close()
        self.process.stderr.close()
        print("\n".join(self.log_lines))

    def wait_for_log(self, prefix, count=1):
        """Wait until `count` lines of standard error start with `prefix`, and return the last of them."""

        def find_lines():
            return [line for line in self.log_lines if line.startswith(prefix)]

        wait_until(lambda: len(find_lines()) >= count or not self._log_reader.is_alive())
        matching_lines = find_lines()
        assert len(matching_lines) >= count, self.log_lines
        return matching_lines[-1]

    def get_pid(self, module_name):
        """Return the PID of the process that runs `module_name`, such as `policy_node`, or that of `deploy` itself.

        It also records all current descendants, so that `wait_for_exit` checks them even after they are orphaned.
        """
        for pid in get_descendant_pids(self.process.pid):
            self._command_lines[pid] = Path(f"/proc/{pid}/cmdline").read_text()
        if module_name == "deploy":
            return self.process.pid
        return next(pid for pid, command_line in self._command_lines.items() if f".{module_name}\0" in command_line)

    def wait_for_exit(self, expected_status, timeout_s=60):
        """Wait until every known process has ended without a traceback, and return the JSON summary."""
        assert self.process.wait(timeout_s) == expected_status, self.log_lines
        wait_until(lambda: all(map(is_process_dead, self._command_lines)))
        self._log_reader.join()
        assert not any("Traceback" in line for line in self.log_lines)
        return json.loads(self.process.stdout.read() or "{}")

    def _read_log(self):
        for line in self.process.stderr:
            self.log_lines.append(line.strip())


def start_go1_deployment(robot, *arguments, policy="go1-walk", **popen_options):
    """Deploy `policy` through the go1 driver on the emulator `robot`."""
    return DeployProcess(policy, "--driver", "go1", "--address", robot.address, *arguments, **popen_options)
