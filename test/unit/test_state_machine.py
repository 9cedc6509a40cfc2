"""Every pair of mode and event, in the transition table and through the controller's methods."""

import itertools

import numpy as np
import pytest

from jointloop.bridge.controller import BridgeController
from jointloop.bridge.faults import FaultCode
from jointloop.bridge.preflight import make_loop_config
from jointloop.bridge.state_machine import TRANSITIONS, Event
from jointloop.control.cycle_data import CycleData, Mode
from jointloop.model.robot import load_robot

from support.helpers import ROOT, make_wave_policy
from support.loop_harness import replace_safety

# A dash means that the mode ignores the event.
EXPECTED_TABLE = """
                   PASSIVE  RAMP   HOLD    WAIT    POLICY  HALT   LOWER    FAULT
ARM                RAMP     -      -       -       -       -      -        -
SKIP_RAMP          WAIT     -      -       -       -       -      -        -
RAMP_FINISHED      -        HOLD   -       -       -       -      -        -
FIRST_ACTION       -        -      POLICY  POLICY  -       -      -        -
INPUT_MISSING      -        -      WAIT    -       WAIT    -      -        -
STOP               -        LOWER  LOWER   LOWER   HALT    -      -        -
HALT_FINISHED      -        -      -       -       -       LOWER  -        -
LOWERING_FINISHED  -        -      -       -       -       -      PASSIVE  -
FAULT              FAULT    FAULT  FAULT   FAULT   FAULT   FAULT  FAULT    -
RESET              -        -      -       -       -       -      -        PASSIVE
"""
TIMED_EVENTS = {Mode.RAMP: Event.RAMP_FINISHED, Mode.HALT: Event.HALT_FINISHED, Mode.LOWER: Event.LOWERING_FINISHED}
EXTERNAL_EVENTS = [event for event in Event if event not in TIMED_EVENTS.values()]


def parse_table(text):
    mode_names, *rows = (line.split() for line in text.strip().splitlines())
    return {
        (Mode[mode_name], Event[event_name]): None if cell == "-" else Mode[cell]
        for event_name, *cells in rows
        for mode_name, cell in zip(mode_names, cells, strict=True)
    }


EXPECTED_TRANSITIONS = parse_table(EXPECTED_TABLE)


class ControllerStepper:
    """Raises events on a controller whose robot stands still."""

    def __init__(self, config):
        self.data = CycleData(len(config.robot.joints))
        self.data.q[:] = config.robot.default_pose
        self.controller = BridgeController(config, self.data, config.control_hz)

    def enter_mode(self, mode):
        controller = self.controller
        if mode is Mode.PASSIVE:
            return
        controller.arm()
        if mode is Mode.FAULT:
            controller.latch_fault("the first cause", FaultCode.DRIVER_ERROR)
        elif mode is Mode.LOWER:
            controller.stop("the first cause")
        elif mode is not Mode.RAMP:
            self.advance_time()
            self.advance_time()  # The policy may take over only after the hold time.
            if mode is not Mode.HOLD:
                self.raise_event(Event.INPUT_MISSING if mode is Mode.WAIT else Event.FIRST_ACTION)
            if mode is Mode.HALT:
                controller.stop("the first cause")
        assert controller.mode is mode

    def advance_time(self):
        """Run one cycle, later than any phase lasts."""
        self.data.stamp += 10 * 10**9
        self.controller.step()

    def raise_event(self, event):
        controller = self.controller
        handlers = {
            Event.ARM: controller.arm,
            Event.SKIP_RAMP: controller.hold_start_pose,
            Event.FIRST_ACTION: lambda: self._submit_action(np.zeros(len(self.data.q))),
            Event.INPUT_MISSING: lambda: self._submit_action(np.zeros(0)),
            Event.STOP: lambda: controller.stop("by test"),
            Event.FAULT: lambda: controller.latch_fault("by test", FaultCode.EMERGENCY_STOP),
            Event.RESET: controller.reset,
        }
        handlers[event]()

    def _submit_action(self, action):
        self.data.stamp += 10**6
        self.controller.store_sample()
        self.controller.submit_action(self.data.stamp, 0, action)


@pytest.fixture(scope="module", params=["damp", "hold", "balance"])
def config(request):
    robot = replace_safety(load_robot("evobot"), safe_state=request.param)
    return make_loop_config(make_wave_policy(robot, 0.0, 1.0, space="torque"), "mujoco")[0]


def test_the_table_has_exactly_the_expected_transitions():
    actual = {(mode, event): TRANSITIONS[mode].get(event) for mode, event in itertools.product(Mode, Event)}
    assert actual == EXPECTED_TRANSITIONS


@pytest.mark.parametrize("mode", Mode, ids=lambda mode: mode.name)
def test_the_controller_follows_the_table_for_every_event(config, mode):
    for event in EXTERNAL_EVENTS:
        stepper = ControllerStepper(config)
        stepper.enter_mode(mode)
        controller = stepper.controller
        status_before = (mode, controller.cause, controller.fault_code)
        stepper.raise_event(event)
        expected_mode = EXPECTED_TRANSITIONS[mode, event]
        if expected_mode is None:
            assert (controller.mode, controller.cause, controller.fault_code) == status_before, event
        else:
            assert controller.mode is expected_mode, event
        assert (controller.fault_code is not None) == (controller.mode is Mode.FAULT), event


@pytest.mark.parametrize("mode", Mode, ids=lambda mode: mode.name)
def test_only_ramp_halt_and_lower_end_by_themselves(config, mode):
    stepper = ControllerStepper(config)
    stepper.enter_mode(mode)
    stepper.controller.stop_balancing()
    stepper.controller.step()  # A held robot that stands still finishes braking.
    stepper.advance_time()
    expected_mode = EXPECTED_TRANSITIONS[mode, TIMED_EVENTS[mode]] if mode in TIMED_EVENTS else mode
    assert stepper.controller.mode is expected_mode


def test_the_policy_cannot_take_over_during_the_hold_time(config):
    stepper = ControllerStepper(config)
    stepper.enter_mode(Mode.RAMP)
    stepper.advance_time()
    stepper.data.stamp += 290_000_000
    stepper.raise_event(Event.FIRST_ACTION)
    assert stepper.controller.mode is Mode.HOLD
    stepper.data.stamp += 10_000_000
    stepper.raise_event(Event.FIRST_ACTION)
    assert stepper.controller.mode is Mode.POLICY


def test_every_fault_code_is_documented():
    reference = (ROOT / "docs" / "reference" / "faults.md").read_text()
    assert [code for code in FaultCode if f"`{code}`" not in reference] == []
