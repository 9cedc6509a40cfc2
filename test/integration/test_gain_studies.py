"""`jointloop tune` and the studies of Tune to Learn, at a size that shows only that they work."""

import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest

from jointloop.control.action_space import ActionSpace
from jointloop.control.stability import compute_stability_mask
from jointloop.errors import InputError
from jointloop.model.robot import load_robot
from jointloop.policy.file import load_policy
from jointloop.sim.interface import FINE_FIDELITY, DomainParameters
from jointloop.sim.mujoco.simulator import MujocoSimulator
from jointloop.studies.cloning import CloningStudy
from jointloop.studies.impedance import measure_stiffness
from jointloop.studies.noise import NoiseStudy
from jointloop.studies.runner.local_pool import LocalPool
from jointloop.studies.transfer import TransferStudy
from jointloop.studies.tune import TuneStudy
from jointloop.tasks.registry import find_task

from support.helpers import InProcessPool, make_wave_policy, require_gazebo, run_json

FR3 = load_robot("fr3")
WRIST_INDEX = 6


def test_tune_resumes_with_the_same_trials_and_prints_a_command_that_trains_the_best():
    study = TuneStudy(task="cartpole", trials=3, batch=2, steps=4096)
    summary = study.run("out", InProcessPool())
    shutil.rmtree("out/runs/trial=2-seed0")
    assert study.run("out", InProcessPool())["table"] == summary["table"]

    unchanged = load_policy("out/runs/trial=0-seed0").meta
    changed = load_policy("out/runs/trial=1-seed0").meta
    assert unchanged.law["c3"] == (400,) != changed.law["c3"]
    assert unchanged.made["config"]["rewards"] == {"balancing": 1} != changed.made["config"]["rewards"]

    run_json(*shlex.split(summary["findings"]["command"])[1:], "--steps", 4096)
    best_policy = load_policy(Path("out", summary["findings"]["best_run"]))
    assert load_policy("runs/tuned").meta.replay == best_policy.meta.replay


def test_action_noise_moves_a_stiff_arm_more_than_a_compliant_one():
    study = NoiseStudy(task="fr3-reach", kp=(16, 512), kd=(12,), seeds=1, episodes=2, sigmas=(0.05,))
    compliant_row, stiff_row = study.run("out", InProcessPool())["table"]
    assert stiff_row["joint_mse"] > 5 * compliant_row["joint_mse"]


def test_cloning_trains_a_policy_with_the_gains_of_its_cell():
    study = CloningStudy(task="fr3-reach", kp=(32,), kd=(8,), seeds=1, episodes=10, steps=20)
    (row,) = study.run("out", InProcessPool())["table"]
    assert row["replay_mse"] < 1e-3 < row["validation_loss"]
    assert load_policy("out/runs/kp=32_kd=8-seed0").law.kp[0] == 32


def test_measured_stiffness_of_a_constant_target_equals_kp():
    policy = make_wave_policy(FR3.changed(friction=0, kp=100, kd=20), 0, 1)
    assert measure_stiffness(policy, find_task("fr3-hold")) == pytest.approx(100, rel=0.02)


@pytest.mark.parametrize(("kd", "expected_stable"), [(12.0, True), (24.0, False)])
def test_wrist_with_loop_delay_oscillates_where_the_stability_check_predicts(kd, expected_stable):
    law = ActionSpace(kd=(*FR3.kd[:WRIST_INDEX], kd)).build_law(FR3)
    default_pose = np.array([FR3.default_pose])
    feedforward = law.kp * default_pose
    fidelity = FINE_FIDELITY.changed(loop_delay=True)
    simulator = MujocoSimulator(FR3, law, fidelity, DomainParameters.make_nominal(1), 1000, 1000)
    simulator.reset(np.zeros(1, int), default_pose, np.eye(7)[WRIST_INDEX:], feedforward)
    wrist_velocities = []
    for _ in range(700):
        simulator.step(feedforward)
        wrist_velocities.append(simulator.get_state().dq[0, WRIST_INDEX])
    assert (np.ptp(wrist_velocities[-100:]) < 0.05) == expected_stable
    assert compute_stability_mask(FR3, law.kp, law.kd, 1000)[WRIST_INDEX] == expected_stable


def test_transfer_to_the_surrogate_reports_that_no_real_arm_took_part():
    require_gazebo()
    study = TransferStudy(kp=(128,), kd=(8,), episodes=1, steps=4096)
    plain_row, randomised_row = study.run("out", LocalPool(1))["table"]
    assert 0 < plain_row["error"] < 0.01
    assert plain_row["oscillation"] == 0
    assert randomised_row["training"] == "randomised"
    assert "No real arm took part" in Path("out/report.html").read_text()


@pytest.mark.parametrize(("kd", "expected_error"), [(8, "add --arm"), (40, "unstable")])
def test_transfer_moves_no_real_arm_without_consent_or_at_unstable_gains(kd, expected_error):
    with pytest.raises(InputError, match=expected_error):
        TransferStudy(kp=(128,), kd=(kd,), driver="franka", address="127.0.0.1", episodes=2).run("out")
    assert not any(Path().iterdir())
