"""Executes a recording plan: for each gain setting, start a bridge, check the approach, arm, monitor and stop."""

import tempfile
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

from jointloop.bridge.arming import ARMING_TIMEOUT_S
from jointloop.bringup.deployment import DeploymentConfig
from jointloop.bringup.subprocess_launcher import SubprocessLauncher
from jointloop.control.cycle_data import Mode
from jointloop.errors import InputError, JointloopError, join_names
from jointloop.model.robot import Robot
from jointloop.nodes import messages, ros
from jointloop.sysid import record_output
from jointloop.sysid.excitation import RATE_HZ
from jointloop.sysid.fit import read_gain_settings
from jointloop.sysid.oscillation import DETECTION_WINDOW_S, find_oscillating_joints
from jointloop.sysid.plan import RecordingPlan, RecordingRun
from jointloop.utils import files
from jointloop.utils.arrays import Array

_ARM_RETRY_PERIOD_S = 0.3


def record_plan(
    plan: RecordingPlan,
    runs: list[RecordingRun],
    node: Node,
    on_status: Callable[[str], None],
    should_stop: Callable[[], bool] = bool,
) -> bool:
    """Record each of `runs`. Return False if stopped early; the same plan then resumes with the remaining settings.

    The caller holds the reservation of `plan.out`, from `record_output.reserve_recording`.
    """
    output_directory = Path(plan.out)
    grid = record_output.open_grid(plan, runs)
    if grid:
        grid.save(output_directory)
    try:
        for run_number, run in enumerate(runs, 1):
            if grid and run.name in grid.done:
                continue
            bag_directory = output_directory / (run.name if grid else record_output.INCOMPLETE_NAME)
            record_output.move_interrupted_setting(bag_directory)
            on_status(f"recording {run_number} of {len(runs)}: {run.name}, {run.duration_s:g} s")
            if should_stop() or not _record_run(plan, run, bag_directory, node):
                return False
            _check_bag(bag_directory, plan.description)
            if grid:
                grid = grid.changed(done=(*grid.done, run.name))
                grid.save(output_directory)
            else:
                record_output.publish_bag(output_directory)
    finally:
        record_output.move_failed_bag(output_directory, on_status)
    return True


def _check_bag(bag_directory: Path, robot: Robot) -> None:
    """Fail if the robot did not follow the motion, or if its signals contradict each other."""
    try:
        read_gain_settings(robot, [bag_directory])
    except InputError as error:
        reason = str(error).replace(str(bag_directory), "its bag")  # the bag is about to be renamed
        raise JointloopError(f"the recording failed: {reason}") from error


def _record_run(plan: RecordingPlan, run: RecordingRun, bag_directory: Path, node: Node) -> bool:
    """Deploy the excitation policy of one gain setting. Return whether the motion was completed."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        policy_path = Path(temporary_directory, "excitation.onnx")
        files.write_bytes(policy_path, run.policy.model)
        options = {
            "policy": str(policy_path),
            "driver": plan.driver,
            "address": plan.address,
            "namespace": node.get_namespace(),
            "bag": str(bag_directory),
            "arm": False,
        }
        with SubprocessLauncher(DeploymentConfig.parse(options, "record"), quiet=True) as launcher:
            monitor = _RunMonitor(plan, run, node)
            try:
                ros.spin(node, lambda: launcher.has_bridge_exited() or monitor.advance_run())
                launcher.wait_for_summary(should_stop=lambda: True)
            except JointloopError:
                if not monitor.oscillating_joints:  # otherwise this is the monitor's own emergency stop
                    raise
            finally:
                monitor.close()
    if monitor.oscillating_joints:
        joint_names = join_names(monitor.oscillating_joints)
        raise JointloopError(f"stopped at {run.name}: {joint_names} oscillated; stay below these gains")
    return monitor.is_finished


class _RunMonitor:
    """Arms the bridge once the approach is collision-free, and triggers the emergency stop if a joint oscillates."""

    def __init__(self, plan: RecordingPlan, run: RecordingRun, node: Node) -> None:
        self._plan = plan
        self._run = run
        self._node = node
        self.is_finished = False
        self.oscillating_joints: list[str] = []
        self._q: Array | None = None
        self._mode: Mode | None = None
        self._start_stamp_ns: int | None = None
        self._recent_samples: deque[tuple[Array, Array]] = deque(maxlen=round(DETECTION_WINDOW_S * RATE_HZ) + 1)
        """The joint velocities and torques of the latest samples."""

        self._has_armed = False
        self._arm_future: Any = None
        self._arming_error = "the robot is silent"
        self._arming_deadline = time.monotonic() + ARMING_TIMEOUT_S
        self._next_arm_time = 0.0
        self._startup_progress = 0

        self._arm_client = node.create_client(Trigger, "arm")
        self._emergency_stop_publisher = node.create_publisher(Bool, "emergency_stop", ros.LATCHED_QOS)
        self._subscription = node.create_subscription(
            JointState, "joint_states", self._on_joint_state, ros.BEST_EFFORT_QOS
        )

    def advance_run(self) -> bool:
        """Send the requests that are due, and return whether the run is over."""
        if self.oscillating_joints:
            self._emergency_stop_publisher.publish(Bool(data=True))
            return False
        if not self._has_armed:
            self._request_arming()
        was_stopped = self._has_armed and self._mode in (Mode.HALT, Mode.LOWER)
        return self.is_finished or was_stopped

    def close(self) -> None:
        self._node.destroy_subscription(self._subscription)
        self._node.destroy_publisher(self._emergency_stop_publisher)
        self._node.destroy_client(self._arm_client)

    def _request_arming(self) -> None:
        now = time.monotonic()
        # The bridge's start and the wait for the first state each have a timeout of their own.
        progress = self._arm_client.service_is_ready() + (self._q is not None)
        if progress > self._startup_progress:
            self._startup_progress = progress
            self._arming_deadline = now + ARMING_TIMEOUT_S
        if now > self._arming_deadline:
            raise JointloopError(f"could not arm within {ARMING_TIMEOUT_S:.0f} s: {self._arming_error}")

        if self._arm_future and self._arm_future.done():
            self._arming_error = self._arm_future.result().message
            self._arm_future = None
        if self._q is not None and now > self._next_arm_time and self._arm_client.service_is_ready():
            self._plan.check_path(self._q, "the approach from where the robot is")
            self._arm_future = self._arm_client.call_async(Trigger.Request())
            self._next_arm_time = now + _ARM_RETRY_PERIOD_S

    def _on_joint_state(self, message: JointState) -> None:
        mode = messages.read_mode(message)
        if mode is None:
            return
        robot = self._plan.description
        self._q = messages.read_joint_values(message, robot.joints, "position")
        self._mode = mode
        self._has_armed |= mode != Mode.PASSIVE
        if mode != Mode.POLICY:
            return

        stamp_ns = messages.read_stamp_ns(message)
        if not self._start_stamp_ns:
            self._start_stamp_ns = stamp_ns
        self.is_finished = stamp_ns - self._start_stamp_ns >= self._run.duration_s * 1e9
        dq = messages.read_joint_values(message, robot.joints, "velocity")
        torque = messages.read_joint_values(message, robot.joints, "effort")
        self._recent_samples.append((dq, torque))
        if not self.oscillating_joints:
            recent_dq, recent_torque = np.swapaxes(self._recent_samples, 0, 1)
            self.oscillating_joints = find_oscillating_joints(robot, RATE_HZ, recent_dq, recent_torque)
