"""The PD controller with which the bridge ramps, brakes and holds a robot."""

import numpy as np

from jointloop.bridge.trajectory import JointRamp
from jointloop.control.cycle_data import CycleData
from jointloop.kinematics.dynamics import compute_mass_matrix
from jointloop.kinematics.rigid_bodies import RigidBodies
from jointloop.model.robot import Robot
from jointloop.utils.arrays import Array

STANDSTILL_SPEED_RAD_S = 0.05
MAX_BRAKING_TIME_CONSTANT_S = 0.5
"""The upper bound on inertia over damping, in the predictions of a joint's braking distance."""
_BRAKING_TIMEOUT_S = 1.0
_BRAKING_DISTANCE_FACTOR = 2.0
"""Covers an inertia that exceeds the one in the default pose."""
_GRAVITY_UPDATE_PERIOD_NS = 20_000_000


def needs_gravity_compensation(robot: Robot) -> bool:
    """Return whether the bridge's own torques must carry the weight of `robot` while it is held."""
    return robot.base == "fixed" and robot.safe_state == "hold" and not robot.cancels_gravity


class GravityCompensator:
    """Computes the gravity torque of a robot that needs compensation, and zero for any other."""

    def __init__(self, robot: Robot, rigid_bodies: RigidBodies) -> None:
        self.is_enabled = needs_gravity_compensation(robot)
        self._rigid_bodies = rigid_bodies
        self._torque = np.zeros(len(robot.joints))
        self._update_stamp: int | None = None

    def compute_torque(self, q: Array, stamp: int) -> Array:
        """Return the torque at `q`. To keep most cycles short, the model is evaluated only every 20 ms."""
        if self.is_enabled and (self._update_stamp is None or stamp - self._update_stamp >= _GRAVITY_UPDATE_PERIOD_NS):
            _, self._torque = self._rigid_bodies.compute_dynamics(q)
            self._update_stamp = stamp
        return self._torque


class BrakingTarget:
    """A position target that follows each joint while it brakes, so that the joint is not pulled back afterwards.

    The target moves only in the joint's initial direction, and no further than the damping needs to stop the joint.
    A load that the model lacks therefore meets the full stiffness, and cannot drag the target along.
    """

    def __init__(self, robot: Robot, kd: Array) -> None:
        inertia = np.diag(compute_mass_matrix(robot, np.array(robot.default_pose)))
        damping = np.maximum(kd + robot.damping, inertia / MAX_BRAKING_TIME_CONSTANT_S) + 1e-12
        self._braking_time_s = _BRAKING_DISTANCE_FACTOR * inertia / damping
        self._target = self._furthest_target = np.zeros(len(robot.joints))

    def reset(self, q: Array, dq: Array) -> None:
        """Begin to brake from the state `q`, `dq`."""
        self._target = q.copy()
        self._furthest_target = q + dq * self._braking_time_s

    def follow_position(self, q: Array) -> Array:
        """Return the target for the measured position `q`."""
        lower = np.minimum(self._target, self._furthest_target)
        upper = np.maximum(self._target, self._furthest_target)
        self._target = np.minimum(np.maximum(q, lower), upper)
        return self._target


class PositionController:
    """PD control with gravity compensation, towards a target that is fixed, ramps or follows a braking joint."""

    def __init__(self, robot: Robot, cycle_data: CycleData, rigid_bodies: RigidBodies, kp: Array, kd: Array) -> None:
        joint_count = len(robot.joints)
        self._cycle_data = cycle_data
        self._kp = kp
        self._kd = kd
        self._braking_target = BrakingTarget(robot, kd)
        self.gravity_compensator = GravityCompensator(robot, rigid_bodies)
        self.ramp = JointRamp(joint_count, robot.safety.ramp_speed)
        self.target: Array = np.zeros(joint_count)
        self.load_torque: Array = np.zeros(joint_count)
        """Feedforward for a load that the model lacks. At the collision margin the robot has no room to sag."""
        self.is_braking = False

    def hold_pose(self, pose: Array) -> None:
        self.target = self.ramp.goal = pose

    def start_braking(self) -> None:
        self.is_braking = True
        self._braking_target.reset(self._cycle_data.q, self._cycle_data.dq)

    def update_braking(self, elapsed_s: float) -> None:
        """Let the target follow the joints until they stand still. A fixed target would jerk them back."""
        data = self._cycle_data
        self.ramp.start = self.ramp.goal = self._braking_target.follow_position(data.q)
        if np.abs(data.dq).max() < STANDSTILL_SPEED_RAD_S or elapsed_s > _BRAKING_TIMEOUT_S:
            self.is_braking = False

    def update_target(self, is_ramping: bool, elapsed_s: float) -> None:
        self.target = self.ramp.interpolate(elapsed_s) if is_ramping else self.ramp.goal

    def compute_command(self) -> Array:
        """Return the rows u, kp and kd that track `target`."""
        data = self._cycle_data
        feedforward = self.gravity_compensator.compute_torque(data.q, data.stamp) + self.load_torque
        return np.array([self._kp * self.target + feedforward, self._kp, self._kd])
