"""How the bridge holds, lowers, stands up and balances a robot, in MuJoCo and on a simulated clock."""

from unittest import mock

import mujoco
import numpy as np
import pytest

from jointloop.bridge.faults import Fault, FaultCode
from jointloop.bridge.protocol import Request
from jointloop.control.cycle_data import Mode
from jointloop.drivers.interface import RobotFault
from jointloop.policy.file import load_policy
from jointloop.symbolic.rotations import compute_projected_gravity

from support.helpers import make_wave_policy
from support.loop_harness import LoopHarness, compute_tilt_rad, load_example_arm, replace_safety


@pytest.fixture(scope="module")
def arm():
    """An arm that does not cancel gravity, in a pose that loads its shoulder and its elbow."""
    return load_example_arm((0.0, 0.6, 0.6))


@pytest.fixture
def torque_driven_arm(arm):
    """The arm under its policy, as hardware that has no brakes."""
    policy = make_wave_policy(replace_safety(arm, rest_pose=(0, 0, 0)), 0.2, 0.5)
    return LoopHarness(policy, is_hardware=True).start_policy(500)


def test_an_arm_does_not_sag_when_it_is_armed(arm):
    records = LoopHarness(make_wave_policy(arm, 0.2, 0.5)).run_until_mode(Mode.POLICY, 5000)
    assert np.abs(records["q"] - arm.default_pose).max() < 0.002


def test_an_arm_brakes_smoothly_and_holds_against_an_external_torque():
    harness = LoopHarness(make_wave_policy("fr3", 0.4, 0.5))
    harness.run_until_mode(Mode.POLICY, 5000)
    assert np.abs(harness.run(1000)["dq"][-1]).max() > 0.5
    harness.send_request(Request.EMERGENCY_STOP)
    records = harness.run(1500)
    assert np.abs(np.diff(records["commanded"], axis=0)).max() < 1.0
    assert np.abs(records["q"][-1] - records["q"][0]).max() < 0.15
    harness.plant.data.qfrc_applied[1] = 10
    assert np.abs(harness.run(1000)["q"][-1] - records["q"][-1]).max() < 0.03


@pytest.mark.parametrize("stop_request", [Request.STOP, Request.EMERGENCY_STOP])
@pytest.mark.parametrize("unmodelled_torque", [0.0, 0.5])
def test_a_stopped_arm_holds_its_weight(arm, stop_request, unmodelled_torque):
    harness = LoopHarness(make_wave_policy(arm, 0.2, 0.5))
    harness.run_until_mode(Mode.POLICY, 5000)
    harness.plant.data.qfrc_applied[1] = unmodelled_torque
    assert np.abs(harness.run(1050)["dq"][-1]).max() > 0.4
    harness.send_request(stop_request)
    records = harness.run(1500)
    assert np.abs(records["q"] - records["q"][0]).max() < 0.06 + unmodelled_torque / arm.kp[1]
    assert np.abs(records["dq"][-1]).max() < 0.05


def test_a_torque_driven_arm_is_lowered_before_the_loop_exits_after_a_fault(arm, torque_driven_arm):
    torque_driven_arm.send_request(Request.FAULT)
    torque_driven_arm.send_request(Request.END)
    records = torque_driven_arm.run_until_finished(4600)
    assert len(records) > 3100
    assert np.abs(records["q"][-1]).max() < 0.02
    assert np.abs(records["dq"][500:]).max() < 1.2 * arm.safety.ramp_speed


def test_after_an_emergency_stop_a_torque_driven_arm_is_held_until_it_is_released(torque_driven_arm):
    harness = torque_driven_arm
    harness.send_request(Request.EMERGENCY_STOP)
    assert "would drop" in harness.send_request(Request.RESET)
    harness.send_request(Request.END)
    assert np.ptp(harness.run(3000)["q"][300:], axis=0).max() < 0.01

    assert harness.send_request(Request.RELEASE) is None
    harness.run(1000)
    harness.send_request(Request.EMERGENCY_STOP)
    assert np.ptp(harness.run(2000)["q"], axis=0).max() < 0.06
    assert not harness.loop.is_finished
    assert harness.send_request(Request.RELEASE) is None
    assert np.abs(harness.run_until_finished(3100)["q"][-1]).max() < 0.02


def test_an_arm_with_no_clear_path_to_its_rest_pose_is_held_until_the_second_release(torque_driven_arm):
    harness = torque_driven_arm
    blocked_path = Fault(FaultCode.REST_PATH_BLOCKED, "the path is blocked")
    with mock.patch.object(harness.controller.collision_guard, "plan_lowering", return_value=blocked_path):
        harness.send_request(Request.STOP)
        assert np.ptp(harness.run(2000)["q"][500:], axis=0).max() < 0.01
        harness.assert_faulted(FaultCode.REST_PATH_BLOCKED)
        assert "support the arm" in harness.send_request(Request.RELEASE)
        assert "would drop" in harness.send_request(Request.RESET)
        assert harness.send_request(Request.RELEASE) is None
        assert harness.send_request(Request.RESET) is None


