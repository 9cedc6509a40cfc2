"""`record` refuses an unsafe motion before the robot moves, and detects oscillation while it moves."""

import numpy as np
import pytest

from jointloop.errors import InputError
from jointloop.model.robot import load_robot
from jointloop.sysid.oscillation import find_oscillating_joints
from jointloop.sysid.plan import RecordingPlan


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        ({"kd": "4 20"}, "unstable"),
        ({"pose": "0,0,0,-0.25,0,1.5,0"}, "fr3_joint4 to the end of its range"),
        ({"pose": "0,1.2,0,-1.3,0,2.4,0"}, "the keep-out plane"),
        ({"keep_out": "-1,0,0,-0.33"}, "the keep-out plane"),
        ({"keep_out": "0,1"}, r"keep_out is \[0.0, 1.0\]; give a height"),
        ({"pose": "0,0.4,0,-2.8,0,0.8,0", "keep_out": -1}, r"together fr3_link\d and fr3_link\d"),
        ({"amplitude": 0.6, "signal": "sine"}, "of its speed limit"),
        ({"robot": "go1", "driver": "go1", "address": "127.0.0.1"}, "confirm with --hanging"),
        ({"driver": "franka"}, "no default address"),
    ],
)
def test_unsafe_plan_is_refused(options, expected_error):
    with pytest.raises(InputError, match=expected_error):
        RecordingPlan.parse({"robot": "fr3", "driver": "mujoco", "out": "bag"} | options, "record").build_runs()


def test_approach_through_the_keep_out_plane_is_refused():
    plan = RecordingPlan(
        robot="fr3", driver="mujoco", out="bag", pose=(0, -1.0, 0, -2.0, 0, 1.5, 0), keep_out=(0, 0, -1, -1.0)
    )
    with pytest.raises(InputError, match=r"the approach would bring together .* the keep-out plane"):
        plan.check_path(np.array([0, 1.0, 0, -0.3, 0, 1.5, 0]), "the approach")


@pytest.mark.parametrize("rate_hz", [50, 1000])
def test_oscillation_is_distinguished_from_motion_and_from_a_step(rate_hz):
    robot = load_robot("fr3")
    time = np.arange(2 * rate_hz)[:, None] / rate_hz
    motion_with_step = np.sin(2 * np.pi * time) + (time > 1) + np.zeros(7)
    wrist_oscillation = 0.4 * np.sin(2 * np.pi * 21 * time) * np.eye(7)[6]
    assert find_oscillating_joints(robot, rate_hz, motion_with_step, motion_with_step) == []
    dq = motion_with_step + wrist_oscillation
    assert find_oscillating_joints(robot, rate_hz, dq, motion_with_step) == ["fr3_joint7"]
