"""A fit gives accurate parameters, or refuses and names what contradicts the robot's description."""

import json
import re
from dataclasses import replace
from pathlib import Path

import mujoco
import numpy as np
import pytest
from scipy.signal import lfilter

from jointloop.errors import InputError
from jointloop.model.fit import load_fit
from jointloop.model.robot import load_robot
from jointloop.model.safety import Payload
from jointloop.sim.mujoco.model import build_robot_spec
from jointloop.sysid.fit import fit_recordings
from jointloop.sysid.rigid_body import RigidBodyTorques

from support.helpers import run_cli, run_expecting_error
from support.recording_rig import (
    build_joint_states,
    build_topics,
    get_arm,
    get_arm_signals,
    get_true_parameters,
    simulate_signals,
    write_arm_file,
    write_topics,
)


def fit_signals(robot, signals, gain_factor=1.0):
    path = write_topics("bag", build_topics(robot.joints, signals))
    kp, kd = (tuple(gain_factor * np.array(gains)) for gains in (robot.kp, robot.kd))
    return fit_recordings(robot, [path], "fit", kp=kp, kd=kd)


def assert_accurate(fit, robot):
    expected = get_true_parameters(robot)
    assert fit.parameters.kp == pytest.approx(expected["kp"], rel=0.03)
    # The shoulder's armature is a tenth of its inertia.
    assert fit.parameters.armature == pytest.approx(expected["armature"], rel=0.25)
    assert fit.parameters.delay_s == pytest.approx(expected["delay_s"], abs=0.0015)


def add_payload(robot, link, mass_kg, height_m):
    return robot.changed(payload=Payload(link=link, mass_kg=mass_kg, centre_m=(0, 0, height_m), inertia=(1e-4,) * 3))


def tilt_base(robot, angle_rad):
    mount = f"""<link name="wall"/><joint name="mount" type="fixed"><parent link="wall"/>
        <child link="{robot.structure.root}"/><origin rpy="0 {angle_rad} 0"/></joint></robot>"""
    return robot.changed(urdf=robot.urdf.replace("</robot>", mount))


def test_link_torques_equal_mujoco_inverse_dynamics():
    robot = add_payload(load_robot("fr3-hand").changed(cancels_gravity=False), "fr3_link7", 1.0, 0.2)
    q, dq, ddq = np.random.default_rng(0).normal(size=(3, 5, len(robot.joints)))
    bodies = RigidBodyTorques(robot, q, dq, ddq)
    actual = 0
    for link in bodies.links:
        inertia = bodies.get_pseudo_inertia(link)
        actual += np.tensordot(bodies.compute_inertial_regressor(link), inertia)
        actual += inertia[0] @ bodies.compute_gravity_regressor(link) @ bodies.gravity
    model = build_robot_spec(robot).compile()
    model.dof_armature[:] = 0
    data = mujoco.MjData(model)
    expected = np.zeros(model.nv)
    coupling = np.eye(8)[[*range(8), 7]]  # the second finger mimics the first
    for row in range(len(q)):
        data.qpos = coupling @ q[row]
        data.qvel = coupling @ dq[row]
        mujoco.mj_forward(model, data)
        data.qacc = coupling @ ddq[row]
        mujoco.mj_rne(model, data, 1, expected)
        assert actual[row] == pytest.approx(expected @ coupling, abs=1e-3)


@pytest.mark.parametrize("cancels_gravity", [False, True])
def test_undeclared_payload_is_refused_with_its_mass(cancels_gravity):
    robot = load_robot("fr3").changed(cancels_gravity=cancels_gravity, kp=(600, 600, 600, 600, 120, 120, 72))
    with pytest.raises(
        InputError, match=r"fr3_link7 carried an undeclared payload .* declare it as `payload`"
    ) as error:
        fit_signals(robot, simulate_signals(robot, add_payload(robot, "fr3_link7", 2.0, 0.2)))
    assert float(re.search(r"about ([\d.]+) kg", str(error.value))[1]) == pytest.approx(2.0, rel=0.25)
    assert not Path("fit").exists()


@pytest.mark.parametrize(
    ("change_robot", "expected_error"),
    [
        (lambda arm: add_payload(arm, "forearm", 0.2, 0.24), "forearm carried an undeclared payload"),
        (lambda arm: add_payload(arm, "upper_arm", 0.5, 0.15), "the link upper_arm"),
        (lambda arm: tilt_base(arm, np.radians(12)), "tilted by about 12 degrees"),
        (lambda arm: arm.changed(cancels_gravity=True), "set `cancels_gravity: true`"),
    ],
    ids=["payload", "link mass", "tilt", "gravity compensation"],
)
def test_wrong_load_is_refused_and_the_corrected_description_fits(change_robot, expected_error):
    real_robot = change_robot(get_arm())
    signals = simulate_signals(get_arm(), real_robot)
    with pytest.raises(InputError, match=expected_error):
        fit_signals(get_arm(), signals)
    assert_accurate(fit_recordings(real_robot, ["bag"], "fit", kp=real_robot.kp, kd=real_robot.kd), real_robot)


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        (
            {"limit_targets": lambda target: target.clip(max=[9, 0.56, 9])},
            "shoulder moves as if its controller clamped",
        ),
        ({"delay_s": 0.15}, "about 150 ms after their targets"),
        ({"delay_s": -0.02}, "about 20 ms before their targets"),
    ],
)
def test_targets_that_the_joints_did_not_receive_are_refused(options, expected_error):
    with pytest.raises(InputError, match=expected_error):
        fit_signals(get_arm(), simulate_signals(get_arm(), **options))


