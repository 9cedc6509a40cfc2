"""The geometry of a robot in a given pose, computed by MuJoCo."""

from dataclasses import dataclass

import mujoco
import numpy as np

from jointloop.model.robot import Robot
from jointloop.sim.interface import FINE_FIDELITY
from jointloop.sim.mujoco.model import (
    BASE_BODY_ID,
    build_robot_spec,
    build_world_spec,
    compile_spec,
    get_foot_radii,
    get_joint_addresses,
)
from jointloop.utils.arrays import Array

_RAISE_INCREMENT_M = 0.002


@dataclass(frozen=True)
class Stance:
    """The geometry of a legged or wheeled robot in its default pose, in the base frame."""

    feet: Array
    """The centre of each foot, as [foot, 3]."""
    jacobians: Array
    """The Jacobian of each foot's position, as [foot, 3, joint]."""
    height: float
    """The mean height of the base above the soles, in metres."""
    weight_n: float
    foot_radius_ratio: float
    """The mean foot radius divided by `height`."""

    @property
    def leg_length_m(self) -> float:
        """The greatest distance from a foot to the axis of a joint that moves it."""
        return float(np.linalg.norm(self.jacobians, axis=1).max())

    @property
    def can_sidestep(self) -> bool:
        """Whether every foot can move in all three directions."""
        return bool((np.linalg.matrix_rank(self.jacobians) == 3).all())

    @property
    def joint_speeds(self) -> Array:
        """The joint velocities that move each foot as one unit of vx, vy or yaw rate moves the base above it.

        The shape is [foot, joint, command]. Feet that cannot sidestep skid in a turn, as wheels do.
        """
        longitudinal_variance, lateral_variance = self.feet[:, :2].var(0)
        skid_factor = 1.0 if self.can_sidestep else 1 + longitudinal_variance / max(lateral_variance, 1e-6)
        foot_velocities = np.array(
            [[[1.0, 0.0, -y * skid_factor], [0.0, 1.0, x], [0.0, 0.0, 0.0]] for x, y, _ in self.feet]
        )
        return np.asarray(np.linalg.pinv(self.jacobians) @ foot_velocities)


def compute_stance(robot: Robot) -> Stance:
    """Return the geometry of `robot` in its default pose."""
    model = compile_spec(build_robot_spec(robot), robot)
    data = mujoco.MjData(model)
    q_indices, dq_indices = get_joint_addresses(model, robot)
    data.qpos[q_indices] = robot.default_pose
    mujoco.mj_forward(model, data)
    jacobians = np.zeros((len(robot.feet), 3, model.nv))
    for jacobian, foot in zip(jacobians, robot.feet, strict=True):
        mujoco.mj_jacSite(model, data, jacobian, None, model.site(foot).id)
    foot_positions = np.array([data.site(foot).xpos for foot in robot.feet]).reshape(-1, 3)
    foot_radii = get_foot_radii(model, robot)
    height = float(np.mean(foot_radii - foot_positions[:, 2])) if robot.feet else 0.0
    return Stance(
        feet=foot_positions,
        jacobians=jacobians[:, :, dq_indices],
        height=height,
        weight_n=float(model.body_mass.sum() * -model.opt.gravity[2]),
        foot_radius_ratio=float(foot_radii.mean() / height) if height > 0 else 0.0,
    )


def raise_above_ground(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    """Update `data`, and raise a floating robot until it touches nothing that is fixed to the world."""
    mujoco.mj_forward(model, data)
    is_floating = model.jnt_type[0] == mujoco.mjtJoint.mjJNT_FREE
    while is_floating and _is_robot_touching_world(model, data):
        data.qpos[2] += _RAISE_INCREMENT_M
        mujoco.mj_forward(model, data)


def compute_spawn_height(robot: Robot, pose: Array) -> float:
    """Return the height of the level base at which the robot, with the joint positions `pose`, clears the ground."""
    model = compile_spec(build_world_spec(robot, FINE_FIDELITY), robot)
    data = mujoco.MjData(model)
    q_indices, _ = get_joint_addresses(model, robot)
    data.qpos[q_indices] = pose
    raise_above_ground(model, data)
    return float(data.xpos[BASE_BODY_ID, 2])


def _is_robot_touching_world(model: mujoco.MjModel, data: mujoco.MjData) -> bool:
    """Return whether the robot touches a static geom. Contacts of movable scene objects do not count."""
    body_ids = model.geom_bodyid[data.contact.geom]
    involves_world = (model.body_weldid[body_ids] == 0).any(1)
    involves_robot = (model.body_rootid[body_ids] == BASE_BODY_ID).any(1)
    return bool((involves_world & involves_robot).any())
