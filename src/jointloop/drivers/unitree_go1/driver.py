"""The `go1` driver: a Unitree Go1 in low-level mode, whose motors run the PD loop themselves.

The SDK's `Safety` class is not used. `PositionLimit` would change the law and turns "no target" into the upper joint
limit, and `PositionProtect` trips on a lying robot. The bridge enforces the same limits.
"""

import contextlib
import ipaddress
import math
import socket
import struct
import sys
import time
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

import numpy as np

from jointloop.control.cycle_data import CycleData
from jointloop.control.law import compute_pd_targets
from jointloop.drivers.interface import ControlLoopConfig, Driver, Request, RobotFault
from jointloop.drivers.unitree_go1 import protocol
from jointloop.errors import InputError
from jointloop.utils.arrays import Array

LOCAL_PORT = 8080
_CLIENT_PORTS = (LOCAL_PORT, 8090)  # those of the vendor's examples and of walk-these-ways
_SDK_MODULES = {"robot_interface": "robot_interface", "unitree_legged_sdk": "unitree_legged_sdk.robot_interface"}
"""The SDK's module, by the top-level package that provides it."""
_SDK_CRC_ERROR = -3
MAX_MOTOR_TEMPERATURE_C = 70
MIN_CHARGE_PERCENT = 10
_MAX_LATENCY_S = 0.04
_MAX_TORQUE_ERROR_NM = 3.0
"""The limit on the measured minus the commanded torque, averaged over about half a second."""
_TORQUE_ERROR_FILTER_GAIN = 0.03
_MAX_PACKET_TORQUE_NM = 127.0
_DIAGNOSTIC_PERIOD = 17
"""The number of packets in one round of diagnostics: 12 motors, the battery, the remote, the torque, twice latency.

It is odd so that all checks still run if another client consumes every second packet.
"""
_MEASUREMENTS = struct.Struct("46d")
"""The start of `CycleData.measurements`: q, dq, torque, quaternion, gyro and accel."""
_REQUEST_BUTTON_MASKS: dict[Request, int] = {
    "emergency_stop": protocol.make_button_mask("L2", "B"),
    "stop": protocol.make_button_mask("R1", "select"),
    "arm": protocol.make_button_mask("R1", "start"),
}
_FAILSAFE_PACKET_COUNT = 500
_FAILSAFE_PERIOD_S = 0.002
_SILENT_REASON = "the robot is silent"


