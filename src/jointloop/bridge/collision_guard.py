"""Keeps an arm clear of its table and of itself while the bridge moves it, whatever the policy commands."""

import numpy as np

from jointloop.bridge.faults import Fault, FaultCode
from jointloop.bridge.position_control import MAX_BRAKING_TIME_CONSTANT_S
from jointloop.control.cycle_data import CycleData
from jointloop.drivers.interface import ControlLoopConfig
from jointloop.errors import InputError
from jointloop.kinematics.collision.model import CollisionModel, build_collision_model
from jointloop.utils.arrays import Array

_UPDATE_PERIOD_S = 0.005
_DYNAMICS_PERIOD_NS = 25_000_000
_TRANSPORT_DELAY_S = 0.005
"""The delay that is assumed in addition to those in the robot's description."""
_BRAKE_RATIOS = (0.4, 0.75)
"""The braking distance over the remaining distance, at which braking begins and at which it is complete."""
_HANDLING_BRAKE_RATIOS = (0.75, 1.0)
"""The ratios for a policy with an object pose input, which approaches the table on purpose and needs later braking."""
_RELEASE_TIME_S = 0.1
_LOAD_FILTER_TIME_S = 0.15
_TANGENT_STEP = 0.1
"""The fraction of the braking travel over which the distances are linearised."""
_MIN_TORQUE_RESERVE = 0.1
"""The fraction of the torque limit that is assumed to be available for braking, whatever the gravity torque."""
_MAX_RAMP_POSES = 48
"""A ramp is checked inside the control loop, so only at this many poses. The guard covers the path between them."""


def check_start_and_rest_poses(config: ControlLoopConfig) -> None:
    """Raise `InputError` if the arm would collide in the policy's start pose or in its rest pose."""
    model = build_collision_model(config.robot, handles_objects=bool(config.pose))
    if model is None:
        return
    advice = "change that pose, or set safety.floor_m to the height of the table"
    robot = config.robot
    if not config.start_ranges and (parts := model.find_pose_collision(config.law.q0[None])):
        raise InputError(f"the start pose of {robot.name} would bring together {parts}; {advice}")
    rest_pose = robot.safety.rest_pose
    if rest_pose and (parts := model.find_resting_collision(np.array(rest_pose))):
        raise InputError(f"safety.rest_pose of {robot.name} would bring together {parts}; {advice}")


