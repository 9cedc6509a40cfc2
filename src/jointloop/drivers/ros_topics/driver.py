"""The `topics` driver. A relay process handles ROS, so that the control loop does not."""

import select
import struct
import time
from typing import Any

import numpy as np

from jointloop.control.cycle_data import CycleData
from jointloop.control.law import JointControlLaw, compute_pd_targets
from jointloop.drivers.interface import ControlLoopConfig, Driver, RobotFault
from jointloop.drivers.ros_topics.config import MAX_DAMPING_S, load_topics_config
from jointloop.drivers.ros_topics.relay_status import RelayError, Severity
from jointloop.drivers.ros_topics.validation import check_topics_config
from jointloop.errors import InputError
from jointloop.utils.ipc import MessageType, create_pipe
from jointloop.utils.locks import acquire_named_lock
from jointloop.utils.processes import ChildProcess
from jointloop.utils.ros_environment import get_ros_domain_id

COMMAND_HEADER = struct.Struct("<d")
"""The monotonic time at which the loop wrote a command. The rows position, velocity and torque follow."""
_STAMP_SIZE = 8
_READ_TIMEOUT_S = 0.01
_CLOSE_TIMEOUT_S = MAX_DAMPING_S + 0.7
_RELAY_TIMEOUT_S = 0.03
"""A running relay sends states or heartbeats more often than this. It is shorter than the loop's state timeout."""


