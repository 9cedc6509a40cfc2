"""The bridge node's publishers: samples, targets, the remote control's command and diagnostics."""

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import PoseStamped, Twist, TwistStamped
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import Imu, JointState
from std_msgs.msg import Header

from jointloop.bridge.supervisor import Supervisor
from jointloop.control.cycle_data import Mode
from jointloop.control.law import compute_pd_targets
from jointloop.nodes import messages
from jointloop.policy.command_sources import convert_sticks
from jointloop.policy.file import Policy
from jointloop.utils.arrays import Array

_QUEUE_DEPTH = 10


class BridgePublishers:
    """Publishes a sensor's topic only if its input is among the driver's `available_inputs`."""

    def __init__(self, node: Node, policy: Policy, available_inputs: tuple[str, ...], is_simulated: bool) -> None:
        self._node = node
        self._policy = policy
        self._base_frame = policy.robot.structure.root
        self._is_remote_active = False

        self._joint_state_publisher = node.create_publisher(JointState, "joint_states", _QUEUE_DEPTH)
        self._joint_target_publisher = node.create_publisher(JointState, "joint_targets", _QUEUE_DEPTH)
        self._imu_publisher = self._velocity_publisher = self._pose_publisher = self._clock_publisher = None
        if "gravity" in available_inputs:
            self._imu_publisher = node.create_publisher(Imu, "imu", _QUEUE_DEPTH)
        if "lin_vel" in available_inputs:
            self._velocity_publisher = node.create_publisher(TwistStamped, "base_velocity", _QUEUE_DEPTH)
        if policy.object_pose_input in available_inputs:
            self._pose_publisher = node.create_publisher(PoseStamped, policy.object_pose_input, _QUEUE_DEPTH)
        if is_simulated:
            self._clock_publisher = node.create_publisher(Clock, "clock", _QUEUE_DEPTH)
        self._cmd_vel_publisher = node.create_publisher(Twist, "cmd_vel", _QUEUE_DEPTH)
        self._diagnostics_publisher = node.create_publisher(DiagnosticArray, "/diagnostics", _QUEUE_DEPTH)

    def publish_sample(self, cycle: np.void) -> None:
        """Publish one record of the loop. The topics that the policy node waits for go first."""
        stamp_ns = int(cycle["stamp"])
        joint_names = self._policy.meta.joints
        header = Header(stamp=messages.make_time(stamp_ns), frame_id=self._base_frame)
        self._publish_base_sensors(header, cycle)
        label = messages.make_label(Mode(cycle["mode"]).name.lower(), int(cycle["applied"]))
        self._joint_state_publisher.publish(
            messages.make_joint_state(
                joint_names, stamp_ns, label, position=cycle["q"], velocity=cycle["dq"], effort=cycle["torque"]
            )
        )

        position, velocity, effort = compute_pd_targets(cycle["u"], cycle["kp"], cycle["kd"])
        self._joint_target_publisher.publish(
            messages.make_joint_state(joint_names, stamp_ns, position=position, velocity=velocity, effort=effort)
        )
        if self._clock_publisher:
            self._clock_publisher.publish(Clock(clock=header.stamp))
        if self._is_remote_active or cycle["sticks"].any():
            self._publish_remote_command(cycle["sticks"])

    def publish_diagnostics(self, supervisor: Supervisor) -> None:
        state = supervisor.mode.name.lower()
        cause = supervisor.cause
        values = {
            "state": state,
            "cause": cause,
            "fault_code": supervisor.fault_code or "",
            "policy_sha256": self._policy.digest,
            "real_time": supervisor.has_realtime_priority,
            **supervisor.statistics.get_timing_metrics(),
        }
        status = DiagnosticStatus(
            level=DiagnosticStatus.ERROR if supervisor.mode == Mode.FAULT else DiagnosticStatus.OK,
            name=self._node.get_fully_qualified_name(),
            message=f"{state}: {cause}" if cause else state,
            hardware_id=self._policy.meta.robot,
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
        header = Header(stamp=self._node.get_clock().now().to_msg())
        self._diagnostics_publisher.publish(DiagnosticArray(header=header, status=[status]))

    def _publish_base_sensors(self, header: Header, cycle: np.void) -> None:
        angular_velocity = messages.make_vector(cycle["gyro"])
        if self._imu_publisher:
            imu = Imu(
                header=header,
                orientation=messages.make_quaternion(cycle["quaternion"]),
                angular_velocity=angular_velocity,
                linear_acceleration=messages.make_vector(cycle["accel"]),
            )
            self._imu_publisher.publish(imu)
        if self._velocity_publisher:
            twist = Twist(linear=messages.make_vector(cycle["lin_vel"]), angular=angular_velocity)
            self._velocity_publisher.publish(TwistStamped(header=header, twist=twist))
        if self._pose_publisher:
            self._pose_publisher.publish(PoseStamped(header=header, pose=messages.make_pose(cycle["pose"])))

    def _publish_remote_command(self, sticks: Array) -> None:
        """Publish while the sticks are outside their dead zone, and one zero when they return to it."""
        command = convert_sticks(self._policy, sticks)
        is_active = bool(command.any())
        if is_active or self._is_remote_active:
            self._cmd_vel_publisher.publish(messages.make_twist(command))
        self._is_remote_active = is_active
