"""`jointloop deploy`, and the commands that prepare a deployment: `emulate`, `controllers` and `world`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from jointloop.cli.options import (
    AddressOption,
    ArmOption,
    DriverOption,
    JsonOption,
    NamespaceOption,
    PolicyArgument,
    parse_numbers,
)
from jointloop.cli.terminal import print_result, print_status
from jointloop.utils import files
from jointloop.utils.scheduling import set_realtime_priority
from jointloop.utils.signals import StopSignals

_ExpectedGainOption = Annotated[
    str | None, Option(help="Reject the policy unless it was trained with this PD gain: one value, or one per joint.")
]


def deploy_policy(
    policy_source: PolicyArgument,
    driver: DriverOption,
    address: AddressOption = "",
    arm: ArmOption = False,
    command: Annotated[
        str | None,
        Option(metavar="VX,VY,YAW", help="A constant command, one value per axis. It applies until one is published."),
    ] = None,
    goal: Annotated[
        str | None, Option(help="A constant goal, as joint positions or x,y,z. It applies until one is published.")
    ] = None,
    kp: _ExpectedGainOption = None,
    kd: _ExpectedGainOption = None,
    duration_s: Annotated[
        float | None, Option("--seconds", help="Stop after the policy has run this long, or after this long unarmed.")
    ] = None,
    bag_directory: Annotated[
        str, Option("--bag", metavar="DIR", help="Record a bag here. Default on hardware: a new directory in ./bags.")
    ] = "",
    namespace: NamespaceOption = "",
    use_keyboard: Annotated[bool, Option("--keyboard", help="Teleoperate from this terminal.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Run a policy through the ROS 2 nodes. Ctrl-C is a controlled stop, and a second Ctrl-C an emergency stop."""
    from jointloop.bringup import subprocess_launcher
    from jointloop.bringup.deployment import DeploymentConfig

    options = {
        "policy": policy_source,
        "driver": driver,
        "address": address,
        "namespace": namespace,
        "bag": bag_directory,
        "arm": arm or None,  # None selects the driver's default
        "command": command or (),
        "goal": goal or (),
        "seconds": duration_s,
    }
    config = DeploymentConfig.parse(options, "deploy")
    if kp or kd:
        from jointloop.policy.file import load_policy
        from jointloop.policy.gain_check import check_policy_gains

        expected_kp = parse_numbers("--kp", kp)
        expected_kd = parse_numbers("--kd", kd)
        check_policy_gains(load_policy(policy_source), expected_kp, expected_kd)
    try:
        summary = subprocess_launcher.run_deployment(config, use_keyboard)
    except subprocess_launcher.BridgeFaultError as fault:
        print_result(fault.summary, as_json)
        raise
    if not as_json and not summary.get("fault_code"):
        summary.pop("fault_code", None)
    print_result(summary, as_json)


def emulate_robot(
    robot_name: Annotated[Literal["go1"], Argument(metavar="ROBOT", help="The robot to emulate: go1.")],
    port: Annotated[int, Option(help="The UDP port on 127.0.0.1.")] = 8007,
    heading_rad: Annotated[
        float, Option("--heading", min=-7, max=7, help="The robot's initial yaw angle, in radians.")
    ] = 0.0,
    is_suspended: Annotated[bool, Option("--hanging", help="Fix the base in the air, as `record` requires.")] = False,
) -> None:
    """Emulate a robot's network protocol on this machine, with simulated physics, until Ctrl-C."""
    from jointloop.drivers.unitree_go1.emulator import EMULATOR_PRIORITY, Go1Emulator
    from jointloop.model.robot import load_robot

    with StopSignals() as should_stop:
        robot = load_robot(robot_name).with_fixed_base() if is_suspended else None
        emulator = Go1Emulator(port, heading_rad, robot)
        deploy_command = f"jointloop deploy go1-walk --driver go1 --address {emulator.address}"
        print_status(f"an emulated {robot_name} is ready for: {deploy_command}")
        set_realtime_priority(EMULATOR_PRIORITY)
        emulator.run(should_stop)


def write_controller_config(
    policy_source: PolicyArgument, output_path: Annotated[Path, Option("--out", help="The new YAML file.")]
) -> None:
    """Write a controller configuration for franka_ros2 with a policy's PD gains."""
    from jointloop.bridge.preflight import make_loop_config
    from jointloop.bringup import franka_ros2
    from jointloop.policy.file import load_policy
    from jointloop.utils.outputs import reserve_file

    with reserve_file(output_path):
        policy = load_policy(policy_source)
        make_loop_config(policy, "topics", "franka_ros2")  # rejects a policy that could not be deployed there
        files.write_yaml(output_path, franka_ros2.build_controller_config(policy))
    print(output_path)


def write_gazebo_world(
    policy_source: PolicyArgument, output_directory: Annotated[Path, Option("--out", help="The new directory.")]
) -> None:
    """Write a `gz sim` world with a policy's robot and PD gains, and the files that connect to it through ros_gz."""
    from jointloop.bringup import gz_sim
    from jointloop.policy.file import load_policy

    policy = load_policy(policy_source)
    gz_sim.write_world(policy.robot, policy.law, output_directory)
    for file_name in (gz_sim.WORLD_FILE_NAME, gz_sim.BRIDGE_FILE_NAME, gz_sim.TOPICS_FILE_NAME):
        print(output_directory / file_name)
