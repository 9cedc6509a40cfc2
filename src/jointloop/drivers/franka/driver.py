"""The `franka` driver: torque control of an FR3 through pylibfranka. The robot compensates gravity and friction."""

import contextlib
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from typing import Any

import numpy as np

from jointloop.control.cycle_data import CycleData
from jointloop.drivers.franka.hand import FINGER_JOINT, FrankaHand, format_sdk_error
from jointloop.drivers.interface import ControlLoopConfig, Driver, RobotFault
from jointloop.errors import InputError

JOINTS = tuple(f"fr3_joint{number}" for number in range(1, 8))
FLANGE_LINK = "fr3_link8"
_CONTROL_HZ = 1000
_MAX_TORQUE_SLEW = 1000.0  # N m/s
_FINGER_CLOSING_THRESHOLD_M = 0.02  # half of a finger's travel
_WRIST_LEVER_M = 0.5  # converts the collision force to a threshold for moments


class FrankaDriver(Driver):
    """Drives an FR3 through the Franka Control Interface, and its hand if the policy's robot has one."""

    address_description = "the robot's IP address"
    needs_vendor_sdk = True
    has_blocking_read = True
    confirms_commands = True
    watchdog_timeout_s = 5.0  # starting and error recovery block; the robot itself stops after 20 missed cycles

    def __init__(self, config: ControlLoopConfig, frame: CycleData) -> None:
        if not find_spec("pylibfranka"):
            raise InputError(f"the franka driver needs pylibfranka, which {sys.executable} lacks: see docs/install.md")
        import pylibfranka

        super().__init__(config, frame)
        self._sdk = pylibfranka
        self._robot = config.robot
        self._law = config.law
        self._arm_indices = np.array([config.robot.joints.index(name) for name in JOINTS])
        self._finger_index = int(config.robot.pd_joint_mask.argmin())
        self._torque_control: Any = None
        """The SDK's active control object, while the driver is active."""
        self._last_state: Any = None
        try:
            # The default would refuse a kernel that is not real-time. The bridge measures its timing instead.
            self._connection = pylibfranka.Robot(config.address, pylibfranka.RealtimeConfig.kIgnore)
        except Exception as error:  # the binding's exceptions have no common base class
            raise InputError(
                f"cannot connect to an FR3 at {config.address} (is its FCI switched on?): {error}"
            ) from error
        self._hand = FrankaHand(config.address) if config.robot.gripper else None

    @classmethod
    def get_robot_name(cls, config: ControlLoopConfig) -> str:
        return "fr3"

    @classmethod
    def check_config(cls, config: ControlLoopConfig) -> tuple[str, ...]:
        robot = config.robot
        expected_joints = (*JOINTS, FINGER_JOINT) if robot.gripper == FINGER_JOINT else JOINTS
        if sorted(robot.joints) != sorted(expected_joints):
            raise InputError(f"the policy is for {robot.name}, whose joints are not an FR3's")
        if not robot.cancels_gravity:
            raise InputError(f"an FR3 needs a policy made with cancels_gravity, which is false for {robot.name}")
        if not 0 < (robot.torque_slew or 0) < _MAX_TORQUE_SLEW:
            raise InputError(
                f"an FR3 needs a policy made with a torque_slew below {_MAX_TORQUE_SLEW:g}, not {robot.torque_slew}"
            )
        if config.control_hz != _CONTROL_HZ:
            raise InputError(
                f"an FR3 needs a policy made with a control_hz of {_CONTROL_HZ}, not {config.control_hz:g}"
            )
        if robot.payload and robot.payload.link != FLANGE_LINK:
            raise InputError(f"an FR3 takes its payload in the frame of {FLANGE_LINK}, not of {robot.payload.link}")
        return ("joint_pos", "joint_vel")

    def read(self) -> bool:
        with self._convert_sdk_errors():
            state = self._torque_control.readOnce()[0] if self._torque_control else self._connection.read_once()
        self._last_state = state
        frame, indices = self.frame, self._arm_indices
        frame.q[indices] = state.q
        frame.dq[indices] = state.dq
        frame.torque[indices] = state.tau_J
        # The robot measures the slew from the last command that it accepted, so the limiter must start from that one.
        frame.commanded[indices] = state.tau_J_d
        frame.stamp = round(state.time.to_sec() * 1000) * 1_000_000
        if self._hand:
            frame.q[self._finger_index] = self._hand.read_finger_position()
        return True

    def write(self) -> None:
        if not self._torque_control:
            return
        frame, finger = self.frame, self._finger_index
        with self._convert_sdk_errors():
            self._torque_control.writeOnce(self._sdk.Torques(frame.commanded[self._arm_indices].tolist()))
        if self._hand and frame.kp[finger]:  # the finger's gain is zero until the policy's first action
            finger_target = self._law.q0[finger] + self._law.action_scale[finger] * frame.action[finger]
            self._hand.send_command(should_close=bool(finger_target < _FINGER_CLOSING_THRESHOLD_M))

    def get_arming_error(self) -> str | None:
        mode = self._last_state.robot_mode
        if mode in (self._sdk.RobotMode.Idle, self._sdk.RobotMode.Reflex):  # arming recovers from an earlier reflex
            return None
        return f"the FR3 is in the mode {mode.name}, not Idle"

    def activate(self) -> None:
        safety, payload = self._robot.safety, self._robot.payload
        torque_thresholds = np.array(safety.collision_torque or self._robot.limit("effort") / 2)
        arm_thresholds = torque_thresholds[self._arm_indices].tolist()
        wrench_thresholds = [safety.collision_force_n] * 3 + [safety.collision_force_n * _WRIST_LEVER_M] * 3
        self.clear_errors()
        with self._convert_sdk_errors():
            if payload:
                self._connection.set_load(payload.mass_kg, payload.centre_m, np.diag(payload.inertia).ravel().tolist())
            else:  # a load that an earlier program set would make the arm rise
                self._connection.set_load(0.0, [0.0] * 3, [0.0] * 9)
            self._connection.set_collision_behavior(
                arm_thresholds, arm_thresholds, wrench_thresholds, wrench_thresholds
            )
            self._torque_control = self._connection.start_torque_control()
        self.read()

    def deactivate(self) -> None:
        if self._torque_control:
            with self._convert_sdk_errors():
                self._connection.stop()
            self._torque_control = None

    def clear_errors(self) -> None:
        with self._convert_sdk_errors():
            if self._connection.read_once().robot_mode == self._sdk.RobotMode.Reflex:
                self._connection.automatic_error_recovery()

    def close(self) -> None:
        if self._hand:
            self._hand.close()

    @contextlib.contextmanager
    def _convert_sdk_errors(self) -> Iterator[None]:
        """Raise a `RobotFault` in place of any SDK exception, which also ends torque control."""
        try:
            yield
        except Exception as error:
            self._torque_control = None
            raise RobotFault(f"the FR3 stopped: {format_sdk_error(error)}") from error
