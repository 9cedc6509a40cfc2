"""A fit recovers the parameters of simulated robots, and predicts the motion of a real FR3."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from jointloop.control.action_space import ActionSpace
from jointloop.envs.mdp.randomization import Randomisation
from jointloop.envs.runtime import TaskRuntime
from jointloop.errors import InputError
from jointloop.model.fit import load_fit
from jointloop.model.robot import load_robot
from jointloop.sysid import solver
from jointloop.sysid.excitation import generate_excitation
from jointloop.sysid.fit import fit_gain_settings, read_gain_settings
from jointloop.tasks.setup_factory import make_setup

from support.helpers import run_expecting_error, run_json
from support.plants import sample_true_parameters, simulate_plant, write_csv
from support.recording_rig import FRANKA_COMMITS, load_franka_runs

FR3 = load_robot("fr3")
GO1 = load_robot("go1")


def simulate_excitation(robot, parameters, signal, duration_s, amplitude=0.15):
    """Return the time, q, dq and the held target, at 1 kHz."""
    targets = robot.default_pose + generate_excitation(signal, len(robot.joints), amplitude, duration_s)
    target_time = np.arange(len(targets)) / 50
    initial_dq = np.zeros(len(robot.joints))
    time, q, dq = simulate_plant(robot, parameters, target_time, targets, targets[0], initial_dq, target_time[-1])
    return time, q, dq, targets[(time * 50 + 1e-6).astype(int)]


def write_noisy_recording(path, robot, parameters, commanded_gains, noise=(1e-4, 5e-3), duration_s=8):
    """Write a multisine as CSV. `noise` has the standard deviations of the positions and of the velocities."""
    time, q, dq, targets = simulate_excitation(robot, parameters, "multisine", duration_s)
    generator = np.random.default_rng(1)
    q = generator.normal(q, noise[0])
    dq = generator.normal(dq, noise[1])
    kp, kd = (np.broadcast_to(gain, q.shape) for gain in commanded_gains)
    return write_csv(path, robot.joints, time, q=q, dq=dq, target=targets, kp=kp, kd=kd)


def fit_recording(robot, path, output_directory="fit", **options):
    return fit_gain_settings(robot, read_gain_settings(robot, [path]), output_directory, **options)


def compute_rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize(
    ("run_index", "kp", "kd", "max_error_mrad"), [(0, 120, 10, 2.1), (1, 80, 4, 3.0), (2, 60, 3, 4.3), (3, 40, 2, 5.5)]
)
def test_fit_of_a_real_franka_run_predicts_another_run(run_index, kp, kd, max_error_mrad):
    fitted_run, check_run = (load_franka_runs(commit)[run_index] for commit in FRANKA_COMMITS)
    for path, run in (("fitted.csv", fitted_run), ("check.csv", check_run)):
        write_csv(path, FR3.joints, run.time, position=run.position, velocity=run.velocity, target=run.target)
    fit = fit_gain_settings(FR3, read_gain_settings(FR3, ["fitted.csv"], ["check.csv"], (kp,), (kd,)), "fit")

    initial_state = check_run.position[0], check_run.velocity[0]
    _, q, _ = simulate_plant(FR3, fit.parameters.model_dump(), check_run.time, check_run.target, *initial_state, 3.98)
    replay_error = compute_rms(q[::20] - check_run.position)
    print(fit.error["check"], replay_error)
    assert fit.error["check"].position_rms <= max_error_mrad / 1000
    assert replay_error <= max_error_mrad / 1000
    assert "kp of fr3_joint7" in fit.held  # a single frequency does not identify it
    assert fit.parameters.kp[6] == kp


@pytest.mark.parametrize(
    ("robot", "noise", "max_error_rad"), [(FR3, (1e-4, 5e-3), 4e-4), (GO1, (1e-3, 0.1), np.inf)], ids=["fr3", "go1"]
)
def test_fit_recovers_parameters_from_a_noisy_recording(robot, noise, max_error_rad):
    gains = np.array(robot.kp), np.array(robot.kd)
    true_parameters = sample_true_parameters(robot, *gains)
    fit = fit_recording(robot, write_noisy_recording("a.csv", robot, true_parameters, gains, noise))

    prior_parameters = robot.model_dump(include={"kp", "kd", "armature", "damping", "friction"}) | {"delay_s": 0}
    true_q, prior_q, fitted_q = (
        simulate_excitation(robot, parameters, "chirp", 5, 0.2)[1]
        for parameters in (true_parameters, prior_parameters, fit.parameters.model_dump())
    )
    prior_error = compute_rms(prior_q - true_q)
    fitted_error = compute_rms(fitted_q - true_q)
    print(prior_error, fitted_error, fit.parameters.delay_s)
    assert fit.parameters.delay_s == pytest.approx(true_parameters["delay_s"], abs=0.002)
    assert fitted_error <= min(max_error_rad, prior_error / 20)
    assert f"damping of {robot.joints[0]}" in fit.held
    assert fit.parameters.damping == robot.damping
    assert "held out" in fit.notes[0]


def test_fit_across_gain_settings_separates_damping_from_kd_and_applies_to_other_gains():
    unit_gain_parameters = sample_true_parameters(FR3, 1.0, 1.0) | {"damping": np.full(7, 0.9)}
    for kp, kd in ((60, 2), (150, 9)):
        effective_gains = {"kp": kp * unit_gain_parameters["kp"], "kd": kd * unit_gain_parameters["kd"]}
        write_noisy_recording(f"{kp}.csv", FR3, unit_gain_parameters | effective_gains, (kp, kd), duration_s=3)
    fit = run_json("fit", "fr3", "150.csv", "60.csv", "--out", "fit")
    assert fit == json.loads(Path("fit/fit.json").read_text()) == run_json("inspect", "fit/fit.json")
    assert fit["parameters"]["damping"][:4] == pytest.approx([0.9] * 4, abs=0.2)
    assert "error after" in Path("fit/report.html").read_text()

    other_gains = ActionSpace(kp=(100,), kd=(5,))
    strength = make_setup("joint-reach", action=other_gains, fit=load_fit("fit")).robot.calibration.strength
    assert strength[:4] == pytest.approx(unit_gain_parameters["kp"][:4], rel=0.1)
    with pytest.raises(InputError, match="holds only for position control at kp 60"):
        make_setup("joint-reach", action=other_gains, fit=load_fit("fit/kp60_kd2"))
    assert "never overwritten" in run_expecting_error("fit", "fr3", "60.csv", "--out", "fit")


def test_training_simulates_the_model_that_the_fit_file_describes():
    parameters = sample_true_parameters(FR3, 60.0, 4.0)
    zero_error = {"position_rms": 0, "velocity_rms": 0}
    content = {
        "format": 1,
        "robot": "fr3",
        "joints": FR3.joints,
        "gains": {"kp": [60] * 7, "kd": [4] * 7},
        "parameters": parameters,
        "error": {"fit": zero_error, "check": zero_error},
    }
    Path("fit.json").write_text(json.dumps(content, default=list))
    setup = make_setup("joint-reach", fit=load_fit("fit.json"), physics_hz=1000)
    runtime = TaskRuntime(replace(setup.task, randomisation=Randomisation()), setup.robot, setup.law, 1, 0)
    _, expected_q, _, targets = simulate_excitation(FR3, parameters, "multisine", 3)
    for step in range(1, len(expected_q) // 20):
        runtime.step((targets[None, 20 * (step - 1)] - setup.law.q0) / 0.5)
        assert runtime.state.q[0] == pytest.approx(expected_q[20 * step], abs=5e-4)


@pytest.mark.parametrize("method", ["gauss-newton", "cma-es"])
def test_stationary_joint_keeps_its_prior(method, monkeypatch):
    monkeypatch.setattr(solver, "CMA_GENERATION_COUNT", 5)
    targets = FR3.default_pose + generate_excitation("multisine", 7, 0.1, 2) * (np.arange(7) != 6)
    time = np.arange(len(targets)) / 50
    parameters = sample_true_parameters(FR3, np.array(FR3.kp), np.array(FR3.kd))
    _, q, dq = simulate_plant(FR3, parameters, time, targets, targets[0], np.zeros(7), 3)
    kp, kd = (np.broadcast_to(gain, targets.shape) for gain in (FR3.kp, FR3.kd))
    path = write_csv("a.csv", FR3.joints, time, q=q[::20], dq=dq[::20], target=targets, kp=kp, kd=kd)
    fit = fit_recording(FR3, path, method=method)
    assert {f"{name} of fr3_joint7" for name in ("kp", "kd", "armature", "friction")} <= set(fit.held)
    assert fit.error["check"].position_rms < fit.error["unfitted_check"].position_rms / 10
