"""Fault codes: stable identifiers for programs, beside the messages for people."""

from dataclasses import dataclass
from enum import StrEnum


class FaultCode(StrEnum):
    """The kind of a fault. The values are published on `/diagnostics`, and docs/reference/faults.md lists them."""

    # Requests
    EMERGENCY_STOP = "emergency_stop"
    REQUESTED = "requested"
    ARMING_TIMEOUT = "arming_timeout"

    # Processes and timing
    ACTION_TIMEOUT = "action_timeout"
    ACTION_NOT_FINITE = "action_not_finite"
    OTHER_CONTROL_CLIENT = "other_control_client"
    HEARTBEAT_TIMEOUT = "heartbeat_timeout"
    BRIDGE_NODE_DIED = "bridge_node_died"
    DEADLINE_MISSED = "deadline_missed"
    LOOP_INTERRUPTED = "loop_interrupted"
    LOOP_TIMEOUT = "loop_timeout"
    LOOP_DIED = "loop_died"
    RECORDER_FAILED = "recorder_failed"

    # The link to the robot
    DRIVER_ERROR = "driver_error"
    STATE_TIMEOUT = "state_timeout"

    # Safety limits
    POSITION_LIMIT = "position_limit"
    SPEED_LIMIT = "speed_limit"
    TILT_LIMIT = "tilt_limit"
    POWER_LIMIT = "power_limit"
    COLLISION_MARGIN = "collision_margin"
    REST_PATH_BLOCKED = "rest_path_blocked"

    # Plausibility of the signals
    SIGNAL_NOT_FINITE = "signal_not_finite"
    SIGNAL_FROZEN = "signal_frozen"
    SIGNAL_JUMP = "signal_jump"
    VELOCITY_MISMATCH = "velocity_mismatch"
    GYRO_MISMATCH = "gyro_mismatch"
    ACCELEROMETER_MISMATCH = "accelerometer_mismatch"
    INVALID_QUATERNION = "invalid_quaternion"

    # Response to commands
    EFFORT_MISMATCH = "effort_mismatch"
    COMMAND_NOT_FOLLOWED = "command_not_followed"
    MOTOR_REVERSED = "motor_reversed"


@dataclass(frozen=True)
class Fault:
    """A failed check."""

    code: FaultCode
    cause: str
    """The message that users see."""
