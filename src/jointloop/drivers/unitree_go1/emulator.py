"""A Go1 on a loopback port: the real packet format on top of the MuJoCo model, in real time.

Where the firmware's behaviour is unknown, the emulator assumes the worst case: it sends nothing before the first
command, and it holds the last command indefinitely.
"""

import socket
import time
from collections.abc import Callable

import numpy as np

from jointloop.control.cycle_data import CycleData
from jointloop.control.law import compute_pd_torque
from jointloop.drivers.unitree_go1 import protocol
from jointloop.errors import InputError
from jointloop.model.robot import Robot, load_robot
from jointloop.sim.mujoco.plant import MujocoPlant

EMULATOR_PRIORITY = 70
"""The real-time priority for the thread that calls `run`: below the bridge's loop, and above the nodes."""
_RATE_HZ = 1000
_LYING_POSE = (-0.3, 1.2, -2.81, 0.3, 1.2, -2.81) * 2  # the calves are folded beyond the SDK's range
_FIRMWARE_KD = 2.0  # in the firmware's damping mode; the real value is unknown
_MAX_BACKLOG_S = 0.02
_FIXED_BASE_GYRO_NOISE_RAD_S = 1e-3
"""A rigidly held trunk would otherwise repeat its IMU values, which the bridge reports as a frozen IMU."""
_RECEIVE_BUFFER_SIZE = 2048


class Go1Emulator:
    """Emulates the robot. `state` is the next packet, in which a test can set temperatures, charge or the remote."""

    def __init__(self, port: int = protocol.ROBOT_PORT, heading: float = 0.0, robot: Robot | None = None) -> None:
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        try:
            self.socket.bind(("127.0.0.1", port))
        except (OSError, OverflowError) as error:
            self.socket.close()
            raise InputError(f"cannot listen on 127.0.0.1:{port}: {error}") from error
        self.socket.setblocking(False)
        self.address = "{}:{}".format(*self.socket.getsockname())
        self.client_address: tuple[str, int] | None = None
        """The sender of the last valid command, which receives the states."""

        robot = (robot or load_robot("go1")).with_joint_order(protocol.JOINTS)
        self._has_fixed_base = robot.base == "fixed"
        initial_pose = np.array(robot.default_pose if self._has_fixed_base else _LYING_POSE)
        self.plant = MujocoPlant(robot, initial_pose, _RATE_HZ, heading)
        self.frame = CycleData(len(protocol.JOINTS))
        self.plant.read_sensors(self.frame)
        self._rng = np.random.default_rng(0)

        self.state = np.zeros((), protocol.STATE)
        self.state["head"] = protocol.HEAD
        self.state["level"] = protocol.LOW_LEVEL
        self.state["charge"] = 80
        self.state["cells"] = 120
        self.motors = self.state["motors"][: len(protocol.JOINTS)]
        self.motors["mode"] = protocol.SERVO_MODE
        self.motors["temperature"] = 35

    def run(self, should_stop: Callable[[], bool]) -> None:
        """Step in real time until `should_stop` returns True, and then close the socket."""
        deadline = time.monotonic()
        while not should_stop():
            self.step()
            now = time.monotonic()
            deadline = max(deadline + 1 / _RATE_HZ, now - _MAX_BACKLOG_S)
            time.sleep(max(0.0, deadline - now))
        self.socket.close()

    def step(self) -> None:
        """Apply all queued commands, simulate one millisecond, and send the new state."""
        while True:
            try:
                self.receive_command()
            except BlockingIOError:
                break
        frame, state, motors = self.frame, self.state, self.motors
        self.plant.step(compute_pd_torque(frame.u, frame.kp, frame.kd, frame.q, frame.dq))
        self.plant.read_sensors(frame)
        if self._has_fixed_base:
            frame.gyro[:] = self._rng.normal(0, _FIXED_BASE_GYRO_NOISE_RAD_S, 3)
        motors["q"] = frame.q
        motors["dq"] = frame.dq
        motors["tau"] = frame.torque / protocol.TORQUE_STEP
        state["quaternion"] = frame.quaternion
        state["gyro"] = frame.gyro
        state["accel"] = frame.accel
        state["tick"] = (int(state["tick"]) + 1) % 2**32
        if self.client_address:
            self.send_state(protocol.encode_packet(state), self.client_address)

    def receive_command(self) -> None:
        """Apply one queued packet, or raise `BlockingIOError` if there is none."""
        self.apply_command(*self.socket.recvfrom(_RECEIVE_BUFFER_SIZE))

    def apply_command(self, packet: bytes, sender: tuple[str, int]) -> None:
        """Set the motors' targets and gains from `packet`. An invalid packet is ignored."""
        command = protocol.decode_packet(packet, protocol.COMMAND)
        if command is None or command["level"] != protocol.LOW_LEVEL:
            return
        self.client_address = sender
        motors = command["motors"][: len(protocol.JOINTS)]
        is_servoed = motors["mode"] == protocol.SERVO_MODE
        has_position_target = motors["q"] < 1e9
        has_velocity_target = motors["dq"] != protocol.NO_VELOCITY
        kp = motors["kp"] * protocol.KP_STEP * (is_servoed & has_position_target)
        kd = motors["kd"] * protocol.KD_STEP * has_velocity_target
        u = motors["tau"] * protocol.TORQUE_STEP + kp * motors["q"] + kd * motors["dq"]
        self.frame.servo_command[:] = u * is_servoed, kp, np.where(is_servoed, kd, _FIRMWARE_KD)

    def send_state(self, packet: bytes, client_address: tuple[str, int]) -> None:
        """Send one state packet."""
        self.socket.sendto(packet, client_address)
