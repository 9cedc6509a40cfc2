"""The control loop's arming, requests, actions and limits, on a MuJoCo robot and a simulated clock."""

import numpy as np
import pytest

from jointloop.bridge.faults import FaultCode
from jointloop.bridge.protocol import Request, RequestMessage
from jointloop.control.cycle_data import Mode
from jointloop.model.robot import load_robot
from jointloop.policy.file import load_policy
from jointloop.sim.mujoco.plant import MujocoPlant
from jointloop.utils.ipc import MessageType

from support.helpers import make_wave_policy
from support.loop_harness import LoopHarness, is_pure_damping


def test_walking_does_not_depend_on_the_heading():
    policy = load_policy("go1-walk")
    mean_velocities = []
    for heading_rad in (0, 1.9, -3.1):
        harness = LoopHarness(policy)
        harness.driver.plant = MujocoPlant(policy.robot, np.array(policy.robot.safety.rest_pose), 1000, heading_rad)
        harness.run_until_mode(Mode.POLICY, 5000)
        records = harness.run(3000)[1000:]
        mean_velocities.append([*records["lin_vel"].mean(axis=0), *records["gyro"].mean(axis=0)])
    assert np.ptp(mean_velocities, axis=0).max() < 0.03
    assert mean_velocities[0][0] == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize("has_governor", [True, False])
def test_pushes_and_command_reversals_exceed_the_speed_limit_only_without_the_governor(has_governor, monkeypatch):
    if not has_governor:
        monkeypatch.setattr("jointloop.control.limiter.get_speed_governor", lambda *_: None)
    harness = LoopHarness(load_policy("go1-walk"))
    rng = np.random.default_rng(0)
    harness.run_until_mode(Mode.POLICY, 5000)
    for reversal_index in range(10):
        harness.policy_node.command = (-1) ** reversal_index * np.array([1, 0.5, 1])
        harness.run(700 + rng.integers(250))
        harness.plant.data.qvel[:2] += rng.uniform(-0.6, 0.6, 2)
        harness.run(500)
    if has_governor:
        assert harness.controller.mode is Mode.POLICY, harness.controller.cause
    else:
        harness.assert_faulted(FaultCode.SPEED_LIMIT, "the speed of")


def test_arming_starts_from_the_measured_pose_without_a_torque_step():
    records = LoopHarness(load_policy("go1-walk")).run_until_mode(Mode.POLICY, 5000)
    assert np.abs(np.diff(records["commanded"], axis=0)).max() < 0.5
    assert np.abs(records["dq"][records["mode"] == Mode.RAMP]).max() < 2


def test_a_fault_stays_latched_until_reset_and_needs_arming_again():
    harness = LoopHarness(load_policy("go1-walk"))
    harness.run_until_mode(Mode.POLICY, 5000)
    harness.sends_actions = False
    harness.run_until_mode(Mode.FAULT, 121)
    harness.sends_actions = True
    assert "not passive" in harness.send_request(Request.ARM)
    assert is_pure_damping(harness.run(1500)).all()

    assert harness.send_request(Request.RESET) is None
    assert (harness.run(1000)["mode"] == Mode.PASSIVE).all()
    assert harness.controller.fault_code is None
    assert harness.send_request(Request.ARM) is None
    harness.run_until_mode(Mode.POLICY, 5000)


@pytest.mark.parametrize(
    ("safety", "expected_code", "expected_cause"),
    [
        ({"speed": 0.5}, FaultCode.SPEED_LIMIT, "the speed of fr3_joint"),
        ({"upper": {"*": 5, "fr3_joint3": 0.1}}, FaultCode.POSITION_LIMIT, "the position of fr3_joint3"),
        ({"power_w": 0.2}, FaultCode.POWER_LIMIT, "the power limit"),
    ],
)
def test_an_exceeded_limit_is_named_in_the_fault(safety, expected_code, expected_cause):
    harness = LoopHarness(make_wave_policy(load_robot("fr3").changed(safety=safety), 0.4, 0.5))
    harness.run_until_mode(Mode.FAULT, 8000)
    harness.assert_faulted(expected_code, expected_cause)


