"""The control loop's timeouts and its shutdown, on a simulated clock. One cycle is one millisecond."""

import numpy as np
import pytest

from jointloop.bridge.faults import FaultCode
from jointloop.bridge.protocol import Request
from jointloop.bridge.timing import ArrivalTiming
from jointloop.control.cycle_data import Mode
from jointloop.drivers.interface import RobotFault
from jointloop.model.robot import load_robot
from jointloop.policy.file import load_policy

from support.helpers import make_wave_policy
from support.loop_harness import LoopHarness, is_pure_damping, replace_safety


@pytest.fixture(scope="module")
def policy():
    """A policy that rocks a robot whose safe state is damping."""
    return make_wave_policy(replace_safety(load_robot("go1"), ramp_speed=2.5), 0.05, 1.0)


@pytest.fixture
def harness(policy):
    return LoopHarness(policy, is_hardware=True).start_policy(100)


def assert_damped_after(harness, min_cycle_count, max_cycle_count):
    """Check that the fault comes within these numbers of cycles, with damping from its first cycle on."""
    records = harness.run_until_mode(Mode.FAULT, max_cycle_count)
    assert len(records) >= min_cycle_count
    assert is_pure_damping(records).tolist() == [False] * (len(records) - 1) + [True]
    assert is_pure_damping(harness.run(50)).all()


def test_actions_time_out_100_ms_after_their_sample(harness):
    harness.run(30, lambda: bool(harness.requests.messages))
    harness.sends_actions = False
    assert_damped_after(harness, 101, 101)
    harness.assert_faulted(FaultCode.ACTION_TIMEOUT, "the policy node's actions have expired: none for 100 ms")
    assert "bridge node" not in harness.controller.cause


def test_the_action_timeout_is_three_periods_of_a_slow_policy():
    harness = LoopHarness(make_wave_policy("fr3", 0.1, 0.5, rate_hz=10)).start_policy()
    harness.sends_actions = False
    assert len(harness.run_until_mode(Mode.FAULT, 301)) > 290
    harness.assert_faulted(FaultCode.ACTION_TIMEOUT, "none for 300 ms")


def test_actions_are_required_during_the_ramp(policy):
    harness = LoopHarness(policy)
    harness.run_until_mode(Mode.RAMP)
    harness.sends_actions = False
    harness.run_until_mode(Mode.FAULT, 121)
    harness.assert_faulted(FaultCode.ACTION_TIMEOUT)


def test_an_action_timeout_names_a_silent_bridge_node(harness):
    harness.sends_actions = harness.sends_heartbeats = False
    assert_damped_after(harness, 80, 101)
    harness.assert_faulted(FaultCode.ACTION_TIMEOUT, "and the bridge node is silent")


def test_the_heartbeat_times_out_after_250_ms_while_no_action_is_required(harness):
    harness.send_request(Request.STOP)
    harness.run_until_mode(Mode.LOWER)
    harness.sends_actions = harness.sends_heartbeats = False
    assert_damped_after(harness, 250, 252)
    harness.assert_faulted(FaultCode.HEARTBEAT_TIMEOUT, "the bridge node is silent")


def test_the_state_times_out_after_40_ms(harness):
    harness.driver.read = lambda: False
    assert_damped_after(harness, 40, 41)
    harness.assert_faulted(FaultCode.STATE_TIMEOUT, "the robot is silent: no new state for 40 ms")
    assert not harness.cycle_data.commanded.any()


def test_a_state_with_an_old_stamp_is_not_new(harness):
    def read_with_old_stamp():
        harness.driver.frame.stamp = 1
        return True

    harness.driver.read = read_with_old_stamp
    assert_damped_after(harness, 40, 41)
    harness.assert_faulted(FaultCode.STATE_TIMEOUT)


def test_repeated_measurements_with_new_stamps_are_a_fault_on_hardware(policy):
    robot = replace_safety(load_robot("go1"), ramp_speed=2.5)
    harness = LoopHarness(make_wave_policy(robot, 0.0, 1.0), is_hardware=True).start_policy(1000)
    harness.plant.read_sensors = lambda data: None
    assert_damped_after(harness, 41, 42)
    harness.assert_faulted(FaultCode.SIGNAL_FROZEN, "the robot's packets are frozen: their values do not change")


def test_balancing_survives_a_state_gap_of_up_to_250_ms():
    harness = LoopHarness(load_policy("evobot-drive")).start_policy()
    harness.driver.read = lambda: False
    harness.plant.step = lambda torque: None
    harness.run(248)
    harness.assert_faulted(FaultCode.STATE_TIMEOUT)
    assert harness.controller.is_balancing
    harness.run(2)
    assert not harness.controller.is_balancing
    assert not harness.cycle_data.u.any()


@pytest.mark.parametrize(
    ("is_hardware", "stall_s", "is_fault"), [(True, 0.038, False), (True, 0.049, True), (False, 0.2, False)]
)
def test_a_cycle_more_than_40_ms_late_is_a_fault_only_on_hardware(policy, is_hardware, stall_s, is_fault):
    harness = LoopHarness(policy, is_hardware=is_hardware).start_policy()
    harness.loop.timing.has_realtime_priority = False
    harness.clock.sleep(stall_s)
    if is_fault:
        assert_damped_after(harness, 1, 1)
        harness.assert_faulted(FaultCode.DEADLINE_MISSED, "the loop missed its deadline by 50 ms")
        assert "rtprio 99" in harness.controller.cause
    else:
        assert (harness.run(50)["mode"] == Mode.POLICY).all()


