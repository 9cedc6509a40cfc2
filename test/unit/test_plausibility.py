"""The plausibility monitor in the real loop, checked against the true state of a MuJoCo robot."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jointloop.bridge.faults import FaultCode
from jointloop.bridge.plausibility.fault import Signal
from jointloop.bridge.plausibility.monitor import PlausibilityMonitor
from jointloop.bridge.protocol import Request
from jointloop.control.cycle_data import CycleData, Mode
from jointloop.control.rate_consistency import RateTolerance, find_rate_mismatch
from jointloop.kinematics.rigid_bodies import RigidBodies
from jointloop.model.robot import load_robot
from jointloop.policy.file import load_policy

from support.defective_robot import DefectiveRobot, RealisticSensors, freeze_signals, offset_signal, scale_signal
from support.helpers import make_wave_policy, require_shared_file
from support.loop_harness import compute_tilt_rad, load_example_arm

NAN = float("nan")


@pytest.fixture(scope="module")
def arm_policy():
    """A policy that swings an arm which must carry its own weight."""
    return make_wave_policy(load_example_arm((0.0, 0.5, 0.5)), 0.25, 0.5)


def create_arm(policy):
    return DefectiveRobot(policy, RealisticSensors(0, encoder_step=1e-6, position_noise=2e-5, velocity_noise=0.005))


def create_monitor(robot, data, rate_hz=1000, checks_response=False):
    return PlausibilityMonitor(robot, RigidBodies(robot), data, rate_hz, has_imu=False, checks_response=checks_response)


def assert_matches(pattern, text):
    assert re.search(pattern, text), text


@pytest.mark.parametrize(
    ("defect", "expected_cause"),
    [
        (scale_signal("dq", (-1, 1, 1)), r"the velocity of waist disagrees .* its sign is inverted"),
        (scale_signal("dq", (1, 1, -1)), r"the velocity of elbow disagrees .* its sign is inverted"),
        (scale_signal("dq", 0), r"the velocity of \w+ disagrees .* it is zero"),
        (scale_signal("dq", 1 / (2 * np.pi)), r"the velocity of \w+ disagrees"),
        (scale_signal("dq", (1, 1.8, 1)), r"the velocity of shoulder disagrees"),
        (scale_signal("dq", NAN), r"the velocity of waist is not finite"),
        (freeze_signals("dq"), r"the velocity of \w+ disagrees"),
        (freeze_signals("q"), r"the position of \w+ is frozen"),
        (offset_signal("q", (0, 0.4, 0)), r"the position of shoulder jumped by 0\.[34]"),
        (offset_signal("q", (0.12, 0, 0)), r"the position of waist jumped by 0\.1"),
        (scale_signal("q", (1, NAN, 1)), r"the position of shoulder is not finite"),
        (scale_signal("torque", NAN), r"the effort of waist is not finite"),
    ],
)
def test_a_failed_joint_signal_is_named_and_the_arm_holds_without_it(arm_policy, defect, expected_cause):
    arm = create_arm(arm_policy).start_policy(1000)
    arm.sensor_defect = defect
    arm.run_until_mode(Mode.FAULT, 1500)
    before_fault = arm.get_true_records()
    assert_matches(expected_cause, arm.controller.cause)
    arm.run(1500)
    after_fault = arm.get_true_records()
    assert (
        np.abs(np.concatenate([before_fault, after_fault])["dq"]).max() < 1.5 * arm_policy.robot.velocity_limits.max()
    )
    assert np.abs(after_fault["q"] - after_fault["q"][0]).max() < 0.2
    assert np.abs(after_fault["q"][-1] - after_fault["q"][-300]).max() < 0.01


@pytest.mark.parametrize("unit_factor", [60 / (2 * np.pi), 180 / np.pi])
def test_a_velocity_in_a_small_unit_is_reported_instead_of_the_speed_limit(arm_policy, unit_factor):
    arm = DefectiveRobot(arm_policy, scale_signal("dq", unit_factor))
    arm.run_until_mode(Mode.FAULT, 3000)
    assert_matches(r"the velocity of \w+ disagrees", arm.controller.cause)


@pytest.mark.parametrize("amplitude", [0.0, 0.25])
def test_frozen_joint_states_are_a_fault_at_rest_too(arm_policy, amplitude):
    arm = create_arm(make_wave_policy(arm_policy.robot, amplitude, 0.5)).start_policy(1500)
    arm.sensor_defect = freeze_signals("q", "dq", "torque")
    assert len(arm.run_until_mode(Mode.FAULT, 1000)) < 70
    arm.assert_faulted(FaultCode.SIGNAL_FROZEN, "frozen: its joint states repeat")
    assert not arm.run(5)["commanded"].any()


def test_an_inverted_velocity_is_rejected_although_a_coarse_encoder_repeats_its_value(arm_policy):
    """Rejecting the position would make the safe state integrate the inverted velocity."""
    data = CycleData(3)
    encoder_step = 2 * np.pi / 4096
    monitor = create_monitor(arm_policy.robot, data)
    faults = []
    for index in range(1000):
        data.stamp += 1_000_000
        is_moving = 300 <= index < 600
        data.q[0] = np.round(0.15e-3 * np.clip(index - 300, 0, 300) / encoder_step) * encoder_step
        data.dq[0] = -0.15 * is_moving + 0.001 * (-1) ** index
        faults.append(monitor.add_sample() or monitor.run_next_check(is_armed=True))
    assert {fault.signal for fault in faults if fault} == {Signal.VELOCITY}


def test_a_zero_velocity_is_found_on_a_joint_that_oscillates(arm_policy):
    data = CycleData(3)
    monitor = create_monitor(arm_policy.robot, data)
    faults = []
    for index in range(150):
        data.stamp += 1_000_000
        data.q[0] = 0.05 * np.sin(2 * np.pi * index / 100)
        faults.append(monitor.add_sample() or monitor.run_next_check(is_armed=True))
    assert {fault.signal for fault in faults if fault} == {Signal.VELOCITY}


def test_a_wrong_velocity_is_found_before_arming_if_the_joint_is_moved_by_hand(arm_policy):
    arm = create_arm(arm_policy)
    arm.send_request(Request.STOP)  # This cancels automatic arming.
    arm.sensor_defect = scale_signal("dq", (-1, 1, 1))
    for _ in range(500):
        arm.plant.data.qpos[0] += 0.0005
        arm.plant.data.qvel[0] = 0.5
        arm.run(1)
    assert arm.controller.mode == Mode.FAULT
    assert arm.controller.fault_code is FaultCode.VELOCITY_MISMATCH
    assert_matches("the velocity of waist disagrees .* inverted", arm.controller.cause)


def test_velocities_that_are_not_finite_are_named_at_arming_and_never_reach_the_policy(arm_policy):
    arm = create_arm(arm_policy)
    arm.sensor_defect = scale_signal("dq", NAN)
    arm.run(700)
    assert "the velocity of waist is not finite" in arm.send_request(Request.ARM)
    assert list(arm.policy_node.memories) == [0]


def test_a_reversed_motor_gets_no_more_torque(arm_policy):
    arm = create_arm(arm_policy).start_policy(1000)
    arm.motor_model = lambda torque: torque * (-1, 1, 1)
    arm.run(400)
    states = arm.get_true_records()
    arm.assert_faulted(FaultCode.MOTOR_REVERSED, "waist accelerates against its commanded torque")
    assert np.abs(states["dq"][:, 0]).max() < 1.5 * arm_policy.robot.velocity_limits[0]
    assert not arm.cycle_data.commanded.any()
    assert not arm.driver.motor_direction_valid


def test_a_load_that_overpowers_a_joint_is_not_mistaken_for_a_reversed_motor(arm_policy):
    arm = create_arm(arm_policy).start_policy(1000)
    arm.plant.model.dof_armature[0] = 2.0
    arm.plant.data.qfrc_applied[0] = 40.0
    arm.run_until_mode(Mode.FAULT, 1000)
    assert "the speed of waist" in arm.controller.cause
    assert arm.run(30)["commanded"][-1, 0] < -1


def test_rounding_errors_at_rest_are_not_mistaken_for_sensor_noise(arm_policy):
    """In franka-sim, single-precision positions stand exactly still once they have left zero."""
    data = CycleData(3)
    rng = np.random.default_rng(0)
    monitor = create_monitor(arm_policy.robot, data)
    for index in range(1000):
        data.stamp += 1_000_000
        data.q[:] = rng.normal(0, 1e-17, 3) if index < 500 else 0.001
        if index == 500:
            monitor.on_arm()
        assert monitor.add_sample() is None
        assert monitor.run_next_check(is_armed=index >= 500) is None


@pytest.mark.parametrize("torque_limit", [0.0, 0.4])
def test_a_controller_that_drops_or_clamps_its_torque_is_a_fault(arm_policy, torque_limit):
    arm = create_arm(arm_policy).start_policy(1000)
    arm.motor_model = lambda torque: torque.clip(-torque_limit, torque_limit)
    arm.run_until_mode(Mode.FAULT, 1500)
    assert arm.controller.fault_code is FaultCode.EFFORT_MISMATCH
    assert_matches(r"the effort of \w+ is .* inactive or limits its torque", arm.controller.cause)


@pytest.mark.parametrize("effort_factor", [1, 0.1])
def test_a_clamp_that_acts_from_the_start_is_a_fault_in_any_unit_of_effort(effort_factor):
    arm = create_arm(make_wave_policy("fr3", 0.15, 0.5))
    arm.motor_model = lambda torque: torque.clip(-1.5, 1.5)
    arm.sensor_defect = scale_signal("torque", effort_factor)
    arm.run_until_mode(Mode.FAULT, 4000)
    assert arm.controller.fault_code is FaultCode.EFFORT_MISMATCH
    assert_matches(r"the effort of \w+ is .* inactive or limits its torque", arm.controller.cause)


def test_link_side_efforts_that_include_gravity_are_no_fault():
    """An FR3 reports such efforts."""
    arm = create_arm(make_wave_policy("fr3", 0.3, 0.3, square=True))
    bias = arm.plant.data.qfrc_bias
    arm.sensor_defect = offset_signal("torque", bias)
    assert np.abs(arm.start_policy(4000).cycle_data.torque).max() > 10


@pytest.mark.parametrize("stops_after_ms", [0, 2000])
def test_a_robot_that_ignores_its_commands_is_a_fault_without_measured_efforts(arm_policy, stops_after_ms):
    arm = create_arm(arm_policy)
    arm.sensor_defect = scale_signal("torque", 0)
    arm.run(600 + stops_after_ms * 2)
    arm.plant.step = lambda torque: arm.plant.data.qvel.fill(0)
    arm.run_until_mode(Mode.FAULT, 4000)
    arm.assert_faulted(FaultCode.COMMAND_NOT_FOLLOWED, "the robot does not follow its commands")


def test_one_joint_that_ignores_its_commands_is_a_fault_while_the_others_move(arm_policy):
    arm = create_arm(make_wave_policy(arm_policy.robot, 0.2, 0.05, square=True))
    arm.sensor_defect = scale_signal("torque", 0)
    arm.plant.model.dof_armature[0] = 1e6
    arm.run_until_mode(Mode.FAULT, 4000)
    arm.assert_faulted(FaultCode.COMMAND_NOT_FOLLOWED, "does not follow its commands: waist has not moved")


def test_one_joint_that_jams_in_mid_run_is_a_fault(arm_policy):
    def round_positions(data):
        data.q[:] = data.q.round(3)
        data.torque[:] = 0

    arm = DefectiveRobot(arm_policy, round_positions).start_policy(1000)
    arm.plant.model.dof_armature[0] = 1e9
    arm.plant.data.qvel[0] = 0
    arm.run_until_mode(Mode.FAULT, 4000)
    arm.assert_faulted(FaultCode.COMMAND_NOT_FOLLOWED, "the position of waist repeats")


@pytest.mark.parametrize(
    ("defect", "expected_cause"),
    [
        (offset_signal("q", 0.3 * np.eye(12)[1]), "the position of FR_thigh_joint jumped"),
        (scale_signal("gyro", 0), "the IMU's gyro disagrees"),
    ],
)
def test_a_failed_signal_of_a_walking_go1_is_named(defect, expected_cause):
    go1 = DefectiveRobot(load_policy("go1-walk"), RealisticSensors(0)).start_policy(800)
    go1.sensor_defect = defect
    go1.run_until_mode(Mode.FAULT, 200)
    assert expected_cause in go1.controller.cause


def test_an_arm_that_falls_against_its_torque_is_reported_as_not_following(arm_policy):
    arm = create_arm(arm_policy)
    arm.sensor_defect = scale_signal("torque", 0)
    arm.start_policy(500)
    arm.motor_model = lambda torque: 0 * torque
    arm.run_until_mode(Mode.FAULT, 2000)
    arm.assert_faulted(FaultCode.COMMAND_NOT_FOLLOWED, "does not follow its commands")


def test_positions_that_never_change_are_not_used_by_the_safe_state(arm_policy):
    """Without noise before arming, frozen states look like those of an arm on its brakes."""
    arm = DefectiveRobot(arm_policy, freeze_signals("q", "dq", "torque"))
    arm.run_until_mode(Mode.FAULT, 4000)
    arm.assert_faulted(FaultCode.COMMAND_NOT_FOLLOWED, "positions are frozen")
    assert not arm.run(5)["commanded"].any()


def test_a_frozen_imu_is_named_before_the_balancer_falls():
    balancer = DefectiveRobot(load_policy("evobot-drive"), RealisticSensors(1)).start_policy(1000)
    balancer.sensor_defect = freeze_signals("quaternion", "gyro", "accel")
    balancer.run_until_mode(Mode.FAULT, 1000)
    assert compute_tilt_rad(balancer.get_true_records()).max() < 0.3
    balancer.assert_faulted(FaultCode.SIGNAL_FROZEN, "the IMU is frozen")


@pytest.mark.parametrize("effort_factor", [1, 0, 0.1])
def test_an_arm_that_presses_on_an_object_is_no_fault(arm_policy, effort_factor):
    """Its efforts are torques, unmeasured or motor currents. Every joint stands against a hard stop."""
    arm = create_arm(make_wave_policy(arm_policy.robot, 0.3, 0.05, square=True))
    arm.sensor_defect = scale_signal("torque", effort_factor)
    arm.plant.model.jnt_range[:, 1] = np.add(arm_policy.robot.default_pose, 0.08)
    arm.start_policy(4000)
    assert np.abs(arm.cycle_data.dq).max() < 0.05
    assert arm.cycle_data.commanded[0] > 0.2 * arm_policy.robot.kp[0]


def test_a_pushed_arm_is_no_fault(arm_policy):
    arm = create_arm(arm_policy).start_policy(500)
    for direction in (1, -1, 1):
        arm.plant.data.qfrc_applied[0] = direction * 0.2 * arm_policy.robot.kp[0]
        arm.run(300)
    assert arm.controller.mode == Mode.POLICY, arm.controller.cause


def rotate_orientation(data):
    w, x, y, z = data.quaternion
    cosine, sine = np.cos(0.15), np.sin(0.15)
    data.quaternion[:] = w * cosine - y * sine, x * cosine - z * sine, y * cosine + w * sine, z * cosine + x * sine


@pytest.mark.parametrize(
    ("defect", "expected_cause"),
    [
        (scale_signal("gyro", -1), "the IMU's gyro disagrees with its orientation"),
        (scale_signal("gyro", 0), "the IMU's gyro disagrees with its orientation"),
        (scale_signal("gyro", NAN), "the IMU's gyro is not finite"),
        (freeze_signals("quaternion"), "the IMU's orientation is frozen"),
        (rotate_orientation, "the IMU's orientation jumped by 1[678]°"),
        (scale_signal("accel", 1 / 9.81), "the IMU's accelerometer reads"),
        (scale_signal("dq", -1), r"the velocity of \w+ disagrees"),
        (scale_signal("dq", 180 / np.pi), r"the velocity of \w+ disagrees"),
    ],
)
def test_a_balancer_stays_upright_without_a_failed_signal(defect, expected_cause):
    balancer = DefectiveRobot(load_policy("evobot-drive"), RealisticSensors(1)).start_policy(1000)
    balancer.sensor_defect = defect
    balancer.policy_node.command = (-0.8, 0, 0)
    balancer.run_until_mode(Mode.FAULT, 3000)
    assert_matches(expected_cause, balancer.controller.cause)
    balancer.run(3000)
    assert compute_tilt_rad(balancer.get_true_records()).max() < 0.5
    assert balancer.controller.is_balancing


@pytest.mark.parametrize(
    "sensors",
    [
        RealisticSensors(2),
        RealisticSensors(3, encoder_step=2 * np.pi / 4096, position_noise=0, filter_s=0.015, imu_period=10),
        RealisticSensors(4, position_noise=0.005, velocity_noise=0.8),
    ],
)
def test_a_go1_with_real_sensors_and_hard_landings_is_no_fault(sensors):
    go1 = DefectiveRobot(load_policy("go1-walk"), sensors).start_policy(100)
    rng = np.random.default_rng(0)
    for _ in range(5):
        go1.policy_node.command = rng.uniform(-1, 1, 3) * (1, 0.5, 1)
        go1.plant.data.qvel[:3] += *rng.uniform(-0.4, 0.4, 2), 1.0
        go1.run(800)
    assert go1.controller.mode == Mode.POLICY, go1.controller.cause


@pytest.mark.parametrize("policy_name", ["go1-walk", "evobot-drive"])
def test_random_commands_and_pushes_give_no_false_fault(policy_name, long):
    policy = load_policy(policy_name)
    rng = np.random.default_rng(7)
    robot = DefectiveRobot(policy, RealisticSensors(11, position_noise=1e-3, velocity_noise=0.2)).start_policy(100)
    for _ in range(300 if long else 2):
        robot.policy_node.command = rng.uniform(policy.command_low, policy.command_high) * (rng.random() > 0.15)
        robot.plant.data.qvel[:2] += rng.uniform(-0.3, 0.3, 2)
        robot.run(2000)
        assert robot.controller.mode == Mode.POLICY, robot.controller.cause


@pytest.mark.parametrize("commit", ["67eea87", "5576c27"])
@pytest.mark.parametrize("velocity_factor", [1, -1])
def test_real_franka_recordings_pass_unless_their_velocities_are_inverted(commit, velocity_factor):
    recording = np.load(require_shared_file(f"franka_aiofranka_sysid_{commit}.npz"))
    data = CycleData(7)
    for sample_indices in np.arange(800).reshape(4, 200):
        monitor = create_monitor(load_robot("fr3"), data, rate_hz=50, checks_response=True)
        faults = []
        columns = [recording[key][sample_indices] for key in ("qpos", "qvel", "ctrl")]
        for q, dq, torque in zip(*columns, strict=True):
            data.stamp += 20_000_000
            data.q[:] = q
            data.dq[:] = dq * velocity_factor
            data.commanded[:] = data.torque[:] = torque
            faults.append(monitor.add_sample() or monitor.run_next_check(is_armed=True))
        assert any(faults) == (velocity_factor == -1), next(filter(None, faults), None)


def test_lost_samples_are_not_mistaken_for_a_jump():
    times_s = np.arange(40) * 0.001 + 0.06 * (np.arange(40) > 35)
    tolerance = RateTolerance(offset=0.015, bias=0.0, ratio=2.5)
    mismatch = find_rate_mismatch(times_s, 3 * times_s[:, None], np.zeros((40, 1)), 12, 2, tolerance)
    assert mismatch.jump == 0


@given(st.integers(0, 2**32 - 1), st.integers(1, 60))
def test_no_positive_filter_makes_a_mismatch(seed, kernel_length):
    """Velocities that jump at random, as at impacts, against their exact integral."""
    rng = np.random.default_rng(seed)
    velocities = np.repeat(rng.uniform(-20, 20, (25, 4)), 20, axis=0)
    positions = np.cumsum((velocities + np.roll(velocities, 1, axis=0)) / 2, axis=0) * 0.001
    kernel = rng.dirichlet(np.full(kernel_length, 0.3))
    filtered = np.column_stack([np.convolve(column, kernel)[:500] for column in velocities.T])
    tolerance = RateTolerance(offset=1e-9, bias=0.0, ratio=1.0)
    assert find_rate_mismatch(np.arange(500) * 0.001, positions, filtered, 50, 60, tolerance) is None
