"""The validation and the expiry of a policy's commands, goals and topic inputs."""

import numpy as np
import pytest

from jointloop.errors import InputError
from jointloop.policy.command_sources import (
    CommandBuffer,
    check_fixed_inputs,
    check_topic_inputs,
    convert_sticks,
    make_input_buffers,
)
from jointloop.policy.file import load_policy
from jointloop.policy.inputs import InputSpec

from support.input_policies import FOUR_AXIS_RANGES, FOUR_AXIS_REST, make_passthrough_policy


@pytest.fixture(scope="module")
def four_axis_policy():
    return make_passthrough_policy("fr3", FOUR_AXIS_RANGES, FOUR_AXIS_REST)


def make_topic_input_policy(robot_name="fr3", input_name="force"):
    return make_passthrough_policy(robot_name, other_inputs=[InputSpec(input_name, 2, "topic", timeout_s=0.2)])


def test_velocity_replaces_only_the_first_three_fixed_axes(four_axis_policy):
    commands = CommandBuffer(four_axis_policy, (0.5, 0.1, 0.0, 0.25))
    assert commands.get_command(100.0).tolist() == [0.5, 0.1, 0.0, 0.25]
    commands.set_command(np.array([9.0, 0.0, 0.2]), now=100.0)
    assert commands.get_command(100.4).tolist() == [1.0, 0.0, 0.2, 0.25]
    assert commands.get_command(100.6).tolist() == [0.0, 0.0, 0.0, 0.25]


def test_each_axis_expires_by_itself_to_its_rest_value(four_axis_policy):
    commands = CommandBuffer(four_axis_policy)
    assert commands.get_command(0.0).tolist() == [0.0, 0.0, 0.0, 0.3]
    commands.set_named_axes({"height": 9.0, "vy": -0.2}, now=0.0)
    commands.set_named_axes({"vx": 0.5}, now=0.3)
    assert commands.get_command(0.4).tolist() == [0.5, -0.2, 0.0, 0.4]
    assert commands.get_command(0.6).tolist() == [0.5, 0.0, 0.0, 0.3]
    assert commands.get_command(0.9).tolist() == [0.0, 0.0, 0.0, 0.3]


def test_unknown_axis_changes_nothing_and_a_nan_resets_the_axes_of_its_message(four_axis_policy):
    commands = CommandBuffer(four_axis_policy, (0.5, 0.1, 0.0, 0.25))
    with pytest.raises(InputError, match="unknown axis 'hieght'; choose from vx, vy, yaw_rate, height"):
        commands.set_named_axes({"vx": 1.0, "hieght": 0.3}, now=0.0)
    assert commands.get_command(0.0).tolist() == [0.5, 0.1, 0.0, 0.25]
    commands.set_named_axes({"vx": 1.0, "height": np.nan}, now=0.0)
    assert commands.get_command(0.0).tolist() == [0.0, 0.1, 0.0, 0.3]


def test_fixed_command_needs_one_value_in_range_for_each_axis(four_axis_policy):
    check_fixed_inputs(four_axis_policy, (0.5, 0.0, 0.0, 0.3), ())
    with pytest.raises(InputError, match="vx, vy, yaw_rate, height, not 3 numbers"):
        check_fixed_inputs(four_axis_policy, (0.5, 0.0, 0.0), ())
    with pytest.raises(InputError, match="not 3 numbers"):
        CommandBuffer(four_axis_policy, (0.5, 0.0, 0.0))
    with pytest.raises(InputError, match=r"height from 0\.2 to 0\.4, not for 0"):
        check_fixed_inputs(four_axis_policy, (0.5, 0.0, 0.0, 0.0), ())


def test_sticks_command_the_velocity_axes_and_no_others(four_axis_policy):
    sticks = np.array([1.0, -1.0, 0.05])
    assert convert_sticks(four_axis_policy, sticks).tolist() == [1.0, -0.5, 0.0]
    assert not convert_sticks(make_passthrough_policy("fr3", {"height": (0.2, 0.4)}), sticks).any()


def test_topic_input_expires_after_its_timeout():
    buffer = make_input_buffers(make_topic_input_policy())["force"]
    assert buffer.get_value(0.0) is None
    buffer.set_value(np.array([1.0, 2.0]), now=1.0)
    assert buffer.get_value(1.19).tolist() == [1.0, 2.0]
    assert buffer.get_value(1.21) is None


@pytest.mark.parametrize(
    ("value", "expected_error"), [([1.0], "it has 1 values, and the input 'force' needs 2"), ([1.0, np.inf], "finite")]
)
def test_invalid_topic_input_clears_the_last_value(value, expected_error):
    buffer = make_input_buffers(make_topic_input_policy())["force"]
    buffer.set_value(np.array([1.0, 2.0]), now=0.0)
    with pytest.raises(InputError, match=expected_error):
        buffer.set_value(np.array(value), now=0.0)
    assert buffer.get_value(0.0) is None


@pytest.mark.parametrize(
    ("robot_name", "input_name", "expected_error"),
    [("go1", "force", "'force' from a topic, which needs a fixed base"), ("fr3", "imu", "'imu' .* name of its topic")],
)
def test_topic_input_that_cannot_be_served_is_refused(robot_name, input_name, expected_error):
    with pytest.raises(InputError, match=expected_error):
        check_topic_inputs(make_topic_input_policy(robot_name, input_name))


def test_fixed_goal_lasts_until_a_goal_is_sent_and_never_returns():
    policy = load_policy("fr3-reach")
    centre = np.mean(list(policy.meta.goal_ranges.values()), axis=1)
    buffer = make_input_buffers(policy, tuple(centre))["goal"]
    assert buffer.is_fixed
    assert buffer.get_value(1e6).tolist() == centre.tolist()
    buffer.set_value(centre + 0.01, now=0.0)
    assert not buffer.is_fixed
    assert buffer.get_value(1.4).tolist() == (centre + 0.01).tolist()
    assert buffer.get_value(1.6) is None
    with pytest.raises(InputError, match="outside the trained range"):
        buffer.set_value(centre + 9, now=2.0)
