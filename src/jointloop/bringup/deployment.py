"""The configuration of a deployment, and the nodes that it needs."""

import os
import socket
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field, PositiveFloat, field_validator

from jointloop.bridge.preflight import make_loop_config
from jointloop.bridge.supervisor import NAMESPACE_IN_USE_MESSAGE, get_bridge_lock_name
from jointloop.bringup.node_parameters import BridgeParameters, PolicyParameters
from jointloop.drivers.registry import find_driver
from jointloop.errors import InputError
from jointloop.policy.command_sources import check_fixed_inputs, check_topic_inputs
from jointloop.policy.file import load_policy
from jointloop.utils.arrays import Vector
from jointloop.utils.config import FrozenConfig
from jointloop.utils.locks import acquire_named_lock, is_named_lock_held
from jointloop.utils.outputs import reserve_directory
from jointloop.utils.ros_environment import get_discovery_environment


@dataclass(frozen=True)
class NodeSpec:
    """A node to start. `executable` is the name of its module in `jointloop.nodes`."""

    executable: str
    namespace: str
    parameters: dict[str, Any]


class DeploymentConfig(FrozenConfig):
    """The options of `deploy`, which are also the arguments of the launch files."""

    policy: str = Field(description="A policy file, or the name of a shipped policy")
    driver: str = Field(description="A built-in or installed driver, such as mujoco, gazebo, go1, franka or topics")
    address: str = Field(default="", description="The robot's IP address, or the topics driver's YAML file")
    namespace: str = Field(default="", description="The ROS namespace of the nodes")
    arm: bool | None = Field(default=None, description="Move as soon as the checks pass; simulators do by default")
    command: Vector = Field(default=(), description="A fixed command with one value per axis, such as vx,vy,yaw_rate")
    goal: Vector = Field(default=(), description="A fixed goal: one position per joint, or x,y,z")
    seconds: PositiveFloat | None = Field(default=None, description="Stop after this long under the policy")
    bag: str = Field(default="", description="The directory to record to; on hardware by default a new one in ./bags")

    @field_validator("command", "goal", mode="before")
    @classmethod
    def _split_values(cls, value: Any) -> Any:
        return value.split(",") if isinstance(value, str) else value

    def build_node_specs(self) -> list[NodeSpec]:
        """Return the bridge node and the policy node, after every check that is possible before a process starts."""
        policy = load_policy(self.policy)
        check_topic_inputs(policy)
        loop_config, _ = make_loop_config(policy, self.driver, self.address, self.namespace, self.arm)
        check_fixed_inputs(policy, self.command, self.goal, is_simulated=not find_driver(self.driver).is_hardware)
        get_discovery_environment()  # raises if JOINTLOOP_DISCOVERY is invalid
        if self.bag:
            with reserve_directory(Path(self.bag)):
                pass  # the bridge node takes the reservation that lasts

        owner_pid = os.getpid()
        bridge_options = self.model_dump(exclude={"namespace", "command", "goal"}, exclude_none=True)
        node_parameters = {
            "bridge_node": BridgeParameters(owner_pid=owner_pid, **bridge_options),
            "policy_node": PolicyParameters(
                owner_pid=owner_pid, policy=self.policy, command=self.command, goal=self.goal
            ),
        }
        namespace = loop_config.namespace or "/"
        return [
            NodeSpec(executable, namespace, parameters.model_dump(mode="json", exclude_defaults=True))
            for executable, parameters in node_parameters.items()
        ]


def reserve_namespace(namespace: str) -> socket.socket:
    """Reserve the ROS `namespace` for one deployment, for as long as the result is open.

    Call it before any node starts: a second policy node would answer the samples of the first bridge.
    """
    bridge_lock_name = get_bridge_lock_name(namespace)
    if is_named_lock_held(bridge_lock_name):  # a bridge may have been started by hand, or may outlive its deployment
        raise InputError(NAMESPACE_IN_USE_MESSAGE)
    return acquire_named_lock(f"deployment {bridge_lock_name}", NAMESPACE_IN_USE_MESSAGE)
