"""The data of one control cycle, as a flat record that crosses a pipe without serialisation."""

import struct
from enum import IntEnum

import numpy as np

from jointloop.utils.arrays import Array

MAX_FINITE_MEASUREMENT = 1e9
"""A measurement of this magnitude or more counts as not finite."""
VELOCITY_COMMAND_SIZE = 3

_COUNTER_NAMES = ("stamp", "cycle", "mode", "applied", "fresh")
_COUNTERS = struct.Struct(f"{len(_COUNTER_NAMES)}q")


class Mode(IntEnum):
    """A state of the bridge. `jointloop.bridge.state_machine` defines the transitions."""

    PASSIVE = 0
    """The robot is damped or not commanded."""
    RAMP = 1
    """The robot moves from its measured pose to the policy's start pose."""
    HOLD = 2
    """The robot holds the start pose until the policy takes over."""
    POLICY = 3
    """The policy controls the robot."""
    HALT = 4
    """The policy runs at a zero command, before the robot is lowered."""
    LOWER = 5
    """The robot brakes and moves to its rest pose."""
    FAULT = 6
    """The robot is in its safe state, which is latched until a reset."""
    WAIT = 7
    """The robot holds its position because an input of the policy, such as its goal, is missing."""


def _get_measurement_sizes(joint_count: int) -> dict[str, int]:
    joint_sizes = dict.fromkeys(("q", "dq", "torque"), joint_count)
    return joint_sizes | {"quaternion": 4, "gyro": 3, "accel": 3, "lin_vel": 3}


def make_cycle_dtype(joint_count: int, command_size: int = VELOCITY_COMMAND_SIZE) -> np.dtype[np.void]:
    """Return the layout of one record: five int64 counters, followed by the float64 vectors of `CycleData`.

    The counters are `stamp` (ns), `cycle`, `mode`, `applied` (the stamp of the sample whose action is applied, or 0)
    and `fresh` (whether this cycle received a new state).
    """
    output_sizes = dict.fromkeys(("u", "kp", "kd", "commanded", "action"), joint_count)
    input_sizes = {"command": command_size, "goal": max(3, joint_count), "sticks": 3, "pose": 7}
    vector_sizes = _get_measurement_sizes(joint_count) | output_sizes | input_sizes
    counter_fields = [(name, np.int64) for name in _COUNTER_NAMES]
    vector_fields = [(name, np.float64, (size,)) for name, size in vector_sizes.items()]
    return np.dtype(counter_fields + vector_fields)


class CycleData:
    """Views into one record. Assign to their elements, as in `data.q[:] = positions`; never rebind them.

    A driver writes `stamp` and the measurements, in SI units and in the base frame, and reads the servo command.
    """

    def __init__(self, joint_count: int, command_size: int = VELOCITY_COMMAND_SIZE) -> None:
        self.record = record = np.zeros(1, make_cycle_dtype(joint_count, command_size))
        values = record.view(np.float64)
        self._buffer = values.data
        measurements_start = len(_COUNTER_NAMES)
        servo_start = measurements_start + sum(_get_measurement_sizes(joint_count).values())

        self.stamp = 0
        """The time of the measurements, in nanoseconds on the robot's clock."""
        self.measurements: Array = values[measurements_start:servo_start]
        """`q`, `dq`, `torque`, `quaternion`, `gyro`, `accel` and `lin_vel`, as one vector."""
        self.q: Array = record["q"][0]
        self.dq: Array = record["dq"][0]
        self.torque: Array = record["torque"][0]
        """The joint efforts that the robot reports."""
        self.quaternion: Array = record["quaternion"][0]
        """The orientation of the base in the world, as (w, x, y, z)."""
        self.gyro: Array = record["gyro"][0]
        self.accel: Array = record["accel"][0]
        self.lin_vel: Array = record["lin_vel"][0]
        self.sticks: Array = record["sticks"][0]
        """The remote control's forward, left and yaw axes, from -1 to 1."""

        self.servo_command: Array = values[servo_start : servo_start + 3 * joint_count].reshape(3, joint_count)
        """The rows `u`, `kp` and `kd` of the command `tau = u - kp q - kd dq`."""
        self.u, self.kp, self.kd = self.servo_command
        self.commanded: Array = record["commanded"][0]
        """The torque of `servo_command` at the measured state, after all limits."""

        self.action: Array = record["action"][0]
        """The policy's action that was applied last."""
        self.command: Array = record["command"][0]
        """The policy's command, padded with zeros. It is only recorded."""
        self.goal: Array = record["goal"][0]
        """The policy's goal, padded with zeros. It is only recorded."""
        self.pose: Array = record["pose"][0]
        """The position and the quaternion of the task's object, or zeros."""

        self.quaternion[0] = 1.0
        self.accel[2] = 9.81

    def has_finite_measurements(self) -> bool:
        return bool((np.abs(self.measurements) < MAX_FINITE_MEASUREMENT).all())

    def write_counters(self, cycle: int, mode: Mode, applied_stamp: int, has_new_state: bool) -> None:
        """Write `stamp` and the other counters into the record, before it is sent."""
        _COUNTERS.pack_into(self._buffer, 0, self.stamp, cycle, mode, applied_stamp, has_new_state)