class RosTopicsDriver(Driver):
    """Exchanges states and commands with the relay, and starts a standby if a command must not outlive the relay."""

    address_description = "a YAML file that names the robot's topics"
    has_blocking_read = True

    def __init__(self, config: ControlLoopConfig, frame: CycleData) -> None:
        super().__init__(config, frame)
        topics = load_topics_config(config.address)
        self.rate_hz = topics.rate_hz
        self.has_fixed_gains = topics.commands.send == "targets"
        law = config.law
        self._servo_kp = law.kp if self.has_fixed_gains else np.zeros_like(law.kp)
        self._servo_kd = law.kd if self.has_fixed_gains else np.zeros_like(law.kd)
        # A second relay would be refused too, but its publisher would first fault the bridge that is running.
        self._topic_lock = acquire_named_lock(
            f"{get_ros_domain_id()} topic {topics.commands.topic}",
            f"another control client: a bridge already publishes on {topics.commands.topic}",
        )

        settings: dict[str, Any] = {"job": config.model_dump(), "config": topics.model_dump()}
        self._standby: ChildProcess | None = None
        self._is_standby_ready = False
        relay_descriptors: tuple[int, ...] = ()
        if topics.commands.needs_stop_command(law):
            read_end, write_end = create_pipe()
            standby_settings = settings | {"standby_pipe": read_end}
            self._standby = ChildProcess("jointloop.nodes.relay_standby", standby_settings, (read_end,))
            settings |= {"standby_pipe": write_end}
            relay_descriptors = (write_end,)
        self._relay = ChildProcess("jointloop.nodes.relay_node", settings, relay_descriptors)

        self._silent_reason = f"the robot is silent on {topics.joint_states.topic}"
        self._relay_error: RelayError | None = RelayError(Severity.NONE, self._silent_reason)
        self._is_active = False
        self._has_faulted = False
        self._last_relay_message_time = 0.0

    @classmethod
    def get_robot_name(cls, config: ControlLoopConfig) -> str | None:
        return load_topics_config(config.address).hardware

    @classmethod
    def check_config(cls, config: ControlLoopConfig) -> tuple[str, ...]:
        if config.robot.gripper:
            raise InputError(f"the topics driver does not support a gripper, and {config.robot.name} has one")
        topics = load_topics_config(config.address)
        check_topics_config(config, topics)
        inputs = ["joint_pos", "joint_vel"]
        if topics.imu:
            inputs += ["gravity", "ang_vel"]
        if topics.odometry:
            inputs.append("lin_vel")
        return tuple(inputs)

    def read(self) -> bool:
        reader = self._relay.reader
        if reader.closed:
            raise RobotFault("the relay to the robot's topics has died")
        select.select([reader], [], [], _READ_TIMEOUT_S)
        has_new_state = False
        errors = [self._relay_error]
        for message_type, payload in reader.read():
            self._last_relay_message_time = time.monotonic()
            if message_type == MessageType.FRAME:
                self.frame.stamp = int.from_bytes(payload[:_STAMP_SIZE], "little")
                self.frame.measurements[:] = np.frombuffer(payload, offset=_STAMP_SIZE)
                has_new_state = True
            elif message_type == MessageType.EVENT:
                self._relay_error = RelayError.decode(payload) if payload else None
                errors.append(self._relay_error)
        if self._standby and self._standby.reader.read():
            self._is_standby_ready = True
        if self._is_active:
            self._raise_fault([*errors, self._get_standby_error()], has_new_state)
        return has_new_state

    def write(self) -> None:
        if not self._is_active:
            return
        # These are the targets at which the servos' own gains give the commanded torque.
        frame, kp, kd = self.frame, self._servo_kp, self._servo_kd
        targets = compute_pd_targets(frame.commanded + kp * frame.q + kd * frame.dq, kp, kd)
        payload = COMMAND_HEADER.pack(time.monotonic()) + np.array(targets).tobytes()
        self._relay.writer.write(MessageType.ACTION, payload)

    def get_stale_reason(self) -> str:
        if self._relay_error:
            return self._relay_error.message
        if time.monotonic() - self._last_relay_message_time > max(_RELAY_TIMEOUT_S, 2.5 / self.rate_hz):
            return "the relay to the robot's topics has hung"
        return self._silent_reason

    def get_arming_error(self) -> str | None:
        error = self._relay_error or self._get_standby_error()
        return error.message if error else None

    def activate(self) -> None:
        self._is_active = True
        self._has_faulted = False

    def deactivate(self) -> None:
        if self._is_active:
            self._relay.writer.write(MessageType.REQUEST, bytes([self.motor_direction_valid]))
        self._is_active = False

    def close(self) -> None:
        """Block until the relay, or its standby, has cancelled the last command."""
        deadline = time.monotonic() + _CLOSE_TIMEOUT_S
        self._relay.close(timeout_s=_CLOSE_TIMEOUT_S)
        if self._standby:
            self._standby.close(timeout_s=max(0.5, deadline - time.monotonic()))
        self._topic_lock.close()

    def _get_standby_error(self) -> RelayError | None:
        if self._standby and self._standby.reader.closed:
            return RelayError(Severity.FAULT, "the relay's standby process has died")
        if self._standby and not self._is_standby_ready:
            return RelayError(Severity.NONE, "the relay's standby process is not yet matched with the robot")
        return None

    def _raise_fault(self, errors: list[RelayError | None], has_new_state: bool) -> None:
        """Raise the most severe of `errors`. The loop deactivates the driver for a fault that comes without a state."""
        error = max(filter(None, errors), default=None)
        if error and error.severity == Severity.RELEASE:
            self.frame.stamp = -1
            raise RobotFault(error.message)
        if error and error.severity == Severity.FAULT and has_new_state and not self._has_faulted:
            self._has_faulted = True
            raise RobotFault(error.message)


def build_controller_parameters(joint_names: list[str], law: JointControlLaw) -> dict[str, Any]:
    """Return the ROS parameters with which a joint_trajectory_controller applies the gains of `law`."""
    parameters: dict[str, Any] = {
        "joints": joint_names,
        "command_interfaces": ["effort"],
        "state_interfaces": ["position", "velocity"],
    }
    for name, kp, kd in zip(joint_names, law.kp, law.kd, strict=True):
        parameters |= {f"gains.{name}.p": float(kp), f"gains.{name}.d": float(kd), f"gains.{name}.i": 0.0}
    return parameters
