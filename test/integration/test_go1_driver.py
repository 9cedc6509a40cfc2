"""The go1 driver with the vendor's SDK, stepped manually against the emulator."""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from jointloop.bridge.preflight import make_loop_config
from jointloop.bridge.supervisor import Supervisor
from jointloop.control.law import compute_pd_torque
from jointloop.drivers.unitree_go1 import protocol
from jointloop.drivers.unitree_go1.emulator import Go1Emulator
from jointloop.errors import InputError
from jointloop.model.robot import load_robot
from jointloop.symbolic.rotations import compute_projected_gravity
from jointloop.utils import worker
from jointloop.utils.processes import make_python_command

from support.helpers import ROOT, make_wave_policy, require_sdks


@dataclass
class Connection:
    """A driver in the SDK's interpreter, and the emulator to which it is connected."""

    driver: worker.WorkerProcess
    emulator: Go1Emulator
    motor_indices: list[int]
    """The index in a packet of each of the policy's joints."""

    def send_command(self, servo_command):
        self.driver.send("send_command", np.asarray(servo_command).tolist())
        return self.driver.receive()

    def read_state(self):
        self.driver.send("read_state")
        return self.driver.receive()


@pytest.fixture
def connection(monkeypatch):
    """A `Connection` whose policy has the joints in a shuffled order."""
    require_sdks()
    monkeypatch.setattr(worker, "make_python_command", lambda module: make_python_command(module, sdk=True))
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "test/support"))
    emulator = Go1Emulator(port=0, heading=2.5)
    robot = load_robot("go1")
    robot = robot.with_joint_order(tuple(np.random.default_rng(0).permutation(robot.joints).tolist()))
    config, _ = make_loop_config(make_wave_policy(robot, 0, 1), "go1", emulator.address)
    driver = worker.WorkerProcess("the driver", "go1_driver_worker:Go1DriverWorker", config.model_dump())
    driver.receive()
    yield Connection(driver, emulator, [protocol.JOINTS.index(name) for name in robot.joints])
    driver.close()
    emulator.socket.close()


def test_states_and_all_command_types_are_mapped_by_joint_name(connection):
    """This covers the joint order, the IMU's frame and the torque law, which are common sim-to-real errors."""
    rng = np.random.default_rng(0)
    frame = connection.emulator.frame
    mixed_types = ["position", "velocity", "torque"] * 4
    for target_types in np.array([["position"] * 12, mixed_types, ["torque"] * 12, ["position"] * 12]):
        kp = np.where(target_types == "position", 40.0, 0.0)
        kd = np.where(target_types == "torque", 0.0, 1.5)
        u = rng.uniform(-20, 20, 12) + 150 * (kp > 0)  # this would overflow the packet's torque field
        assert connection.send_command([u, kp, kd])
        connection.emulator.step()

        q, dq = rng.normal(size=(2, 12))
        actual_torque = compute_pd_torque(*frame.servo_command[:, connection.motor_indices], q, dq)
        assert actual_torque == pytest.approx(compute_pd_torque(u, kp, kd, q, dq), abs=0.01)
        positions, quaternion = connection.read_state()
        assert positions == pytest.approx(frame.q[connection.motor_indices], abs=1e-6)
        expected_gravity = compute_projected_gravity(*frame.quaternion)
        assert compute_projected_gravity(*quaternion) == pytest.approx(expected_gravity, abs=1e-6)
        assert connection.read_state() is None


def test_failsafe_packet_equals_the_damping_packet_of_the_sdk(connection):
    kd = np.linspace(0.3, 5, 12)
    assert connection.send_command([np.zeros(12), np.zeros(12), kd[connection.motor_indices]])
    assert connection.emulator.socket.recv(2048) == protocol.encode_damping_command(kd)


def test_values_that_a_packet_cannot_hold_are_not_sent(connection):
    u_row, kp_row, kd_row = range(3)
    for row, invalid_value in [(u_row, np.nan), (kp_row, -1), (kp_row, 3000), (kd_row, np.nan)]:
        servo_command = np.ones((3, 12))
        assert connection.send_command(servo_command)
        servo_command[row, 3] = invalid_value
        assert not connection.send_command(servo_command)


@pytest.mark.parametrize(
    ("interpreter", "expected_message"),
    [("/no/python", "JOINTLOOP_SDK_PYTHON.*'/no/python'"), (sys.executable, "lacks: see")],
)
def test_interpreter_without_the_sdk_is_named_and_leaves_no_bag(interpreter, expected_message, monkeypatch):
    monkeypatch.setenv("JOINTLOOP_SDK_PYTHON", interpreter)
    config, inputs = make_loop_config(make_wave_policy("go1", 0, 1), "go1", "127.0.0.1:9")
    with pytest.raises(InputError, match=expected_message):
        Supervisor(config, inputs, {}, Path("bag"), print, print)
    assert not Path("bag").exists()


def test_gains_that_a_packet_would_truncate_are_rejected():
    policy = make_wave_policy(load_robot("go1").changed(kd=0.3, kd_step=0), 0, 1)
    with pytest.raises(InputError, match=r"kd in steps of 0\.0625 below 4096, not 0\.3"):
        make_loop_config(policy, "go1", "127.0.0.1")
