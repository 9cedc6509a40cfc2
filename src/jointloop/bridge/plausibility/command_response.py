"""Checks that the robot responds to its commands.

A joint that stands still under torque may be pressing on an object, so no check relies on the tracking error.
"""

import numpy as np

from jointloop.bridge.faults import FaultCode
from jointloop.bridge.plausibility.effort_response import EffortResponse
from jointloop.bridge.plausibility.fault import Signal, SignalFault
from jointloop.bridge.plausibility.history import StateHistory
from jointloop.bridge.plausibility.joint_signals import compute_position_tolerances
from jointloop.kinematics.rigid_bodies import RigidBodies
from jointloop.model.robot import Robot
from jointloop.utils.arrays import Array

_BLOCK_DURATION_S = 0.06
"""Torques are averaged over this time, which hides their noise and most of the robot's latency."""
_MIN_EFFORT_FRACTION = 0.05
"""A torque below this fraction of the effort limit, plus twice the friction, is too small to be judged."""
_STATIONARY_TIMEOUT_S = 0.5
_GRAVITY_MODEL_ERROR = 0.3
_RUNAWAY_STEP_S = 0.008
_STUCK_ERROR_FACTOR = 20
"""One joint is stuck if it ignores the torque of a tracking error of this many motion thresholds, which is 0.1 rad."""


