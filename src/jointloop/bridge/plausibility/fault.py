"""The result of a failed plausibility check."""

from dataclasses import dataclass
from enum import Enum, auto

from jointloop.bridge.faults import FaultCode


class Signal(Enum):
    """A measurement, or a group of them, that can no longer be trusted."""

    POSITION = auto()
    VELOCITY = auto()
    JOINT_STATE = auto()
    """Positions and velocities together."""
    ORIENTATION = auto()
    GYRO = auto()
    IMU = auto()
    """Orientation and gyro together."""
    MOTOR_DIRECTION = auto()
    """The sign with which a torque moves its joint."""
    AUXILIARY = auto()
    """A signal that no safe state uses, such as an effort or the accelerometer."""


@dataclass(frozen=True)
class SignalFault:
    signal: Signal
    code: FaultCode
    cause: str
    """The message that users see, which names the signal."""
