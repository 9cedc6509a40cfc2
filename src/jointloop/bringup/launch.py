"""Launch descriptions for `ros2 launch`. The files in `launch/` import this module."""

import atexit
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from launch import LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction, Shutdown
from launch_ros.actions import Node

from jointloop.bringup.deployment import DeploymentConfig, NodeSpec, reserve_namespace
from jointloop.bringup.launch_shutdown import forward_sigint, shut_down_on_sigterm, stop_after_bridge
from jointloop.utils.config import FrozenConfig
from jointloop.utils.ros_environment import get_discovery_environment

SIGTERM_TIMEOUT_S = "30"
"""By default launch sends SIGTERM 5 s after Ctrl-C and SIGKILL 5 s later, which could drop the robot."""

type LaunchArguments = dict[str, str]
type RobotBringup = Callable[[DeploymentConfig, LaunchArguments], tuple[DeploymentConfig, list[Any]]]
"""Returns the deployment to run, and the launch actions that start the robot's own processes."""


def build_deployment_description(robot_bringup: RobotBringup | None = None, **defaults: str) -> LaunchDescription:
    """Describe a deployment. `defaults` are default values of its launch arguments."""

    def build_actions(deployment: DeploymentConfig, arguments: LaunchArguments) -> list[Any]:
        robot_actions: list[Any] = []
        if robot_bringup:
            deployment, robot_actions = robot_bringup(deployment, arguments)
        node_specs = deployment.build_node_specs()
        namespace = node_specs[0].namespace
        atexit.register(reserve_namespace(namespace).close)
        if robot_actions:
            robot_actions = stop_after_bridge(robot_actions, namespace)
        return [*robot_actions, *map(make_node_action, node_specs)]

    return build_description(DeploymentConfig, build_actions, defaults)


def build_sysid_description() -> LaunchDescription:
    """Describe `sysid_node`, which starts a bridge and a policy node of its own for each gain setting."""
    from jointloop.sysid.plan import RecordingPlan  # deferred: it needs a simulator, and a deployment does not

    def build_actions(plan: RecordingPlan, _: LaunchArguments) -> list[Any]:
        parameters = plan.model_dump(mode="json", exclude={"namespace"}, exclude_defaults=True)
        for key in parameters.keys() & {"kp", "kd"}:  # a ROS parameter cannot be a list of lists
            parameters[key] = " ".join(",".join(map(str, gains)) for gains in parameters[key])
        return [make_node_action(NodeSpec("sysid_node", f"/{plan.namespace.strip('/')}", parameters))]

    return build_description(RecordingPlan, build_actions, {})


def build_description[Config: FrozenConfig](
    config_class: type[Config], build_actions: Callable[[Config, LaunchArguments], list[Any]], defaults: LaunchArguments
) -> LaunchDescription:
    """Declare each field of `config_class` as a launch argument, and launch the actions for the parsed values."""

    def parse_and_launch(context: Any) -> list[Any]:
        arguments = context.launch_configurations
        context.environment.update(get_discovery_environment())
        values = {name: arguments[name] for name in config_class.model_fields if arguments[name]}
        actions = build_actions(config_class.parse(values, "launch arguments"), arguments)
        shut_down_on_sigterm(context)
        return [forward_sigint(actions), *actions]

    declarations = []
    for name, field in config_class.model_fields.items():
        default_value = defaults.get(name, None if field.is_required() else "")
        declarations.append(DeclareLaunchArgument(name, default_value=default_value, description=field.description))
    return LaunchDescription([*declarations, OpaqueFunction(function=parse_and_launch)])


def make_node_action(spec: NodeSpec) -> Node:
    """The exit of a node ends the launch, except that of the policy node: the bridge outlives it, in its safe state."""
    return Node(
        package="jointloop",
        executable=spec.executable,
        namespace=spec.namespace,
        parameters=[spec.parameters],
        output="screen",
        sigterm_timeout=SIGTERM_TIMEOUT_S,
        on_exit=None if spec.executable == "policy_node" else Shutdown(),
    )


def create_launch_directory() -> Path:
    """Return a temporary directory for generated files, which is removed when the launch exits."""
    directory = tempfile.TemporaryDirectory(prefix="jointloop-")
    atexit.register(directory.cleanup)
    return Path(directory.name)