def test_the_second_release_also_ends_the_torques_during_the_shutdown(torque_driven_arm):
    harness = torque_driven_arm
    blocked_path = Fault(FaultCode.REST_PATH_BLOCKED, "the path is blocked")
    with mock.patch.object(harness.controller.collision_guard, "plan_lowering", return_value=blocked_path):
        harness.send_request(Request.END)
        assert np.ptp(harness.run(4500)["q"][500:], axis=0).max() < 0.01
        assert "support the arm" in harness.send_request(Request.RELEASE)
        harness.run(200)
        assert not harness.loop.is_finished
        assert harness.send_request(Request.RELEASE) is None
        harness.run_until_finished(200)


@pytest.mark.parametrize(("command", "walk_ms"), [((1, 0, 0), 1250), ((0.8, 0, 0), 1400), ((1, 0, 0), 1420)])
def test_a_collapsed_quadruped_tucks_its_legs_and_stands(command, walk_ms):
    harness = LoopHarness(load_policy("go1-walk"))
    harness.policy_node.command = command
    harness.run_until_mode(Mode.POLICY, 5000)
    harness.run(walk_ms)
    harness.send_request(Request.EMERGENCY_STOP)
    collapsed_record = harness.run(2500)[-1:]
    assert np.abs(collapsed_record["q"] - harness.policy.robot.safety.rest_pose).max() > 0.8
    harness.send_request(Request.RESET)
    assert harness.arm() is None
    records = harness.run_until_mode(Mode.POLICY, 12_000)
    assert compute_tilt_rad(records).max() < compute_tilt_rad(collapsed_record)[0] + 0.15
    assert harness.plant.data.qpos[2] > 0.25


def test_a_quadruped_that_lies_on_its_folded_legs_is_not_armed():
    """From 40 degrees of roll, every order of tucking rolls it onto its side."""
    harness = LoopHarness(load_policy("go1-walk"), auto_arm=False)
    harness.plant.data.qpos[2:7] = 0.16, np.cos(0.35), -np.sin(0.35), 0, 0
    harness.plant.data.qpos[7:] = 0.1, 0.9, -2.0, -0.86, 1.3, -2.8, 0.1, 1.2, -2.0, -0.86, 1.4, -2.3
    mujoco.mj_forward(harness.plant.model, harness.plant.data)
    assert 0.55 < compute_tilt_rad(harness.run(1500))[-1] < 0.9
    assert "set it upright" in harness.send_request(Request.ARM)


def test_balancing_lasts_from_arming_through_faults_until_the_robot_falls():
    harness = LoopHarness(load_policy("evobot-drive"))
    harness.send_request(Request.EMERGENCY_STOP)
    harness.plant.data.qpos[3:7] = np.cos(0.02), 0, np.sin(0.02), 0
    assert np.abs(harness.run(50)["commanded"]).max() < 0.01
    harness.send_request(Request.RESET)
    assert harness.arm() is None
    harness.run_until_mode(Mode.POLICY, 3000)
    harness.run(2000)

    harness.send_request(Request.EMERGENCY_STOP)
    assert "balanced at rest" in harness.send_request(Request.RELEASE)
    assert "the robot is balancing" in harness.send_request(Request.RESET)
    with mock.patch.object(harness.driver, "read", return_value=False):
        harness.clock.sleep(0.05)
        harness.step()
    records = harness.run(6000)
    assert np.abs(compute_projected_gravity(*records["quaternion"].T)[0]).max() < 0.2
    assert np.abs(records["lin_vel"][-1000:]).max() < 0.05

    harness.plant.data.qvel[4] = 15.0
    harness.run(500)
    assert not harness.cycle_data.u.any()


@pytest.mark.parametrize("is_hardware", [True, False])
def test_a_balanced_robot_on_hardware_needs_a_release_before_the_loop_exits(is_hardware):
    harness = LoopHarness(load_policy("evobot-drive"), is_hardware=is_hardware).start_policy(200)
    harness.send_request(Request.END)
    harness.run(9000, lambda: harness.loop.is_finished or harness.controller.time_at_rest_s > 1.5)
    assert harness.controller.is_balancing == is_hardware
    if is_hardware:
        assert not harness.loop.is_finished
        assert harness.send_request(Request.RELEASE) is None
    harness.run_until_finished(3100)


def test_a_driver_fault_with_a_state_starts_the_hold_at_that_states_time(torque_driven_arm):
    harness = torque_driven_arm
    read_state = harness.driver.read

    def read_state_and_fault():
        read_state()
        raise RobotFault("a joint is too hot")

    with mock.patch.object(harness.driver, "read", read_state_and_fault):
        harness.step()
    harness.assert_faulted(FaultCode.DRIVER_ERROR, "too hot")
    assert harness.controller.elapsed_s == pytest.approx(0.001, abs=1e-6)

    harness.send_request(Request.END)
    harness.run(900)
    assert not harness.controller.is_lowering_after_fault


def test_a_balancing_robot_that_waited_for_an_input_can_be_stopped():
    harness = LoopHarness(load_policy("evobot-drive"))
    harness.policy_node.command = (0.0, 0.0, 0.0)
    harness.start_policy(200)
    harness.policy_node.command = None
    harness.run_until_mode(Mode.WAIT, 100)
    harness.send_request(Request.END)
    harness.run_until_mode(Mode.PASSIVE, 6000)
