"""The YAML file that tells the `topics` driver how to reach a robot. `docs/topics.md` explains it."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from jointloop.control.law import JointControlLaw
from jointloop.errors import InputError, join_names
from jointloop.model.registry import ROBOTS
from jointloop.utils import files
from jointloop.utils.config import FrozenConfig

SHIPPED_CONFIG_DIRECTORY = files.PACKAGE_DIRECTORY / "config" / "topics"
MAX_DAMPING_S = 3.0
"""The longest time for which torque-controlled joints are damped after the loop's last command."""
RosName = Annotated[str, Field(pattern=r"^(/([A-Za-z_]|\{joint\})([A-Za-z0-9_]|\{joint\})*)+$")]
"""An absolute ROS name, which may contain the placeholder `{joint}`."""
PerJointGain = float | list[float] | dict[str, float]


class TopicConfig(FrozenConfig):
    """A topic and its quality of service."""

    topic: RosName
    reliability: Literal["reliable", "best_effort"] = "best_effort"
    depth: PositiveInt = 1


class SensorTopicConfig(TopicConfig):
    """The topic of an IMU or of odometry."""

    frame: str | None = None
    """The URDF link in whose frame the sensor reports. It overrides the frame in the messages."""


class ServoGains(FrozenConfig):
    """The PD gains of the robot's own servos."""

    kp: PerJointGain
    kd: PerJointGain


class CommandTopicConfig(TopicConfig):
    """The topic on which the robot takes commands, and their form."""

    reliability: Literal["reliable", "best_effort"] = "reliable"
    message: Literal["JointState", "JointTrajectory", "Float64MultiArray", "Float64"]
    order: tuple[str, ...] | None = None
    """The order of the joints in a Float64MultiArray, which carries no names."""
    send: Literal["torques", "targets"]
    controller: RosName | None = None
    """The joint_trajectory_controller from which the servo gains are read."""
    gains: ServoGains | None = None
    """The servo gains, if they cannot be read from a controller."""

    @model_validator(mode="after")
    def _check_key_combination(self) -> Self:
        has_one_gain_source = (self.controller is None) != (self.gains is None)
        if (self.send == "targets") != has_one_gain_source:
            raise ValueError("`send: targets` needs either `controller` or `gains`, and `send: torques` takes neither")
        if (self.message == "Float64MultiArray") != (self.order is not None):
            raise ValueError("`order` must list the joints of a Float64MultiArray, and belongs to no other message")
        if (self.message == "Float64") != ("{joint}" in self.topic):
            raise ValueError("Float64 needs {joint} in its topic, and no other message takes it")
        if self.message == "JointTrajectory" and self.send != "targets":
            raise ValueError("a JointTrajectory carries targets, not torques")
        return self

    def get_interfaces(self, law: JointControlLaw) -> list[str]:
        """Return each joint's command interface under `law`: position, velocity or torque."""
        return law.get_target_types() if self.send == "targets" else ["torque"] * len(law.kp)

    def needs_stop_command(self, law: JointControlLaw) -> bool:
        """Return whether the last command must be cancelled. Only a position target may safely stay in force."""
        return set(self.get_interfaces(law)) != {"position"}


class TopicsConfig(FrozenConfig):
    """The content of the `topics` driver's file."""

    robot: str
    hardware: str | None = None
    """The shipped robot behind the topics. A policy is then matched by its kinematics instead of by `robot`."""
    rate_hz: PositiveFloat
    """The rate at which the robot publishes its joint states."""
    joint_states: TopicConfig
    imu: SensorTopicConfig | None = None
    odometry: SensorTopicConfig | None = None
    commands: CommandTopicConfig
    names: dict[str, str] = Field(default_factory=dict)
    """The robot's name for each joint whose name differs from the policy's."""

    @field_validator("hardware")
    @classmethod
    def _check_hardware(cls, name: str | None) -> str | None:
        if name is not None and name not in ROBOTS:
            raise ValueError(f"{name!r} is not one of the shipped robots {join_names(ROBOTS)}")
        return name

    def map_joint_names(self, joints: tuple[str, ...]) -> list[str]:
        """Return the robot's names for the policy's `joints`."""
        return [self.names.get(name, name) for name in joints]


def load_topics_config(address: str) -> TopicsConfig:
    """Read the file at the path `address`, or the shipped file of that name."""
    shipped_names = sorted(path.stem for path in SHIPPED_CONFIG_DIRECTORY.glob("*.yaml"))
    path = SHIPPED_CONFIG_DIRECTORY / f"{address}.yaml" if address in shipped_names else Path(address)
    if not path.is_file():
        raise InputError(
            f"the topics driver's address is a YAML file or one of {join_names(shipped_names)}, not {address!r}"
        )
    return TopicsConfig.parse(files.read_yaml(path), path)
