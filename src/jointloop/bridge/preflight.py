"""Validates a deployment before any process starts or the robot is contacted."""

import numpy as np

from jointloop.bridge.collision_guard import check_start_and_rest_poses
from jointloop.control.balance import WheelBalanceController
from jointloop.control.cycle_data import VELOCITY_COMMAND_SIZE
from jointloop.control.stability import check_stability
from jointloop.drivers.identity import restrict_to_robot
from jointloop.drivers.interface import ControlLoopConfig
from jointloop.drivers.registry import check_driver_config, find_driver
from jointloop.errors import InputError, join_names
from jointloop.model.robot import Robot
from jointloop.policy.file import Policy

MAX_JOINT_COUNT = 48
MAX_COMMAND_SIZE = 32
"""Keeps a cycle's record within the 4096 bytes that a pipe transfers atomically."""


def make_loop_config(
    policy: Policy, driver: str, address: str = "", namespace: str = "", arm: bool | None = None
) -> tuple[ControlLoopConfig, tuple[str, ...]]:
    """Return the control loop's configuration, and the names of the policy inputs that `driver` supplies.

    If `arm` is None, only a simulator arms automatically. Raise `InputError` if the deployment cannot run safely.
    """
    driver_class = find_driver(driver)
    metadata = policy.meta
    if driver_class.is_hardware and not address:
        raise InputError(f"the {driver} driver has no default address: give {driver_class.address_description}")
    if address and not driver_class.is_hardware:
        raise InputError(
            f"the {driver} driver takes no address, but got {address!r}; omit it or select a hardware driver"
        )
    joint_count = len(metadata.joints)
    if joint_count > MAX_JOINT_COUNT:
        raise InputError(f"the bridge takes up to {MAX_JOINT_COUNT} joints, but {metadata.robot} has {joint_count}")
    axis_count = len(metadata.command_ranges)
    if axis_count > MAX_COMMAND_SIZE:
        raise InputError(f"the bridge takes up to {MAX_COMMAND_SIZE} command axes, but the policy has {axis_count}")

    fields = {
        "robot": policy.robot,
        "task": metadata.task,
        "pose": policy.object_pose_input,
        "law_lists": metadata.law,
        "rate_hz": metadata.rate_hz,
        "control_hz": metadata.control_hz,
        "driver": driver,
        "address": address,
        "namespace": f"/{namespace.strip('/')}".rstrip("/"),
        "start_ranges": metadata.start_ranges,
        "command_size": max(VELOCITY_COMMAND_SIZE, axis_count),
        "awaited_inputs": _list_awaited_inputs(policy),
        "arm": not driver_class.is_hardware if arm is None else arm,
    }
    config = ControlLoopConfig.parse(fields, "deploy")
    available_inputs = check_driver_config(config)
    if robot_name := driver_class.get_robot_name(config):
        config = restrict_to_robot(config, robot_name)

    _check_inputs(policy, driver, available_inputs)
    if config.robot.safe_state == "balance":
        WheelBalanceController(config.robot, config.control_hz)  # Raises for a robot that it cannot balance.
        if "gravity" not in available_inputs:
            raise InputError(f"{metadata.robot} must be balanced, which needs an IMU, and the {driver} driver has none")
    check_stability(config.robot, config.law.kp, config.law.kd, config.control_hz)
    _check_hold_gains(config.robot, metadata.robot)
    check_start_and_rest_poses(config)
    return config, available_inputs


def _list_awaited_inputs(policy: Policy) -> tuple[str, ...]:
    """Return the inputs whose absence puts the bridge in the mode `wait`."""
    goal_inputs = ("goal",) if "goal" in policy.inputs else ()
    return goal_inputs + tuple(name for name, spec in policy.input_specs.items() if spec.source == "topic")


def _check_inputs(policy: Policy, driver: str, available_inputs: tuple[str, ...]) -> None:
    """Check that `driver` supplies every input that the policy node does not read from a topic."""
    missing_inputs = [
        name
        for name, spec in policy.input_specs.items()
        if spec.source not in ("command", "topic") and name not in available_inputs
    ]
    if missing_inputs:
        raise InputError(f"{policy.source} needs {join_names(missing_inputs)}, which the {driver} driver cannot supply")


def _check_hold_gains(robot: Robot, robot_name: str) -> None:
    safety = robot.safety
    if not (safety.hold_kp and safety.hold_kd):
        return
    nominal_robot = robot.changed(calibration=None)
    try:
        check_stability(nominal_robot, np.array(safety.hold_kp), np.array(safety.hold_kd), robot.control_hz)
    except InputError as error:
        raise InputError(f"safety.hold_kp and hold_kd of {robot_name}: {error}") from error