@pytest.mark.parametrize("limit_nm", [0.15, 0.23])
def test_clamped_torque_is_refused(limit_nm):
    robot = get_arm()
    weak_robot = robot.changed(urdf=re.sub(r'effort="[\d.]+"', f'effort="{limit_nm}"', robot.urdf, count=1))
    with pytest.raises(InputError, match="waist moves as if its controller clamped"):
        fit_signals(robot, simulate_signals(robot, weak_robot))


def test_single_path_instead_of_a_list_is_refused():
    with pytest.raises(InputError, match=r"recordings must be a list of paths, such as \['bag'\]"):
        fit_recordings(get_arm(), "bag", "fit")


def test_directories_in_an_old_fit_file_are_dropped():
    gains = {"kp": [1], "kd": [1]}
    parameters = gains | {"armature": [0], "damping": [0], "friction": [0], "delay_s": 0}
    content = {"robot": "arm", "joints": ["waist"], "gains": gains, "parameters": parameters, "error": {}}
    content["made"] = {"method": "gauss-newton", "recordings": ["/home/user/lab/bag"]}
    content["notes"] = ["/home/user/lab/bag: /joint_states: 2 gaps", "the fit gains little: see a/b: c"]
    Path("fit.json").write_text(json.dumps(content))
    fit = load_fit("fit.json")
    assert fit.made == {"method": "gauss-newton", "recordings": ["bag"]}
    assert fit.notes == ("bag: /joint_states: 2 gaps", "the fit gains little: see a/b: c")


def test_wrong_gains_are_refused():
    with pytest.raises(InputError, match=r"as if its kp were 0.\d+ times the commanded one. Check that --kp"):
        fit_signals(get_arm(), get_arm_signals(), gain_factor=4.0)


def filter_velocities(signals):
    pole = np.exp(-0.004 / 0.03)
    return replace(signals, velocity=lfilter([1 - pole], [1, -pole], signals.velocity, axis=0))


def repeat_states(signals):
    rows = np.arange(len(signals.time)) // 5 * 5
    return replace(signals, position=signals.position[rows], velocity=signals.velocity[rows])


@pytest.mark.parametrize(
    "alter_signals",
    [
        filter_velocities,
        repeat_states,
        lambda signals: replace(signals, velocity=1.12 * signals.velocity),
        lambda signals: replace(signals, velocity=0 * signals.velocity),
        lambda signals: replace(signals, velocity=signals.velocity * [1, np.nan, 1]),
    ],
    ids=["filtered", "repeated", "scaled", "zero", "NaN"],
)
def test_imperfect_states_give_accurate_parameters(alter_signals):
    assert_accurate(fit_signals(get_arm(), alter_signals(get_arm_signals())), get_arm())


@pytest.mark.parametrize(("start_s", "end_s"), [(0, 1), (2, 2.5)], ids=["recorded from mid-motion", "lost targets"])
def test_targets_that_were_not_recorded_do_not_bias_the_fit(start_s, end_s):
    signals = simulate_signals(get_arm(), duration_s=7, delay_s=0.04)
    is_recorded = (signals.target_time < start_s) | (signals.target_time >= end_s)
    signals = replace(signals, target_time=signals.target_time[is_recorded], target=signals.target[is_recorded])
    parameters = fit_signals(get_arm(), signals).parameters
    assert parameters.armature == pytest.approx(get_true_parameters(get_arm())["armature"], rel=0.1)
    assert parameters.delay_s == pytest.approx(0.04, abs=0.0005)


@pytest.mark.parametrize("lost_fraction", [0.01, 0.1])
def test_single_lost_targets_are_refused_unless_they_are_rare(lost_fraction):
    signals = get_arm_signals()
    is_recorded = np.random.default_rng(0).random(len(signals.target_time)) >= lost_fraction
    signals = replace(signals, target_time=signals.target_time[is_recorded], target=signals.target[is_recorded])
    if lost_fraction < 0.03:
        assert_accurate(fit_signals(get_arm(), signals), get_arm())
    else:
        with pytest.raises(InputError, match=r"about \d+ % of the targets are missing"):
            fit_signals(get_arm(), signals)


def test_receive_times_give_the_true_delay_and_the_result_names_topics_but_no_directory():
    signals = get_arm_signals()
    arm = get_arm()
    robot_file, gains = write_arm_file()
    targets = build_joint_states(
        arm.joints, signals.target_time - 0.05, signals.target, None, None, signals.target_time
    )
    Path("private").mkdir()
    bag = write_topics("private/bag", build_topics(arm.joints, signals) | {"/joint_targets": targets}).absolute()
    arguments = ("fit", robot_file, bag, *gains, "--out", "new/fit")
    assert "two clocks" in run_expecting_error(*arguments)
    messages = run_cli(*arguments, "--time-source", "receive").stderr
    assert "topics used: /joint_states (state), /joint_targets (target)" in messages
    fit = load_fit("new/fit")
    assert_accurate(fit, arm)
    assert fit.made["recordings"] == ["bag"]
    assert not any("private" in path.read_text() for path in Path("new/fit").iterdir())
