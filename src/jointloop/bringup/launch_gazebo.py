"""Launches a training through the environment node, or a stock `gz sim` beside a deployment."""

from typing import Any

from launch import LaunchDescription
from launch.actions import ExecuteProcess, Shutdown
from launch_ros.actions import Node
from pydantic import Field, NonNegativeInt, PositiveInt

from jointloop.bringup import gz_sim
from jointloop.bringup.deployment import DeploymentConfig, NodeSpec
from jointloop.bringup.launch import (
    SIGTERM_TIMEOUT_S,
    LaunchArguments,
    build_description,
    create_launch_directory,
    make_node_action,
)
from jointloop.errors import InputError
from jointloop.policy.file import load_policy
from jointloop.sim.gazebo.bindings import get_private_transport_environment
from jointloop.utils.config import FrozenConfig
from jointloop.utils.processes import make_python_command


class TrainingLaunchConfig(FrozenConfig):
    """The arguments of `train_gazebo.launch.py`."""

    out: str = Field(description="The run's output directory")
    task: str = Field(default="dyret-balance", description="The task; by default dyret-balance")
    sim: str = Field(default="gazebo", description="The simulator; by default gazebo")
    algo: str = Field(default="ppo", description="The algorithm; by default ppo")
    worlds: PositiveInt = Field(default=32, description="The number of environments; by default 32")
    steps: PositiveInt = Field(default=100_000, description="Environment steps; by default 100000, for dyret-balance")
    seed: NonNegativeInt = Field(default=0, description="The random seed; by default 0")
    resume: bool = Field(default=False, description="Continue the run in the output directory")
    namespace: str = Field(default="", description="The ROS namespace of the environment node")


def build_training_description() -> LaunchDescription:
    """Describe an environment node, and a `jointloop train` process that uses it."""

    def build_actions(config: TrainingLaunchConfig, _: LaunchArguments) -> list[Any]:
        namespace = f"/{config.namespace.strip('/')}"
        env_node = NodeSpec("env_node", namespace, config.model_dump(include={"task", "sim", "worlds"}))
        options = config.model_dump(include={"out", "algo", "steps", "seed"})
        options["env-node"] = f"{namespace.rstrip('/')}/env_node"
        command = [*make_python_command("jointloop"), "train", config.task]
        command += [f"--{name}={value}" for name, value in options.items()]
        if config.resume:
            command.append("--resume")
        return [make_node_action(env_node), _make_process_action(command, sigterm_timeout=SIGTERM_TIMEOUT_S)]

    return build_description(TrainingLaunchConfig, build_actions, {})


def bring_up_gz_sim(deployment: DeploymentConfig, arguments: LaunchArguments) -> tuple[DeploymentConfig, list[Any]]:
    """A `RobotBringup` that starts `gz sim` and ros_gz's bridge, and Gazebo's window if `window` is true."""
    if deployment.driver != "topics" or deployment.address:
        raise InputError("gz sim uses the topics driver with a generated topics file: omit driver:= and address:=")
    directory = create_launch_directory()
    policy = load_policy(deployment.policy)
    gz_sim.write_world(policy.robot, policy.law, directory)

    environment = get_private_transport_environment()
    server_command = ["gz", "sim", "-s", "-r", str(directory / gz_sim.WORLD_FILE_NAME)]
    actions = [
        _make_process_action(server_command, name="gz", additional_env=environment),
        Node(
            package="ros_gz_bridge",
            executable="parameter_bridge",
            exec_name="parameter_bridge",
            parameters=[{"config_file": str(directory / gz_sim.BRIDGE_FILE_NAME)}],
            on_exit=Shutdown(),
            additional_env=environment,
        ),
    ]
    if arguments["window"] == "true":  # a server that is started together with its window can wait for it for ever
        actions.append(_make_process_action(["gz", "sim", "-g"], name="window", additional_env=environment))
    topics_path = directory / gz_sim.TOPICS_FILE_NAME
    return deployment.changed(address=str(topics_path), arm=deployment.arm is not False), actions


def _make_process_action(command: list[str], **options: Any) -> ExecuteProcess:
    return ExecuteProcess(cmd=command, output="screen", on_exit=Shutdown(), **options)