class Go1Driver(Driver):
    """Exchanges UDP packets with a Go1 through unitree_legged_sdk."""

    address_description = "the robot's IP address"
    needs_vendor_sdk = True

    def __init__(self, config: ControlLoopConfig, frame: CycleData) -> None:
        super().__init__(config, frame)
        if port := _find_bound_client_port():
            raise InputError(f"another control client may be driving the Go1: UDP port {port} is in use")
        sdk = _import_sdk()
        self._udp = sdk.UDP(protocol.LOW_LEVEL, LOCAL_PORT, *_parse_address(config.address))
        self._command = sdk.LowCmd()
        self._state = sdk.LowState()
        self._udp.InitCmdData(self._command)

        # Fetching these lists from the SDK is slow, but their elements remain references into the packets.
        motor_commands = self._command.motorCmd
        motor_states = self._state.motorState
        self._joint_names = config.robot.joints
        motor_indices = [protocol.JOINTS.index(name) for name in self._joint_names]
        self._motor_commands = [motor_commands[index] for index in motor_indices]
        self._motor_states = [motor_states[index] for index in motor_indices]
        self._imu = self._state.imu
        self._motor_getters = [getattr(type(motor_states[0]), field).fget for field in ("q", "dq", "tauEst")]
        self._measurement_buffer = frame.measurements.data

        self._packed_command = b""
        self._packed_gains = b""
        self._all_joints_have_kp = False
        self._last_tick: int | None = None
        self._robot_time_ms = 0
        self._packet_count = 0
        self._clock_offset_s = math.inf
        """The smallest recent difference between the host's clock and the robot's."""
        self._last_latency_check_time = 0.0
        self._previous_buttons = 0xFFFF  # so that buttons that are already held request nothing
        self._torque_error = np.zeros(len(self._joint_names))
        self._stale_reason = _SILENT_REASON

    @classmethod
    def get_robot_name(cls, config: ControlLoopConfig) -> str:
        return "go1"

    @classmethod
    def check_config(cls, config: ControlLoopConfig) -> tuple[str, ...]:
        if sorted(config.robot.joints) != sorted(protocol.JOINTS):
            raise InputError(f"the policy is for {config.robot.name}, whose joints are not a Go1's")
        _parse_address(config.address)
        law = config.law
        for name, gains, step in (("kp", law.kp, protocol.KP_STEP), ("kd", law.kd, protocol.KD_STEP)):
            is_invalid = (gains % step != 0) | (gains >= 2**16 * step)
            if is_invalid.any():
                raise InputError(
                    f"a Go1 takes {name} in steps of {step:g} below {2**16 * step:g}, not {gains[is_invalid][0]:g}"
                )
        min_control_hz = 500 if law.kp.any() or law.kd.any() else 100
        if not min_control_hz <= config.control_hz <= 1000:
            raise InputError(
                f"a Go1's motors run the PD loop themselves, so this law needs a control_hz from {min_control_hz} "
                f"to 1000, not {config.control_hz:g}"
            )
        return ("joint_pos", "joint_vel", "gravity", "ang_vel")

    def read(self) -> bool:
        result = self._udp.Recv()
        if result != 0:
            if result == _SDK_CRC_ERROR:
                self._stale_reason = "the robot's packets are corrupt"
            return False
        self._udp.GetRecv(self._state)
        tick = self._state.tick
        elapsed_ms = 1 if self._last_tick is None else (tick - self._last_tick + 2**31) % 2**32 - 2**31
        if elapsed_ms == 0:
            self._stale_reason = "the robot's packets are frozen"
            return False
        if elapsed_ms < 0:
            self._stale_reason = "the robot's packets are late: their clock went back"
            return False
        self._last_tick = tick
        self._stale_reason = _SILENT_REASON
        self._robot_time_ms += elapsed_ms

        motors, imu = self._motor_states, self._imu
        get_q, get_dq, get_torque = self._motor_getters
        joint_values = *map(get_q, motors), *map(get_dq, motors), *map(get_torque, motors)
        _MEASUREMENTS.pack_into(
            self._measurement_buffer, 0, *joint_values, *imu.quaternion, *imu.gyroscope, *imu.accelerometer
        )
        self.frame.stamp = self._robot_time_ms * 1_000_000
        self._packet_count += 1
        self._run_diagnostic(self._packet_count % _DIAGNOSTIC_PERIOD)
        return True

    def write(self) -> None:
        # The SDK's CRC is slow, and a command is mostly constant for a whole policy step.
        command = self.frame.servo_command.tobytes()
        if command != self._packed_command:
            self._pack_command(*self.frame.servo_command)
            self._packed_command = command

    def send(self) -> None:
        self._udp.Send()

    def get_stale_reason(self) -> str:
        return self._stale_reason

    def get_arming_error(self) -> str | None:
        if np.abs(self._torque_error).max() > _MAX_TORQUE_ERROR_NM / 3:
            return "the motors give uncommanded torque: is another control client, such as Legged_sport, running?"
        return None

    def clear_errors(self) -> None:
        self._last_tick = None
        self._clock_offset_s = math.inf
        self._torque_error[:] = 0

    @classmethod
    def send_failsafe_command(cls, config: ControlLoopConfig) -> None:
        """Send damping for one second without the SDK, which the supervisor's interpreter may lack."""
        robot = config.robot
        packet = protocol.encode_damping_command(robot.safe_kd[[robot.joints.index(name) for name in protocol.JOINTS]])
        endpoint = _parse_address(config.address)
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as udp_socket:
            udp_socket.bind(("", LOCAL_PORT))
            for _ in range(_FAILSAFE_PACKET_COUNT):
                udp_socket.sendto(packet, endpoint)
                time.sleep(_FAILSAFE_PERIOD_S)

    def _run_diagnostic(self, index: int) -> None:
        """Check one slowly changing signal per packet, round-robin."""
        if index < 12:
            self._check_motor_temperature(index)
        elif index == 12:
            self._check_battery()
        elif index == 13:
            self._read_remote()
        elif index == 14:
            self._check_torque_error()
        else:
            self._check_latency()

    def _check_motor_temperature(self, joint_index: int) -> None:
        motor = self._motor_states[joint_index]
        if motor.mode == protocol.OVERHEATED_MODE or motor.temperature >= MAX_MOTOR_TEMPERATURE_C:
            raise RobotFault(f"the motor of {self._joint_names[joint_index]} is hot: {motor.temperature} °C")

    def _check_battery(self) -> None:
        battery = self._state.bms
        # With a bench power supply, the charge and all cell voltages are zero.
        if battery.SOC < MIN_CHARGE_PERCENT and (battery.SOC or any(battery.cell_vol)):
            raise RobotFault(f"the battery is low: {battery.SOC} %")

    def _read_remote(self) -> None:
        buttons, left_x, right_x, _, _, left_y = protocol.REMOTE.unpack(bytes(self._state.wirelessRemote))
        self.frame.sticks[:] = left_y, -left_x, -right_x
        for request, mask in _REQUEST_BUTTON_MASKS.items():
            is_pressed = buttons & mask == mask
            was_pressed = self._previous_buttons & mask == mask
            if is_pressed and (request == "emergency_stop" or not was_pressed):
                self.request = request
                break
        self._previous_buttons = buttons

    def _check_torque_error(self) -> None:
        frame = self.frame
        self._torque_error += _TORQUE_ERROR_FILTER_GAIN * (frame.torque - frame.commanded - self._torque_error)
        magnitudes = np.abs(self._torque_error)
        if magnitudes.max() > _MAX_TORQUE_ERROR_NM:
            name = self._joint_names[magnitudes.argmax()]
            raise RobotFault(f"{name} does not give the torque that is commanded: is another control client running?")

    def _check_latency(self) -> None:
        now = time.monotonic()
        offset_s = now - self._robot_time_ms / 1000
        # The baseline may rise by a tenth of the elapsed time, which covers any drift between the two clocks.
        max_drift_s = 0.1 * (now - self._last_latency_check_time)
        self._clock_offset_s = min(offset_s, self._clock_offset_s + max_drift_s)
        self._last_latency_check_time = now
        latency_s = offset_s - self._clock_offset_s
        if latency_s > _MAX_LATENCY_S:
            raise RobotFault(f"the robot's packets are late by {1000 * latency_s:.0f} ms")

    def _pack_command(self, u: Array, kp: Array, kd: Array) -> None:
        motors = self._motor_commands
        gains = kp.tobytes() + kd.tobytes()
        if gains != self._packed_gains:
            self._pack_gains(kp, kd)
            self._packed_gains = gains
        if not math.isfinite(u @ u):
            raise RobotFault("a target is not finite")
        if self._all_joints_have_kp:
            for motor, position in zip(motors, (u / kp).tolist(), strict=True):
                motor.q = position
        else:
            positions, velocities, torques = compute_pd_targets(u, kp, kd)
            for motor, joint_kp, joint_kd, position, velocity, torque in zip(
                motors, kp, kd, positions, velocities, torques, strict=True
            ):
                motor.q = position if joint_kp else protocol.NO_POSITION
                motor.dq = velocity if joint_kp or joint_kd else protocol.NO_VELOCITY
                motor.tau = max(-_MAX_PACKET_TORQUE_NM, min(torque, _MAX_PACKET_TORQUE_NM))
        self._udp.SetSend(self._command)

    def _pack_gains(self, kp: Array, kd: Array) -> None:
        if not (kp.min() >= 0 and kd.min() >= 0 and max(kp.max(), kd.max()) < 2**16 * protocol.KP_STEP):
            raise RobotFault("a gain is outside the range of the packet format")
        for motor, joint_kp, joint_kd in zip(self._motor_commands, kp.tolist(), kd.tolist(), strict=True):
            motor.Kp = joint_kp
            motor.Kd = joint_kd
            motor.dq = 0.0
            motor.tau = 0.0
        self._all_joints_have_kp = bool(kp.all())


def _import_sdk() -> ModuleType:
    for package_name, module_name in _SDK_MODULES.items():
        if find_spec(package_name):
            return import_module(module_name)
    raise InputError(f"the go1 driver needs Unitree's SDK, which {sys.executable} lacks: see docs/install.md")


def _parse_address(address: str) -> tuple[str, int]:
    host, _, port = address.replace("localhost", "127.0.0.1").partition(":")
    with contextlib.suppress(ValueError):
        port_number = int(port or protocol.ROBOT_PORT)
        if 0 < port_number < 65536:
            return str(ipaddress.IPv4Address(host)), port_number
    raise InputError(f"the go1 driver's address is an IPv4 address with an optional :port, not {address!r}")


def _find_bound_client_port() -> int | None:
    """Return a usual client port that is in use.

    The SDK only prints a line if it cannot bind its port, and it holds that port until its process ends.
    """
    for port in _CLIENT_PORTS:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
            try:
                probe.bind(("", port))
            except OSError:
                return port
    return None
