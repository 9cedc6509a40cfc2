"""Faults of a walking Go1, through the real SDK and the emulator, in lock step on a simulated clock."""

from collections import deque
from functools import partial
from itertools import groupby

import numpy as np
import onnx
import pytest

from jointloop.bridge.faults import FaultCode
from jointloop.bridge.preflight import make_loop_config
from jointloop.bridge.protocol import REPORT_HEADER, Request, RequestMessage, encode_action
from jointloop.control.cycle_data import CycleData, Mode
from jointloop.drivers.unitree_go1 import protocol
from jointloop.drivers.unitree_go1.emulator import Go1Emulator
from jointloop.policy.file import load_policy
from jointloop.utils import worker
from jointloop.utils.ipc import MessageType
from jointloop.utils.processes import make_python_command

from support.helpers import ROOT, require_sdks
from support.loop_harness import PolicyNodeStub, is_pure_damping, save_fast_ramp_policy


class SteppedGo1(Go1Emulator):
    """An emulator that advances by 1 ms for each cycle of the loop, with the test in the roles of both nodes."""

    def __init__(self, policy_path):
        super().__init__(port=0)
        self.state_filter = lambda packet: packet
        """Maps each state packet to the packet that is sent, or to None to drop it."""
        self.command_filter = lambda packet: packet
        self.damping_flags = []
        """For each received command, whether it was pure damping."""
        self.policy_node = PolicyNodeStub(load_policy(policy_path))
        self.policy_node.command = (0.4, 0.0, 0.0)
        self.mode = Mode.PASSIVE
        self._has_loop_finished = False
        self._pending_messages = []
        config, _ = make_loop_config(self.policy_node.policy, "go1", self.address, arm=True)
        self._record_dtype = CycleData(len(protocol.JOINTS)).record.dtype
        self._loop = worker.WorkerProcess("the loop", "support.go1_loop:SteppedGo1Loop", config.model_dump())
        self._loop.receive()

    def close(self):
        self._loop.close()
        self.socket.close()

    def apply_command(self, packet, sender):
        super().apply_command(self.command_filter(packet), sender)
        self.damping_flags.append(is_pure_damping(self.frame.record)[0])

    def send_state(self, packet, client_address):
        if filtered_packet := self.state_filter(packet):
            super().send_state(filtered_packet, client_address)

    def run_until(self, condition, max_cycle_count):
        for _ in range(max_cycle_count):
            self._run_cycle()
            if condition():
                return
        pytest.fail(f"timeout after {max_cycle_count} cycles: {self._call_loop('get_last_events')}")

    def assert_faulted(self, expected_code, expected_cause):
        """Run into the fault and on until the loop exits. The robot must get only damping from the fault on."""
        self.run_until(lambda: self.mode is Mode.FAULT, 3000)
        self.plant.model.dof_damping[6:] = 100  # The loop waits until the robot is still, and it would sink for 3 s.
        self._pending_messages.append((MessageType.REQUEST, RequestMessage(Request.END, "by test").encode()))
        self.run_until(lambda: self._has_loop_finished, 3100)
        for event in self._call_loop("get_last_events"):
            assert (event["mode"], event["fault_code"]) == (Mode.FAULT, expected_code), event["cause"]
            assert expected_cause in event["cause"]
        assert [is_damped for is_damped, _ in groupby(self.damping_flags)] == [True, False, True]

    def _call_loop(self, method_name, *arguments):
        self._loop.send(method_name, *arguments)
        return self._loop.receive()

    def _run_cycle(self):
        self.step()
        messages = [(MessageType.HEARTBEAT, b""), *self._pending_messages]
        reports, self._has_loop_finished = self._call_loop("run_cycle", messages)
        self._pending_messages = []
        for _, payload in reports:
            record = np.frombuffer(payload, self._record_dtype, count=1, offset=REPORT_HEADER.size)[0]
            self.mode = Mode(record["mode"])
            is_policy_sample, _, _ = REPORT_HEADER.unpack_from(payload)
            if is_policy_sample:
                action = self.policy_node.compute_action(record)
                action_payload = encode_action(record["stamp"], record["applied"], action)
                self._pending_messages.append((MessageType.ACTION, action_payload))


@pytest.fixture
def robot(monkeypatch):
    """A Go1 that walks under the shipped policy."""
    require_sdks()
    monkeypatch.setattr(worker, "make_python_command", partial(make_python_command, sdk=True))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "test"))
    robot = SteppedGo1(save_fast_ramp_policy("go1-walk"))
    try:
        robot.run_until(lambda: robot.mode is Mode.POLICY and robot.frame.lin_vel[0] > 0.3, 5000)
        yield robot
    finally:
        robot.close()


def corrupt_packets(robot):
    robot.state_filter = lambda packet: packet[:100] + bytes([packet[100] ^ 1]) + packet[101:]


