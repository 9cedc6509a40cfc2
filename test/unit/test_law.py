"""The joint control law against conventional controllers (Table 1 of Eßer et al.)."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jointloop.control.action_space import ActionSpace
from jointloop.control.law import JointControlLaw, compute_pd_targets, compute_pd_torque
from jointloop.control.registry import ACTION_SPACES
from jointloop.errors import InputError
from jointloop.model.robot import load_robot

GO1 = load_robot("go1")
Q0 = np.array(GO1.default_pose)
KP, KD, SCALE = 24.0, 0.75, 0.02
SEEDS = st.integers(0, 2**32)


def run_reference_controller(space_name, sampled_state, current_state, action, previous_target):
    """Return the torque, and the target that the next policy step starts from."""
    q_k, dq_k = sampled_state
    q, dq = current_state
    position_origins = {"position": Q0, "delta-position": previous_target, "delta-position-one-step": q_k}
    velocity_origins = {"velocity": 0, "delta-velocity": previous_target, "delta-velocity-one-step": dq_k}
    if space_name in position_origins:
        target = position_origins[space_name] + SCALE * action
        return KP * (target - q) - KD * dq, target
    if space_name in velocity_origins:
        target = velocity_origins[space_name] + SCALE * action
        return KD * (target - dq), target
    return SCALE * action, None


@pytest.mark.parametrize("space_name", ACTION_SPACES)
@given(SEEDS)
def test_action_space_matches_reference_controller(space_name, seed):
    rng = np.random.default_rng(seed)
    law = ActionSpace(name=space_name, kp=(KP,), kd=(KD,), scale=(SCALE,)).build_law(GO1)
    h = np.zeros(12)
    target = Q0 if "position" in space_name else np.zeros(12)
    for _ in range(4):
        sampled_state, current_state = rng.normal([Q0, np.zeros(12)], 0.1, (2, 2, 12))
        action = rng.uniform(-1, 1, 12)
        expected, target = run_reference_controller(space_name, sampled_state, current_state, action, target)
        assert law.torque(law.drive(*sampled_state, action, h), *current_state) == pytest.approx(expected)
        h = law.advance(h, action)


@given(SEEDS)
def test_free_coefficients_with_held_torque_give_linear_map(seed):
    q_k, dq_k, action, h, q, dq = np.random.default_rng(seed).normal(0, 0.2, (6, 12))
    law = ActionSpace(name="-3,-0.4,2,0.5", hold_torque=True).build_law(GO1)
    expected = -3 * (q_k - Q0) - 0.4 * dq_k + 2 * action + 0.5 * h
    assert law.torque(law.drive(q_k, dq_k, action, h), q, dq) == pytest.approx(expected)


@pytest.mark.parametrize("space_name", ["delta-position", "delta-velocity"])
@given(SEEDS)
def test_initial_integrator_gives_zero_torque(space_name, seed):
    q, dq = np.random.default_rng(seed).normal([Q0, np.zeros(12)], 0.1)
    law = ActionSpace(name=space_name).build_law(GO1)
    feedforward = law.drive(q, dq, np.zeros(12), law.start(q, dq))
    assert law.torque(feedforward, q, dq) == pytest.approx(0, abs=1e-9)


@given(SEEDS)
def test_pd_targets_reproduce_law_torque(seed):
    rng = np.random.default_rng(seed)
    u, q, dq = rng.normal(size=(3, 12))
    kp, kd = rng.integers(0, 2, (2, 12)) * rng.uniform(1, 9, (2, 12))  # half of the gains are zero
    position, velocity, torque = compute_pd_targets(u, kp, kd)
    assert torque + kp * (position - q) + kd * (velocity - dq) == pytest.approx(compute_pd_torque(u, kp, kd, q, dq))


def test_action_space_differs_by_joint_and_quantises_gains():
    space = ActionSpace(name=",".join(["position", "velocity", "torque"] * 4), kd=(0.3,))
    law = space.build_law(GO1)
    assert law.get_target_types()[:3] == ["position", "velocity", "torque"]
    assert law.kd[:3].tolist() == [0.25, 0.25, 0]
    assert "0.3 to 0.25" in space.describe_adjustments(GO1)[0]


def test_unused_gain_is_reported_as_ignored():
    assert "kp is ignored" in ActionSpace(name="torque", kp=(5,)).describe_adjustments(GO1)[0]


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ({"name": "positon"}, "unknown action space 'positon'"),
        ({"name": "1,2,3"}, "four finite numbers"),
        ({"name": "1,0,1,0"}, "c1 <= 0"),
        ({"kp": (1, 2)}, "one per joint"),
        ({"kp": (-1,)}, "kp must not be negative, but has the value -1"),
        ({"name": "velocity", "kd": (0.06,)}, "does nothing"),
    ],
)
def test_invalid_action_space_raises_input_error(options, expected_message):
    with pytest.raises(InputError, match=expected_message):
        ActionSpace(**options).build_law(GO1)


@pytest.mark.parametrize(
    ("changes", "expected_message"),
    [
        ({"c5": [0.0] * 12}, "exactly the keys .*, not .*c5"),
        ({"c3": [1.0]}, r"law\.c3 must have one finite number per joint"),
        ({"kd": [0.5, 0.5, -0.5] * 4}, "kd >= 0, which fails at joint index 2"),
    ],
)
def test_invalid_stored_law_names_key(changes, expected_message):
    with pytest.raises(InputError, match=expected_message):
        JointControlLaw.from_dict(ActionSpace().build_law(GO1).to_dict() | changes)
