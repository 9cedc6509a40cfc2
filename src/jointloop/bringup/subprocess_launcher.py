"""Runs a deployment's nodes as subprocesses, without `ros2 launch`."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from typing import Any, Self

from jointloop.bringup.deployment import DeploymentConfig, NodeSpec, reserve_namespace
from jointloop.errors import InputError, JointloopError
from jointloop.utils.processes import describe_exit_status, is_process_suspended, make_python_command
from jointloop.utils.signals import StopSignals, block_stop_signals

_EXIT_TIMEOUT_S = 5.0
_POLL_PERIOD_S = 0.02
_RESUME_DELAY_S = 0.5


class BridgeFaultError(JointloopError):
    """The bridge latched a fault. `summary` has the metrics of the run."""

    def __init__(self, cause: str, summary: dict[str, Any]) -> None:
        super().__init__(cause)
        self.summary = summary


class SubprocessLauncher:
    """A context manager that starts the nodes, and stops them in order when it is left.

    Each node runs in a session of its own, so that a terminal's signals reach it only through the launcher.
    """

    def __init__(
        self,
        deployment: DeploymentConfig,
        keyboard: bool = False,
        quiet: bool = False,
        bridge_command: list[str] | None = None,
    ) -> None:
        """`keyboard` adds the keyboard node, `quiet` logs only warnings, and `bridge_command` replaces the bridge."""
        self._bridge_spec, *self._other_specs = deployment.build_node_specs()
        if not find_spec("rclpy"):
            raise ModuleNotFoundError(name="rclpy")
        if keyboard:
            if not sys.stdin.isatty():
                raise InputError("--keyboard needs a terminal on standard input")
            self._other_specs.append(NodeSpec("keyboard_node", self._bridge_spec.namespace, {}))
        self._is_quiet = quiet
        self._bridge_command = bridge_command
        self._forwarded_signal_count = 0
        self.processes: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as resources:
            resources.enter_context(reserve_namespace(self._bridge_spec.namespace))
            self._stop_signals = resources.enter_context(StopSignals())
            read_descriptor, write_descriptor = os.pipe()  # unlike a file, a pipe can also report a full disk
            self._summary_pipe = resources.enter_context(open(read_descriptor))
            resources.callback(self._stop_nodes)

            parameters = self._bridge_spec.parameters | {"exit_on_fault": True, "summary_fd": write_descriptor}
            bridge_spec = replace(self._bridge_spec, parameters=parameters)
            with block_stop_signals():
                self._start_node(bridge_spec, self._bridge_command, (write_descriptor,))
                os.close(write_descriptor)
                for spec in self._other_specs:
                    self._start_node(spec)
            self._resources = resources.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    @property
    def is_interrupted(self) -> bool:
        """Whether this process has received a stop signal."""
        return self._stop_signals()

    def has_bridge_exited(self) -> bool:
        """Call it often: it also forwards this process's stop signals to the bridge node."""
        bridge = self.processes["bridge_node"]
        while self._forwarded_signal_count < len(self._stop_signals.received):
            bridge.send_signal(self._stop_signals.received[self._forwarded_signal_count])
            self._forwarded_signal_count += 1
        if is_process_suspended(bridge.pid):
            # After this delay the loop has faulted for lack of heartbeats, and it ends only if its node runs again.
            time.sleep(_RESUME_DELAY_S)
            if is_process_suspended(bridge.pid):
                bridge.send_signal(signal.SIGCONT)
        return bridge.poll() is not None

    def request_stop(self) -> None:
        self.processes["bridge_node"].terminate()

    def wait_for_summary(self, should_stop: Callable[[], bool] = bool) -> dict[str, Any]:
        """Block until the bridge has ended, and return the run's summary. A fault raises `BridgeFaultError`."""
        while not self.has_bridge_exited():
            if should_stop() or any(process.poll() is not None for process in self.processes.values()):
                self.request_stop()
            time.sleep(_POLL_PERIOD_S)
        summary = self._read_summary()
        if exit_status := self.processes["policy_node"].poll():
            raise BridgeFaultError(f"the policy node {describe_exit_status(exit_status)}", summary)
        return summary

    def _read_summary(self) -> dict[str, Any]:
        """Return the summary of a bridge that has ended, or raise the error that it reported."""
        summary: dict[str, Any] = json.loads(self._summary_pipe.read() or "{}")
        if not summary:
            raise JointloopError(f"the bridge node {describe_exit_status(self.processes['bridge_node'].returncode)}")
        error_message = summary.pop("error", None)
        exit_status = summary.pop("status", None)
        if not error_message:
            return summary
        if summary:  # the loop has run
            raise BridgeFaultError(error_message, summary)
        if exit_status == InputError.exit_status:
            raise InputError(error_message)
        raise JointloopError(error_message)

    def _start_node(self, spec: NodeSpec, command: list[str] | None = None, descriptors: tuple[int, ...] = ()) -> None:
        command = command or make_python_command(f"jointloop.nodes.{spec.executable}")
        arguments = ["--ros-args", "--disable-external-lib-logs", "-r", f"__ns:={spec.namespace}"]
        if self._is_quiet:
            arguments += ["--log-level", "warn"]
        for name, value in spec.parameters.items():
            arguments += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]  # JSON is YAML, with text quoted
        self.processes[spec.executable] = subprocess.Popen(
            [*command, *arguments],
            stdin=None if spec.executable == "keyboard_node" else subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            env={"RCUTILS_CONSOLE_OUTPUT_FORMAT": "{message}"} | dict(os.environ),
            pass_fds=descriptors,
            start_new_session=True,
        )

    def _stop_nodes(self) -> None:
        """The bridge ends first and without a timeout, since it needs the policy node to halt the robot."""
        if self.processes:
            self.request_stop()
            while not self.has_bridge_exited():
                time.sleep(_POLL_PERIOD_S)
        for process in self.processes.values():
            process.send_signal(signal.SIGKILL if is_process_suspended(process.pid) else signal.SIGTERM)
        for process in self.processes.values():
            try:
                process.wait(_EXIT_TIMEOUT_S)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


def run_deployment(
    deployment: DeploymentConfig, keyboard: bool = False, should_stop: Callable[[], bool] = bool
) -> dict[str, Any]:
    """Run until `deployment.seconds` have passed, a signal arrives or `should_stop()`. Call it on the main thread."""
    with SubprocessLauncher(deployment, keyboard) as launcher:
        return launcher.wait_for_summary(should_stop)