def test_the_integrator_and_the_policy_memory_stay_in_step_when_actions_are_lost():
    harness = LoopHarness(make_wave_policy("fr3", 0.01, 0.5, space="delta-position"))
    harness.run_until_mode(Mode.POLICY, 5000)
    for is_lost in np.random.default_rng(0).random(30) < 0.5:
        harness.sends_actions = not is_lost
        harness.run(20)
        harness.sends_actions = True
        harness.run(20)
    harness.run(5)
    memory = harness.policy_node.memories[harness.controller.applied_stamp]
    integrator = harness.controller.actions.integrator
    assert np.abs(integrator).min() > 1e-3
    # The memory's layout is private, so the integrator may be any slice of it.
    memory_slices = np.lib.stride_tricks.sliding_window_view(memory[0], len(integrator))
    assert np.abs(memory_slices - integrator).max(axis=1).min() < 1e-5


@pytest.fixture
def running_arm():
    return LoopHarness(make_wave_policy("fr3", 0.1, 0.5)).start_policy()


def test_an_action_that_is_not_finite_is_a_fault(running_arm):
    running_arm.send_action(np.full(7, np.inf))
    running_arm.assert_faulted(FaultCode.ACTION_NOT_FINITE, "not finite")


def test_two_actions_for_one_sample_are_a_fault(running_arm):
    running_arm.run(30, lambda: bool(running_arm.requests.messages))
    running_arm.send_action(np.zeros(7))
    running_arm.assert_faulted(FaultCode.OTHER_CONTROL_CLIENT, "another control client")


def test_a_requested_fault_keeps_its_code_and_cause_through_later_faults(running_arm):
    running_arm.send_request(Request.FAULT, fault_code=FaultCode.RECORDER_FAILED)
    running_arm.send_request(Request.EMERGENCY_STOP)
    running_arm.assert_faulted(FaultCode.RECORDER_FAILED, "by test")


@pytest.mark.parametrize(
    ("request_name", "expected_code"), [("emergency_stop", FaultCode.EMERGENCY_STOP), ("typo", FaultCode.REQUESTED)]
)
def test_an_emergency_stop_or_an_unknown_request_from_the_remote_is_a_fault(running_arm, request_name, expected_code):
    running_arm.driver.request = request_name
    running_arm.assert_faulted(expected_code, "from the remote")


@pytest.mark.parametrize(
    ("refused_request", "expected_message"),
    [
        (Request.ARM, "the bridge is in the state policy, not passive"),
        (Request.RESET, "there is no fault to reset"),
        (Request.RELEASE, "after a stop or a fault"),
    ],
)
def test_a_refused_request_does_not_disturb_the_policy(running_arm, refused_request, expected_message):
    assert expected_message in running_arm.send_request(refused_request)
    assert (running_arm.run(50)["mode"] == Mode.POLICY).all()


def test_a_request_survives_encoding_with_a_truncated_cause():
    message = RequestMessage(Request.FAULT, "70 °C " * 100, FaultCode.DRIVER_ERROR)
    assert RequestMessage.decode(message.encode()) == RequestMessage(Request.FAULT, message.cause[:500], "driver_error")


def test_the_wait_cause_names_the_inputs_that_can_be_missing():
    harness = LoopHarness(load_policy("fr3-lift"))
    harness.run_until_mode(Mode.WAIT)
    assert harness.controller.cause == "no goal, or no cube_pose"


def test_the_command_and_the_goal_are_recorded_with_zero_padding(running_arm):
    running_arm.requests.write(MessageType.COMMAND, np.array([0.5]).tobytes())
    running_arm.requests.write(MessageType.GOAL, np.array([1.0, 2.0]).tobytes())
    record = running_arm.run(1)[0]
    assert record["command"].tolist() == [0.5, 0, 0]
    assert record["goal"].tolist() == [1, 2, 0, 0, 0, 0, 0]
