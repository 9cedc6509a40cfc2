"""The interface between the bridge's control loop and a robot."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from jointloop.control.cycle_data import CycleData
from jointloop.control.law import JointControlLaw
from jointloop.model.robot import Robot
from jointloop.utils.arrays import Vector
from jointloop.utils.config import FrozenConfig

Request = Literal["arm", "stop", "emergency_stop", "reset"]
"""A state change that an operator can request."""


class RobotFault(Exception):
    """The robot or the connection to it cannot be used. The bridge faults, and shows the message as the cause."""


class ControlLoopConfig(FrozenConfig):
    """Everything that the control loop and its driver know. The policy itself runs in another process."""

    robot: Robot
    task: str = ""
    """The name of the policy's task, whose scene a simulated driver places around the robot."""
    pose: str = ""
    """The name of the policy's input for an object's pose, if it has one."""
    law_lists: dict[str, Vector]
    """The joint control law in serialisable form. Read it through `law`."""
    rate_hz: float
    """The policy's rate."""
    control_hz: float
    """The rate at which the law's torque is computed."""
    driver: str
    address: str = ""
    """The value of `--address`, whose meaning the driver defines."""
    namespace: Annotated[str, Field(pattern=r"^(/[A-Za-z_][A-Za-z0-9_]*)*$")] = ""
    """The ROS namespace of the bridge's topics."""
    start_ranges: tuple[tuple[float, float], ...] = ()
    """The range of each joint's initial position in training, if the policy records one."""
    command_size: int = 3
    """The width of `CycleData.command`: the number of the policy's command axes, and at least 3."""
    awaited_inputs: tuple[str, ...] = ("goal",)
    """The policy's inputs that can time out, which the cause of the mode `wait` names."""
    arm: bool = False
    """Whether the bridge arms once, as soon as its checks pass."""

    @cached_property
    def law(self) -> JointControlLaw:
        return JointControlLaw.from_dict(self.law_lists)


class Driver(ABC):
    """A connection to one robot, which exchanges measurements and commands with the loop through `frame`.

    Each cycle calls `read`, `write` and `send` in that order, in every state of the bridge. They run in the real-time
    process and must not block, except for `read` with `has_blocking_read`. Joint arrays are in the order of
    `config.robot.joints`, which the driver maps to the robot's order by name. Write into the arrays of `frame` in
    place, as in `frame.q[:] = positions`.
    """

    is_hardware: ClassVar[bool] = True
    """Whether a real robot may be connected. It then needs an address, arms only on request and has deadlines."""
    address_description: ClassVar[str] = "the robot's address"
    """What `--address` means, for the error message if it is missing."""
    needs_vendor_sdk: ClassVar[bool] = False
    """Whether the loop runs in the interpreter `JOINTLOOP_SDK_PYTHON`. Import the SDK only in `__init__` or later."""
    has_blocking_read = False
    """Whether `read` waits for the robot's next state, so that the robot sets the loop's rate."""
    has_fixed_gains = False
    """Whether the robot's own servos apply the law's gains in every state of the bridge."""
    confirms_commands = False
    """Whether the robot stops by itself without commands, so that the loop need not check its response to them."""
    watchdog_timeout_s = 0.1
    """The time without a report from the loop after which the supervisor considers it hung."""

    motor_direction_valid = True
    """The loop clears this when a joint moves against its torque, because damping would then accelerate the joint."""
    request: Request | None = None
    """The driver sets this when a button on the robot's remote requests a state change. The loop clears it."""

    def __init__(self, config: ControlLoopConfig, frame: CycleData) -> None:
        """Connect to the robot without moving it, or raise an `InputError`. A subclass must call this first."""
        self.frame = frame
        self.rate_hz = config.control_hz
        """The loop's rate. A driver whose robot has another rate overwrites it in its constructor."""

    @classmethod
    @abstractmethod
    def check_config(cls, config: ControlLoopConfig) -> tuple[str, ...]:
        """Return the policy inputs that the driver supplies, or raise an `InputError` if it cannot run `config`.

        The inputs are `joint_pos` and `joint_vel`, and any of `gravity` (from `frame.quaternion`), `ang_vel` (from
        `frame.gyro`), `lin_vel` and an object's pose. This runs before the loop starts, and must not contact the robot.
        """

    @classmethod
    def get_robot_name(cls, config: ControlLoopConfig) -> str | None:
        """Return the shipped robot that this driver drives, if it drives only one.

        `config.robot` must then have that robot's kinematics, and the bridge enforces that robot's limits.
        """
        return None

    @abstractmethod
    def read(self) -> bool:
        """Write the latest measurements into `frame`, and return whether they are new.

        New measurements need `frame.q`, `frame.dq`, `frame.torque`, the arrays of the other supplied inputs, and a
        `frame.stamp` that increases, in nanoseconds on the robot's clock. After a `RobotFault` the loop keeps using
        the measurements only if this call has set `frame.stamp`.
        """

    @abstractmethod
    def write(self) -> None:
        """Send the command in `frame`, or prepare it for `send`. It may raise a `RobotFault`.

        A torque-controlled robot takes `frame.commanded`. A robot with PD servos takes `frame.u`, `frame.kp` and
        `frame.kd` of `tau = u - kp q - kd dq`. Both forms include the safety limits.
        """

    def send(self) -> None:
        """Transmit the command that `write` prepared. This is called on the cycle's exact tick."""

    def get_stale_reason(self) -> str:
        """Return the reason why `read` has had no new measurements, for the message of the resulting fault."""
        return "the robot is silent"

    def get_arming_error(self) -> str | None:
        """Return the reason why the robot cannot be armed now, or None if it can."""
        return None

    def activate(self) -> None:
        """Take control of the robot when the bridge arms. It may raise a `RobotFault`."""

    def deactivate(self) -> None:
        """Give up control when the bridge becomes passive, loses the state or closes, even if it was never active."""

    def clear_errors(self) -> None:
        """Clear the robot's own errors when the operator resets a fault."""

    def close(self) -> None:
        """Close the connection."""

    @classmethod
    def send_failsafe_command(cls, config: ControlLoopConfig) -> None:
        """Put the robot into a safe state, if possible, from the supervisor's process after the loop has died."""
