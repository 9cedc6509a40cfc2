"""The samples that were sent to the policy, and the servo command that its latest action gives."""

import numpy as np

from jointloop.control.cycle_data import CycleData
from jointloop.drivers.interface import ControlLoopConfig
from jointloop.utils.arrays import Array

_MIN_ACTION_TIMEOUT_NS = 100_000_000
_ACTION_TIMEOUT_PERIODS = 3


class ActionBuffer:
    """Applies the joint control law to each action, at the state from which the policy computed that action.

    A sample is identified by its stamp, in nanoseconds on the robot's clock.
    """

    def __init__(self, config: ControlLoopConfig, cycle_data: CycleData) -> None:
        robot = config.robot
        zeros = np.zeros(len(robot.joints))
        self._law = config.law
        self._cycle_data = cycle_data
        self._period_ns = round(1e9 / config.rate_hz)
        self.timeout_ns = max(_MIN_ACTION_TIMEOUT_NS, _ACTION_TIMEOUT_PERIODS * self._period_ns)

        self._samples: dict[int, Array] = {}
        """The rows q and dq of each sample that is younger than `timeout_ns`, by stamp."""
        self._next_sample_stamp = 0
        self.last_action_stamp = 0
        """The latest sample for which an action arrived, whether or not that action was applied."""
        self.applied_stamp = 0
        """The sample whose action is applied, or 0."""
        self.action_deadline = 0
        """The stamp by which another action must arrive while none is applied."""
        self.dropped_count = 0

        self.integrator: Array = zeros
        """The state `h` of the joint control law."""
        self.servo_command = np.array([zeros, self._law.kp, self._law.kd])
        self.gripper_index = robot.joints.index(robot.gripper) if robot.gripper else None
        self.gripper_command: Array = np.zeros(3)
        """The gripper's u, kp and kd from the last action. They hold in every mode, so that a stop drops nothing."""

    def store_sample_if_due(self) -> bool:
        """Store the current state and return True if the policy's period has elapsed."""
        stamp = self._cycle_data.stamp
        if stamp < self._next_sample_stamp:
            return False
        self._next_sample_stamp += self._period_ns
        if self._next_sample_stamp < stamp + self._period_ns // 2:
            self._next_sample_stamp = stamp + self._period_ns
        self.store_sample()
        return True

    def store_sample(self) -> None:
        """Store the current state until its action arrives, and discard the samples that have timed out."""
        data = self._cycle_data
        oldest_stamp = data.stamp - self.timeout_ns
        self._samples = {stamp: sample for stamp, sample in self._samples.items() if stamp > oldest_stamp}
        self._samples[data.stamp] = data.measurements[: 2 * len(data.q)].reshape(2, -1).copy()

    def restart_timeout(self) -> None:
        self.action_deadline = self._cycle_data.stamp + self.timeout_ns

    def acknowledge_action(self, stamp: int) -> bool:
        """Register an action for the sample `stamp`. Return False if it is late or out of order."""
        if stamp not in self._samples or stamp < self.last_action_stamp:
            return False
        self.last_action_stamp = stamp
        self.action_deadline = max(self.action_deadline, stamp + self.timeout_ns)
        return True

    def initialize_integrator(self, stamp: int) -> None:
        q, dq = self._samples[stamp]
        self.integrator = self._law.start(q, dq)

    def apply_action(self, stamp: int, parent_stamp: int, action: Array) -> None:
        """Update the servo command, unless `action` continues from another action than the applied one.

        Dropping such an action keeps the integrator and the policy's memory in step.
        """
        if parent_stamp != self.applied_stamp:
            self.dropped_count += 1
            return
        q, dq = self._samples[stamp]
        self.servo_command[0] = self._law.drive(q, dq, action, self.integrator)
        if self.gripper_index is not None:
            self.gripper_command = self.servo_command[:, self.gripper_index].copy()
        self.integrator = self._law.advance(self.integrator, action)
        self._cycle_data.action[:] = action
        self.applied_stamp = stamp