def repeat_one_packet(robot):
    packet = protocol.encode_packet(robot.state.copy())
    robot.state_filter = lambda _: packet


def freeze_measurements(robot):
    """Only the robot's clock keeps advancing."""
    frozen_state = robot.state.copy()

    def encode_frozen_state(_):
        frozen_state["tick"] = robot.state["tick"]
        return protocol.encode_packet(frozen_state)

    robot.state_filter = encode_frozen_state


def delay_packets(robot):
    """The delay grows steadily, so that the link is never silent."""
    queue = deque()

    def send_at_half_rate(packet):
        queue.append(packet)
        return queue.popleft() if robot.state["tick"] % 2 else None

    robot.state_filter = send_at_half_rate


def overheat_motor(robot):
    robot.motors["temperature"][4] = 80


def drain_battery(robot):
    robot.state["charge"] = 5


def tilt_base(robot):
    robot.plant.data.qpos[2:7] = 0.5, np.cos(0.6), np.sin(0.6), 0, 0


def send_nan_gyro(robot):
    def encode_nan_gyro(_):
        state = robot.state.copy()
        state["gyro"][0] = np.nan
        return protocol.encode_packet(state)

    robot.state_filter = encode_nan_gyro


def press_emergency_stop(robot):
    robot.state["remote"] = list(protocol.REMOTE.pack(protocol.make_button_mask("L2", "B"), *[0] * 5))


def add_foreign_torque(robot):
    """In every second packet and on one joint, which is too little to cause a fall."""

    def add_torque(packet):
        if robot.state["tick"] % 2 == 0:
            return packet
        command = protocol.decode_packet(packet, protocol.COMMAND).copy()
        if command["motors"]["kp"].any():  # The other client stops when the bridge damps.
            command["motors"]["tau"][2] += round(10 / protocol.TORQUE_STEP)
        return protocol.encode_packet(command)

    robot.command_filter = add_torque


@pytest.mark.parametrize(
    ("inject_defect", "expected_code", "expected_cause"),
    [
        (corrupt_packets, FaultCode.STATE_TIMEOUT, "packets are corrupt"),
        (repeat_one_packet, FaultCode.STATE_TIMEOUT, "packets are frozen"),
        (freeze_measurements, FaultCode.SIGNAL_FROZEN, "packets are frozen"),
        (delay_packets, FaultCode.DRIVER_ERROR, "packets are late"),
        (overheat_motor, FaultCode.DRIVER_ERROR, "FL_thigh_joint is hot"),
        (drain_battery, FaultCode.DRIVER_ERROR, "battery is low"),
        (tilt_base, FaultCode.TILT_LIMIT, "a fall"),
        (send_nan_gyro, FaultCode.SIGNAL_NOT_FINITE, "not finite"),
        (press_emergency_stop, FaultCode.EMERGENCY_STOP, "emergency stop from the remote"),
        (add_foreign_torque, FaultCode.DRIVER_ERROR, "FR_calf_joint does not give the torque that is commanded"),
    ],
)
def test_a_robot_defect_is_named_and_ends_in_damping(robot, inject_defect, expected_code, expected_cause):
    inject_defect(robot)
    robot.assert_faulted(expected_code, expected_cause)


def test_a_silent_robot_is_damped_within_50_cycles(robot):
    first_silent_cycle = len(robot.damping_flags)
    robot.state_filter = lambda _: None
    robot.assert_faulted(FaultCode.STATE_TIMEOUT, "the robot is silent")
    assert 40 <= robot.damping_flags.index(True, first_silent_cycle) - first_silent_cycle <= 50


def test_nan_from_the_policy_is_a_fault(robot):
    """The network adds zero times the root of (0.9 - vx). Its stored test vectors keep vx below 0.9."""
    model = onnx.load_from_string(load_policy("go1-walk").model)
    output_node = next(node for node in model.graph.node if node.output == ["action"])
    output_node.output[0] = "original_action"
    constants = {"vx_selector": [[1], [0], [0]], "max_vx": [0.9], "zero": [0]}
    for name, values in constants.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(values), name))
    for operator, inputs, output in (
        ("MatMul", ["command", "vx_selector"], "vx"),
        ("Sub", ["max_vx", "vx"], "margin"),
        ("Sqrt", ["margin"], "root"),
        ("Mul", ["root", "zero"], "zero_or_nan"),
        ("Add", ["original_action", "zero_or_nan"], "action"),
    ):
        model.graph.node.append(onnx.helper.make_node(operator, inputs, [output]))
    onnx.save(model, "nan.onnx")
    robot.policy_node.policy = load_policy("nan.onnx")
    robot.policy_node.command = (1.0, 0.0, 0.0)
    robot.assert_faulted(FaultCode.ACTION_NOT_FINITE, "the policy gave an action that is not finite")
