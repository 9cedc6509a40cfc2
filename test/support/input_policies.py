"""Policies whose actions are their external inputs, so that a test can observe what a deployment passes to them."""

import numpy as np

from jointloop.control.action_space import ActionSpace
from jointloop.model.robot import load_robot
from jointloop.policy.exporter import export_policy
from jointloop.policy.inputs import make_command_input
from jointloop.policy.observations import Feature
from jointloop.policy.pipeline import PolicyPipeline

FOUR_AXIS_RANGES = {"vx": (-1.0, 1.0), "vy": (-0.5, 0.5), "yaw_rate": (-1.0, 1.0), "height": (0.2, 0.4)}
FOUR_AXIS_REST = {"height": 0.3}


def make_passthrough_policy(robot_name, command_ranges=None, command_rest=None, other_inputs=()):
    """Return a policy whose first actions are its command and then its `other_inputs`. All further actions are zero."""
    robot = load_robot(robot_name)
    inputs = tuple(other_inputs)
    if command_ranges:
        inputs = (make_command_input("command", len(command_ranges)), *inputs)
    law = ActionSpace(name="position", scale=(0.1,)).build_law(robot)
    pipeline = PolicyPipeline(tuple(Feature(spec.name) for spec in inputs), robot, law, 50, inputs=inputs)
    selection = np.eye(pipeline.observation_size, len(robot.joints))

    def select_inputs(observation):
        return observation @ selection

    return export_policy(
        pipeline,
        select_inputs,
        select_inputs,
        task="passthrough",
        control_hz=robot.control_hz,
        provenance={},
        command_ranges=command_ranges or {},
        command_rest=command_rest or {},
    )
