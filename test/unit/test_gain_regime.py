"""`inspect` estimates a recording's natural frequency and damping ratio from its positions and targets."""

from pathlib import Path

import numpy as np
import pytest
from scipy.signal import lsim

from jointloop.model.robot import load_robot
from jointloop.sysid.regime import estimate_gain_regimes

from support.helpers import run_json
from support.plants import write_csv
from support.recording_rig import FRANKA_COMMITS, load_franka_runs


@pytest.mark.parametrize(
    ("natural_hz", "damping_ratio", "expected_regime"),
    [(0.8, 0.3, "compliant, underdamped"), (3, 1.5, "stiff, overdamped")],
)
def test_regime_of_a_second_order_system_is_recovered(natural_hz, damping_ratio, expected_regime):
    time = np.arange(6000) / 500
    omega = 2 * np.pi * natural_hz
    target = np.repeat(np.random.default_rng(0).normal(0, 0.2, 24), 250)
    _, q, _ = lsim(([omega**2], [1, 2 * damping_ratio * omega, omega**2]), target, time, interp=False)
    path = write_csv(Path("a.csv"), ["left knee"], time, delimiter=";", position=q, target=target)
    (metrics,) = estimate_gain_regimes(path)
    assert metrics["regime"] == expected_regime
    assert metrics["joints"] == ["left knee"]
    assert metrics["natural_hz"] == pytest.approx(natural_hz, rel=0.1)
    assert metrics["damping_ratio"] == pytest.approx(damping_ratio, rel=0.1)


@pytest.mark.parametrize("commit", FRANKA_COMMITS)
def test_natural_frequency_orders_real_franka_runs_by_stiffness(commit):
    joints = load_robot("fr3").joints
    frequencies_hz = []
    for run in load_franka_runs(commit):
        path = write_csv(Path("run.csv"), joints, run.time, position=run.position, target=run.target)
        frequencies_hz.append(estimate_gain_regimes(path)[0]["natural_hz"])
    assert frequencies_hz == sorted(frequencies_hz, reverse=True)
    assert run_json("inspect", "run.csv")["natural_hz"] == frequencies_hz[-1]
