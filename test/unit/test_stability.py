"""The stability check of PD gains against a closed form and against a real FR3's behaviour."""

import re

import numpy as np
import pytest

from jointloop.bridge.preflight import make_loop_config
from jointloop.control.stability import compute_stability_mask
from jointloop.errors import InputError
from jointloop.kinematics.dynamics import compute_effective_inertia
from jointloop.model.robot import load_robot

from support.helpers import make_wave_policy

FR3 = load_robot("fr3")


def make_loop_config_with_joint_7_gains(kp, kd):
    robot = FR3.changed(kp=[*FR3.kp[:6], kp], kd=[*FR3.kd[:6], kd])
    return make_loop_config(make_wave_policy(robot, 0, 1), "mujoco")


@pytest.mark.parametrize("delay_cycles", [0, 1, 4])
def test_damping_stability_limit_matches_closed_form(delay_cycles):
    """v[k + 1] = v[k] - a v[k - n] is stable for a < 2 sin(pi / (4 n + 2)) (Levin and May, 1976)."""
    robot = FR3.changed(torque_slew=None, damping=0, loop_delay_s=delay_cycles / 1000)
    max_kd = 2 * np.sin(np.pi / (4 * delay_cycles + 2)) * compute_effective_inertia(robot) * 1000
    assert compute_stability_mask(robot, np.zeros(7), 0.98 * max_kd, 1000).all()
    assert not compute_stability_mask(robot, np.zeros(7), 1.02 * max_kd, 1000).any()


@pytest.mark.parametrize("kp", [16, 120, 512])
def test_fr3_joint_7_is_stable_at_kd_12_and_unstable_at_20(kp):
    assert compute_stability_mask(FR3, np.full(7, kp), np.full(7, 12.0), 1000).all()
    assert not compute_stability_mask(FR3, np.full(7, kp), np.full(7, 20.0), 1000)[6]


@pytest.mark.parametrize(("kp", "kd"), [(120, 20), (500, 0.5), (20000, 10)])
def test_unstable_gains_are_rejected_with_stable_suggestion(kp, kd):
    with pytest.raises(InputError, match=f"unstable .* fr3_joint7 at kp {kp} and kd {kd}") as error:
        make_loop_config_with_joint_7_gains(kp, kd)
    suggested_kp, suggested_kd = re.search(r"kp (\S+) and kd (\S+) would work", str(error.value)).groups()
    make_loop_config_with_joint_7_gains(float(suggested_kp), float(suggested_kd))  # does not raise