def test_a_passive_bridge_has_no_timeouts(policy):
    harness = LoopHarness(policy, auto_arm=False, is_hardware=True)
    harness.run(10)
    harness.sends_actions = harness.sends_heartbeats = False
    harness.driver.read = lambda: False
    harness.clock.sleep(1.0)
    assert (harness.run(500)["mode"] == Mode.PASSIVE).all()
    assert harness.send_request(Request.ARM) == "the robot is silent"


def test_a_slow_driver_activation_does_not_count_against_any_timeout(policy):
    harness = LoopHarness(policy, is_hardware=True)
    activate_driver = harness.driver.activate

    def activate_slowly():
        harness.clock.sleep(2.0)
        activate_driver()

    harness.driver.activate = activate_slowly
    harness.run_until_mode(Mode.POLICY)


@pytest.mark.parametrize("method_name", ["read", "write"])
def test_a_driver_error_invalidates_the_state(harness, method_name):
    original_method = getattr(harness.driver, method_name)

    def fail_once():
        setattr(harness.driver, method_name, original_method)
        raise RobotFault("the link is down")

    setattr(harness.driver, method_name, fail_once)
    assert_damped_after(harness, 1, 1)
    harness.assert_faulted(FaultCode.DRIVER_ERROR, "the link is down")
    assert harness.controller.is_state_invalid


def test_a_closed_recorder_pipe_is_a_fault(harness):
    harness.recorder.close()
    harness.step()
    assert is_pure_damping(harness.run(5)).all()
    harness.assert_faulted(FaultCode.RECORDER_FAILED, "the recorder has stopped")


def test_automatic_arming_times_out_after_20_s_with_the_reason(policy):
    harness = LoopHarness(policy)
    harness.sends_actions = False
    harness.run(600)
    harness.clock.sleep(19.3)
    assert (harness.run(90)["mode"] == Mode.PASSIVE).all()
    harness.run_until_mode(Mode.FAULT, 40)
    harness.assert_faulted(FaultCode.ARMING_TIMEOUT, "could not arm within 20 s: no policy node answers")


def test_the_arming_timeout_restarts_at_the_first_action(policy):
    harness = LoopHarness(policy)
    harness.driver.get_arming_error = lambda: "the brakes are locked"
    harness.sends_actions = False
    harness.step()
    harness.clock.sleep(15.0)
    harness.sends_actions = True
    harness.run(40)
    harness.clock.sleep(15.0)
    assert (harness.run(40)["mode"] == Mode.PASSIVE).all()
    harness.clock.sleep(5.0)
    harness.run_until_mode(Mode.FAULT, 21)
    harness.assert_faulted(FaultCode.ARMING_TIMEOUT, "the brakes are locked")


def test_arming_on_hardware_is_refused_after_a_gap_between_states(policy):
    harness = LoopHarness(policy, auto_arm=False, is_hardware=True)
    harness.run(600)
    harness.clock.sleep(0.029)
    harness.step()
    assert "the timing is too poor" in harness.send_request(Request.ARM)
    assert harness.arm() is None


def test_the_time_spent_armed_is_not_a_gap_between_states():
    timing = ArrivalTiming(rate_hz=1000, robot_sets_rate=True, is_hardware=True)
    for time_s in np.arange(600) / 1000:
        timing.add_arrival(time_s)
    timing.pause()
    timing.add_arrival(30.0)
    assert timing.get_arming_error() is None
    timing.add_arrival(30.03)
    assert "gaps of 30 ms" in timing.get_arming_error()
    assert "rtprio" not in timing.get_arming_error()
    timing.has_realtime_priority = False
    assert "rtprio 99" in timing.get_arming_error()


def test_an_orphaned_loop_enters_the_safe_state_and_exits(harness):
    harness.requests.close()
    assert_damped_after(harness, 1, 1)
    harness.assert_faulted(FaultCode.BRIDGE_NODE_DIED, "the bridge node has died")
    assert not harness.loop.is_finished
    harness.run_until_finished(3000)


def test_an_interrupted_loop_enters_the_safe_state_and_refuses_a_reset(harness):
    harness.loop.request_interruption("the loop received SIGHUP")
    assert_damped_after(harness, 1, 1)
    harness.assert_faulted(FaultCode.LOOP_INTERRUPTED, "the loop received SIGHUP")
    assert harness.send_request(Request.RESET) == "the bridge is closing"
    harness.run_until_finished(3000)


def test_an_end_request_lowers_the_robot_before_the_loop_exits(harness):
    harness.send_request(Request.END)
    modes = harness.run_until_finished(8000)["mode"]
    assert list(dict.fromkeys(modes)) == [Mode.HALT, Mode.LOWER, Mode.PASSIVE]
    assert np.count_nonzero(modes == Mode.HALT) == pytest.approx(1300, abs=2)
    assert harness.plant.data.qpos[2] < 0.15
    assert harness.send_request(Request.ARM) == "the bridge is closing"