class CollisionGuard:
    """Replaces a fraction of the commanded torque with braking, so that the arm can always stop before a contact.

    Every 5 ms it predicts how far each joint would travel if the arm braked now, and how much of each remaining
    distance that would use up. Motion away from an obstacle or along it is not slowed. A command that keeps pushing
    brings the arm to the margin at a low speed, and `check_motion` then returns a fault.
    """

    def __init__(
        self, config: ControlLoopConfig, model: CollisionModel, cycle_data: CycleData, cycle_hz: float, kd: Array
    ) -> None:
        """`kd` is the damping with which the bridge brakes this arm."""
        robot = config.robot
        self.model = model
        self._cycle_data = cycle_data
        self._kd = kd
        self._brake_ratios = _HANDLING_BRAKE_RATIOS if config.pose else _BRAKE_RATIOS
        self._braked_joint_mask = robot.pd_joint_mask
        self._default_pose = np.array(robot.default_pose)
        self._cancels_gravity = robot.cancels_gravity
        self._torque_limit = np.minimum(config.law.torque_limit, robot.limit("effort"))
        self._passive_damping = np.array(robot.damping)
        self._slew = min(robot.torque_slew or np.inf, robot.safety.slew or np.inf)
        self._cycles_per_update = max(1, int(_UPDATE_PERIOD_S * cycle_hz))
        period_s = self._cycles_per_update / cycle_hz
        self._latency_s = period_s + 2 / cycle_hz + robot.loop_delay_s + robot.target_delay_s + _TRANSPORT_DELAY_S
        self._release_step = period_s / _RELEASE_TIME_S
        self._load_filter_gain = min(0.5, period_s / _LOAD_FILTER_TIME_S)
        self._period_s = period_s
        self._previous_dq = cycle_data.dq.copy()
        self.load_torque = np.zeros(len(robot.joints))
        """The estimated torque that the arm needs beyond its model, as for a payload that is not declared."""
        self._margins = model.stop_margins
        self._thresholds: Array | None = None
        """For each pair, the distance below which it faults. That is its margin, unless the pair started closer."""
        self._cycles_to_update = 0
        self._dynamics_stamp = 0
        self.brake_fraction = 0.0
        self._update_dynamics()

    def get_ramp_error(self, start_pose: Array) -> str | None:
        """Return a reason not to ramp from the measured pose to `start_pose`."""
        parts = self.model.find_path_collision(self._cycle_data.q, start_pose, _MAX_RAMP_POSES, self.model.slack_m)
        if not parts:
            return None
        return f"the ramp to the start pose would bring together {parts}; move the arm nearer to that pose"

    def plan_lowering(self, rest_pose: Array) -> list[Array] | Fault:
        """Return the waypoints to `rest_pose`, directly or by the default pose. If neither is clear, return a fault.

        The arm may lie on its table in that pose, so the margins shrink to the distances there until `end_motion`.
        """
        model = self.model
        q = self._cycle_data.q
        rest_distances = model.distances.compute_pair_distances(rest_pose[None])[0]
        margins = np.minimum(model.stop_margins, rest_distances - 2 * model.slack_m)

        def find_collision(start: Array, end: Array) -> str | None:
            return model.find_path_collision(start, end, _MAX_RAMP_POSES, model.slack_m, margins + model.slack_m)

        waypoints = [rest_pose]
        if parts := find_collision(q, rest_pose):
            if find_collision(q, self._default_pose) or find_collision(self._default_pose, rest_pose):
                return Fault(FaultCode.REST_PATH_BLOCKED, f"the path to the rest pose would bring together {parts}")
            waypoints = [self._default_pose, rest_pose]
        self._margins = margins
        return waypoints

    def end_motion(self) -> None:
        """Call in each cycle in which the bridge does not move the arm. The next motion starts from its distances."""
        self._thresholds = None
        self._margins = self.model.stop_margins
        self._cycles_to_update = 0
        self.brake_fraction = 0.0

    def check_motion(self) -> Fault | None:
        """Call in each cycle in which the bridge moves the arm. Return a fault if it has reached a margin."""
        self._cycles_to_update -= 1
        is_dynamics_stale = self._cycle_data.stamp - self._dynamics_stamp >= _DYNAMICS_PERIOD_NS
        # If there are spare cycles, the dynamics and the distances are updated in different ones.
        may_update_dynamics = self._cycles_to_update > 0 or self._cycles_per_update < 2
        if self._thresholds is None or (is_dynamics_stale and may_update_dynamics):
            self._update_dynamics()
        if self._cycles_to_update > 0:
            return None
        self._cycles_to_update = self._cycles_per_update
        self._update_load_torque()
        return self._update_distances()

    def apply_braking(self, torque: Array) -> Array:
        """Return `torque` blended with the braking torque. A gripper keeps its command."""
        braking_torque = self._gravity_torque + self.load_torque - self._kd * self._cycle_data.dq
        limited_torque = np.maximum(np.minimum(torque, self._torque_limit), -self._torque_limit)
        blended_torque = limited_torque + self.brake_fraction * (braking_torque - limited_torque)
        return np.where(self._braked_joint_mask, blended_torque, torque)

    def _update_dynamics(self) -> None:
        self._dynamics_stamp = self._cycle_data.stamp
        self._mass_matrix, gravity_torque = self.model.bodies.compute_dynamics(self._cycle_data.q)
        self._gravity_torque = gravity_torque * (not self._cancels_gravity)
        self._damping = np.maximum(
            self._kd + self._passive_damping, self._mass_matrix.diagonal() / MAX_BRAKING_TIME_CONSTANT_S
        )
        spare_torque = self._torque_limit - np.abs(self._gravity_torque)
        self._spare_torque = np.maximum(spare_torque, _MIN_TORQUE_RESERVE * self._torque_limit)

    def _update_load_torque(self) -> None:
        """Low-pass filter the commanded torque that neither carries the model's weight nor accelerates it."""
        data = self._cycle_data
        if self._thresholds is None:
            self.load_torque = np.zeros(len(data.dq))
        else:
            inertial_torque = self._mass_matrix @ (data.dq - self._previous_dq) / self._period_s
            residual = (data.commanded - self._gravity_torque - inertial_torque) * self._braked_joint_mask
            self.load_torque = self.load_torque + self._load_filter_gain * (residual - self.load_torque)
        self._previous_dq = data.dq.copy()

    def _predict_braking_travel(self) -> Array:
        """Return each joint's displacement until it is still, if braking is requested now."""
        dq = self._cycle_data.dq
        net_torque = (self._cycle_data.commanded - self._gravity_torque - self.load_torque) * self._braked_joint_mask
        # The present torque acts through the latency, and then while the slew limit takes it away.
        momentum = self._mass_matrix @ dq + net_torque * (self._latency_s + np.abs(net_torque) / (2 * self._slew))
        slew_time_s = np.abs(self._kd * dq) / (2 * self._slew)
        saturation_time_s = np.abs(momentum) / (2 * self._spare_torque)
        return np.asarray(momentum / self._damping + dq * (self._latency_s + slew_time_s + saturation_time_s))

    def _update_distances(self) -> Fault | None:
        model = self.model
        q = self._cycle_data.q
        poses = np.array([q, q + _TANGENT_STEP * self._predict_braking_travel()])
        probe_distances, next_distances = model.distances.compute_probe_distances(poses)
        distances = model.distances.reduce_to_pairs(probe_distances)
        thresholds = np.minimum(self._margins, distances - model.slack_m)
        if self._thresholds is not None:
            thresholds = np.minimum(self._margins, np.maximum(thresholds, self._thresholds))
        self._thresholds = thresholds

        excess = distances - thresholds
        if excess.min() < 0:
            parts = model.describe_pair(int(excess.argmin()))
            return Fault(FaultCode.COLLISION_MARGIN, f"the arm was stopped before a collision of {parts}")
        # Braking aims a little beyond the threshold, so that a command which keeps pushing ends in the fault.
        remaining_distances = probe_distances - (thresholds - model.slack_m)[model.distances.probe_pairs]
        ratio = float(((probe_distances - next_distances) / remaining_distances).max()) / _TANGENT_STEP
        first_ratio, full_ratio = self._brake_ratios
        required_fraction = (ratio - first_ratio) / (full_ratio - first_ratio)
        self.brake_fraction = min(1.0, max(0.0, required_fraction, self.brake_fraction - self._release_step))
        return None


def make_collision_guard(
    config: ControlLoopConfig, cycle_data: CycleData, cycle_hz: float, kd: Array
) -> CollisionGuard | None:
    """Return the guard, or None for a robot that is not an arm or cannot collide."""
    model = build_collision_model(config.robot, handles_objects=bool(config.pose))
    return CollisionGuard(config, model, cycle_data, cycle_hz, kd) if model else None