class CommandResponseChecks:
    def __init__(self, robot: Robot, rigid_bodies: RigidBodies, history: StateHistory) -> None:
        self._robot = robot
        self._history = history
        self._rigid_bodies = rigid_bodies
        self._block_count = history.count_samples(_BLOCK_DURATION_S, minimum=2)
        self._runaway_step_count = history.count_samples(_RUNAWAY_STEP_S)
        self._strength = np.array(robot.calibration.strength if robot.calibration else 1.0)
        min_significant_torque = _MIN_EFFORT_FRACTION * robot.limit("effort") + 2 * np.array(robot.friction)
        self._min_significant_torque = np.where(robot.pd_joint_mask, min_significant_torque, np.inf)
        self._motion_threshold = compute_position_tolerances(robot) / 3
        error_torque = np.where(robot.pd_joint_mask, self._motion_threshold, 0.0) * _STUCK_ERROR_FACTOR * robot.kp
        self._stuck_torque = np.maximum(2 * self._min_significant_torque, error_torque)
        # Ground contact can drive a limited joint of a floating robot against any torque.
        can_run_away = (robot.base == "fixed") | np.isinf(robot.limit("upper"))
        self._runaway_speed = np.where(robot.pd_joint_mask & can_run_away, robot.velocity_limits, np.inf)
        self.reset()

    def reset(self) -> None:
        """Forget the responses of an earlier run, on arming."""
        zeros = np.zeros(len(self._robot.joints))
        self._efforts = EffortResponse(self._robot.joints, self._min_significant_torque, self._compute_added_torque)

        # The state of `_check_motion`.
        self._stationary_pose: Array | None = None
        self._stationary_since_s = 0.0
        self._loaded_since_s = np.inf
        self._has_moved = False
        self._min_command = self._max_command = zeros

        # The state of `_check_stuck_joint`.
        self._initial_pose: Array | None = None
        self._is_unmoved = self._robot.pd_joint_mask & (self._robot.base == "fixed")
        self._pushed_since_s = np.full(len(self._robot.joints), np.inf)

        # The state of `_check_repeated_position`.
        self._repeated_position = self._min_repeat_command = self._max_repeat_command = zeros

    def check_response(self) -> SignalFault | None:
        """Check the efforts and the motion. Call it about every `_BLOCK_DURATION_S` while the driver is active."""
        history = self._history
        if history.sample_count < self._block_count:
            return None
        now_s = float(history.get_times(1)[0])
        command = history.get_values("commanded", self._block_count).mean(axis=0) * self._strength
        effort = history.get_values("torque", self._block_count).mean(axis=0)
        if cause := self._efforts.check_block(command, effort, now_s):
            return SignalFault(Signal.AUXILIARY, FaultCode.EFFORT_MISMATCH, cause)
        q = history.get_values("q", self._block_count).mean(axis=0)
        cause = None if self._efforts.is_verified else self._check_motion(q, command, now_s)
        cause = cause or self._check_stuck_joint(q, command, now_s) or self._check_repeated_position(command)
        if not cause:
            return None
        # Positions that repeat exactly may be frozen, and a safe state must then not move the robot by them.
        may_be_frozen = not np.ptp(history.get_values("q"), axis=0).any()
        signal = Signal.JOINT_STATE if may_be_frozen else Signal.AUXILIARY
        return SignalFault(signal, FaultCode.COMMAND_NOT_FOLLOWED, cause)

    def check_direction(self) -> SignalFault | None:
        """Find a joint that has passed its speed limit against its torque, and check if its motor is reversed."""
        step_count = self._runaway_step_count
        velocities = self._history.get_values("dq", 3 * step_count + 1)
        if len(velocities) <= 3 * step_count or not (np.abs(velocities[-1]) > self._runaway_speed).any():
            return None
        direction = np.sign(velocities[-1])
        speed_increments = np.diff(velocities[::step_count], axis=0) * direction
        opposing_torques = -self._history.get_values("commanded", 3 * step_count) * direction
        # Under damping, the acceleration from an external force decays, and that from a reversed motor does not.
        keeps_accelerating = (speed_increments > 0).all(axis=0) & (speed_increments[-1] > 0.9 * speed_increments[0])
        # A load that overpowers the motor accelerates the joint far less than that motor's own torque would.
        inertia = self._rigid_bodies.compute_dynamics(self._history.get_values("q", 1)[0])[0].diagonal()
        duration_s = np.ptp(self._history.get_times(len(velocities)))
        matches_torque = inertia * speed_increments.sum(axis=0) > opposing_torques.mean(axis=0) * duration_s / 2
        is_reversed = (opposing_torques > 0).all(axis=0) & keeps_accelerating & matches_torque
        is_too_fast = np.abs(velocities[-1]) > self._runaway_speed
        joints = np.flatnonzero(is_too_fast & is_reversed)
        if joints.size:
            name = self._robot.joints[joints[0]]
            cause = f"{name} accelerates against its commanded torque: the sign of its motor or its encoder is inverted"
            return SignalFault(Signal.MOTOR_DIRECTION, FaultCode.MOTOR_REVERSED, cause)
        is_opposed = (opposing_torques > self._min_significant_torque).all(axis=0)
        joints = np.flatnonzero(is_too_fast & is_opposed)
        if joints.size:
            joint = joints[0]
            cause = (
                f"the speed of {self._robot.joints[joint]} passed its limit of {self._runaway_speed[joint]:.3g} "
                f"against a commanded torque of {opposing_torques[-1, joint]:.3g}: the robot does not follow its "
                "commands, or a load overpowers the joint"
            )
            return SignalFault(Signal.AUXILIARY, FaultCode.COMMAND_NOT_FOLLOWED, cause)
        return None

    def _check_stuck_joint(self, q: Array, command: Array, now_s: float) -> str | None:
        """Find a joint of a fixed-base robot that a large torque has not moved since arming, whatever the others do."""
        if self._initial_pose is None:
            self._initial_pose = q
        self._is_unmoved &= np.abs(q - self._initial_pose) < self._motion_threshold
        if not self._is_unmoved.any():
            return None
        gravity_torque = self._compute_gravity_torque(q)
        excess_torque = np.abs(command - gravity_torque) - _GRAVITY_MODEL_ERROR * np.abs(gravity_torque)
        is_pushed = self._is_unmoved & (excess_torque > self._stuck_torque)
        self._pushed_since_s = np.where(is_pushed, np.minimum(self._pushed_since_s, now_s), np.inf)
        joint = int(self._pushed_since_s.argmin())
        if now_s - self._pushed_since_s[joint] < _STATIONARY_TIMEOUT_S:
            return None
        return (
            f"the robot does not follow its commands: {self._robot.joints[joint]} has not moved since arming, with "
            f"{command[joint]:.3g} commanded; its controller is inactive, it is blocked or its position is frozen"
        )

    def _check_repeated_position(self, command: Array) -> str | None:
        """Find a joint whose position repeats exactly under large torques of both signs, whatever the others do."""
        positions = self._history.get_values("q", self._block_count)
        is_repeated = (positions == self._repeated_position).all(axis=0)
        self._repeated_position = positions[-1].copy()
        min_command = np.where(is_repeated, np.minimum(self._min_repeat_command, command), np.inf)
        max_command = np.where(is_repeated, np.maximum(self._max_repeat_command, command), -np.inf)
        self._min_repeat_command, self._max_repeat_command = min_command, max_command
        if (max_command - min_command <= 2 * self._stuck_torque).all():
            return None
        gravity_torque = self._compute_gravity_torque(positions[-1])
        excess_torque = np.minimum(max_command - gravity_torque, gravity_torque - min_command) - self._stuck_torque
        joint = int(excess_torque.argmax())
        if excess_torque[joint] <= 0:
            return None
        return (
            f"the robot does not follow its commands: the position of {self._robot.joints[joint]} repeats with "
            f"{min_command[joint]:.3g} to {max_command[joint]:.3g} commanded; it is frozen, or the joint is jammed"
        )

    def _check_motion(self, q: Array, command: Array, now_s: float) -> str | None:
        """Find a robot that no torque has moved since arming, or that stays still under torque of both signs."""
        if self._stationary_pose is None or (np.abs(q - self._stationary_pose) > self._motion_threshold).any():
            self._has_moved = self._stationary_pose is not None
            self._stationary_pose, self._stationary_since_s = q, now_s
            self._min_command = self._max_command = command
            self._loaded_since_s = np.inf
            return None
        self._min_command = np.minimum(self._min_command, command)
        self._max_command = np.maximum(self._max_command, command)
        is_standing = self._robot.base == "floating" and self._has_moved  # Its joints carry an unknown load.
        if now_s - self._stationary_since_s < _STATIONARY_TIMEOUT_S or is_standing:
            return None

        gravity_torque = self._compute_gravity_torque(q)
        breakaway_torque = self._min_significant_torque + _GRAVITY_MODEL_ERROR * np.abs(gravity_torque)
        is_pushed_up = self._max_command - gravity_torque > breakaway_torque
        is_pushed_down = gravity_torque - self._min_command > breakaway_torque
        # A contact resists in one direction only.
        is_unresponsive = is_pushed_up & is_pushed_down if self._has_moved else is_pushed_up | is_pushed_down
        if not is_unresponsive.any():
            return None
        self._loaded_since_s = min(self._loaded_since_s, now_s)
        if now_s - self._loaded_since_s < _STATIONARY_TIMEOUT_S:
            return None
        joint = int(is_unresponsive.argmax())
        return (
            f"the robot does not follow its commands: no joint has moved for {now_s - self._stationary_since_s:.1f} s, "
            f"with {self._min_command[joint]:.3g} to {self._max_command[joint]:.3g} commanded on "
            f"{self._robot.joints[joint]}; its controller is inactive, its brakes are on or its positions are frozen"
        )

    def _compute_gravity_torque(self, q: Array) -> Array:
        """Return the part of the command that holds a fixed-base robot against gravity at `q`."""
        carries_weight = self._robot.base == "fixed" and not self._robot.cancels_gravity
        return self._rigid_bodies.compute_dynamics(q)[1] if carries_weight else np.zeros(len(q))

    def _compute_added_torque(self) -> Array | float:
        """Return a bound on the gravity compensation that the robot adds to the command."""
        if not self._robot.cancels_gravity:
            return 0.0
        _, gravity_torque = self._rigid_bodies.compute_dynamics(self._history.get_values("q", 1)[0])
        return (1 + _GRAVITY_MODEL_ERROR) * np.abs(gravity_torque)
