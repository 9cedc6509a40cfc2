"""The nodes' ROS parameters. The field names are the parameter names."""

import os
from typing import Annotated

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from jointloop.utils.arrays import Vector
from jointloop.utils.config import FrozenConfig


class NodeParameters(FrozenConfig):
    owner_pid: int = Field(default_factory=os.getppid)
    """When this process dies, the node ends. A deployment's node first brings the robot to rest."""


class PolicyParameters(NodeParameters):
    policy: str
    command: Vector = ()
    """A fixed command, with one value per axis."""
    goal: Vector = ()
    joy_axes: tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt] = (1, 0, 3)
    """The indices in `Joy.axes` of the forward, left and turn-left sticks."""
    joy_button: NonNegativeInt = 4
    """The index in `Joy.buttons` of the dead man's button."""


class BridgeParameters(NodeParameters):
    policy: str
    driver: str
    address: str = ""
    arm: bool | None = None
    """Whether the bridge arms by itself. By default it does on a simulator only."""
    seconds: NonNegativeFloat = 0.0
    """The run ends after this long under the policy, or this long without being armed. Zero means no limit."""
    bag: str = ""
    exit_on_fault: bool = False
    summary_fd: int | None = None
    """An inherited pipe to which the node writes its summary and its error, instead of printing the error."""


class EnvParameters(NodeParameters):
    task: str
    sim: str = "mujoco"
    worlds: Annotated[int, Field(ge=1, le=4096)] = 1
    """The number of environments."""
    seed: NonNegativeInt = 0
    robot: str | None = None
    action: str | None = None
    kp: Vector | None = None
    kd: Vector | None = None
    scale: Vector | None = None
