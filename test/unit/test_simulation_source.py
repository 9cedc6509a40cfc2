"""The sliders and buttons of the viewer's simulation."""

import numpy as np
import pytest

from jointloop.evaluation.runtime import get_policy_task
from jointloop.policy.file import load_policy
from jointloop.policy.pretrained import list_pretrained_policies
from jointloop.viewer.simulation_source import SimulationSource

BASE_BODY_INDEX = 1


def make_source(policy_name):
    policy = load_policy(policy_name)
    return SimulationSource(policy, get_policy_task(policy))


def read_frames(source, count):
    return [source.read_frame() for _ in range(count)]


def test_slider_sets_the_velocity_and_frames_have_the_pd_targets():
    source = make_source("go1-walk")
    source.slider_values["vx"] = -0.5

    frames = read_frames(source, 150)

    displacement_in_one_second = frames[-1].poses[BASE_BODY_INDEX, :2] - frames[-51].poses[BASE_BODY_INDEX, :2]
    assert np.linalg.norm(displacement_in_one_second) == pytest.approx(0.5, abs=0.08)
    q, dq, torque = frames[-1].state
    target = frames[-1].targets[0]
    assert torque == pytest.approx(20 * (target - q) - 0.5 * dq, abs=1)  # the torque is 1 ms older than q and dq


def test_arm_holds_its_pose_until_a_video_scripts_a_goal():
    source = make_source("joint-reach")
    initial_q = source.read_frame().state[0]
    initial_goal = [source.slider_values[joint] for joint in source.robot.joints]
    assert read_frames(source, 50)[-1].state[0] == pytest.approx(initial_goal, abs=0.05)

    source = make_source("joint-reach")
    source.apply_scripted_input(0.0)
    goal = [source.slider_values[joint] for joint in source.robot.joints]
    assert np.abs(goal - initial_q).max() > 0.3
    assert read_frames(source, 200)[-1].state[0] == pytest.approx(goal, abs=0.05)


@pytest.mark.parametrize("policy_name", list_pretrained_policies())
def test_every_button_works_for_every_pretrained_policy(policy_name):
    source = make_source(policy_name)
    source.apply_scripted_input(0.0)
    for press_button in source.buttons.values():
        press_button()
        assert np.isfinite(source.read_frame().poses).all()
    assert source.slider_ranges.keys() <= source.slider_values.keys()
