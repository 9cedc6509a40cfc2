"""The standing and crouching poses of a legged robot, by numerical inverse kinematics."""

import numpy as np
from scipy.optimize import least_squares

from jointloop.urdf_import.editable_urdf import EditableUrdf, JointPositions, LinkPoses
from jointloop.urdf_import.morphology import DOWN, Leg
from jointloop.utils.arrays import Array

# The hip's height as a fraction of the leg's length.
_UPRIGHT_HEIGHT = 0.68  # a Go1's
_SPRAWLED_HEIGHT = 0.45
_BIPED_HEIGHT = 0.9
_SPRAWLED_OUTREACH = 0.55
# The distance from the position limits, as a fraction of each joint's range.
_STANDING_MARGIN = 0.1
_CROUCHING_MARGIN = 0.03
_MIN_ALIGNED_COSINE = 0.8
_BALANCING_ITERATIONS = 3
_RANDOM_START_COUNT = 8
_REGULARISATION_WEIGHT = 0.003


def compute_standing_pose(urdf: EditableUrdf, legs: list[Leg], positions: JointPositions) -> JointPositions:
    """Return `positions` with the legs level, under the hips, and centred on the centre of mass."""
    targets = np.array([_compute_foot_target(urdf, leg, len(legs)) for leg in legs])
    targets[:, 2] = targets[:, 2].max()
    for iteration in range(_BALANCING_ITERATIONS):
        for leg, target in zip(legs, targets, strict=True):
            positions = positions | _solve_leg_ik(
                urdf,
                leg,
                target,
                positions,
                _STANDING_MARGIN,
                search_globally=iteration == 0,
                knee_forward=len(legs) == 2,
            )
        poses = urdf.compute_link_poses(positions)
        tips = np.array([leg.compute_tip_position(poses) for leg in legs])
        targets[:, 0] += urdf.compute_centre_of_mass(poses)[0] - tips[:, 0].mean()
        targets[:, 2] = tips[:, 2].max()
    return positions


def compute_crouching_pose(
    urdf: EditableUrdf, legs: list[Leg], standing_positions: JointPositions, height_fraction: float
) -> JointPositions:
    """Return the pose with the same footprint, and with the hips at `height_fraction` of their standing height."""
    poses = urdf.compute_link_poses(standing_positions)
    positions = dict(standing_positions)
    for leg in legs:
        target = leg.compute_tip_position(poses)
        hip_height = poses[leg.links[0]].position[2] - target[2]
        target[2] += (1 - height_fraction) * hip_height
        positions |= _solve_leg_ik(urdf, leg, target, standing_positions, _CROUCHING_MARGIN)
    return positions


def _compute_foot_target(urdf: EditableUrdf, leg: Leg, leg_count: int) -> Array:
    """Return the standing position of the leg's tip in the root's frame."""
    poses = urdf.compute_link_poses()
    joints = urdf.moving_joints
    points = np.array([*(poses[link].position for link in leg.links), leg.compute_tip_position(poses)])
    axes = np.array([poses[link].rotation @ joints[link].axis for link in leg.links])

    is_sprawled = abs(axes[0, 2]) > _MIN_ALIGNED_COSINE and leg_count > 2  # the first joint yaws, as in a hexapod
    if is_sprawled:
        length = np.linalg.norm(np.diff(points[1:], axis=0), axis=1).sum()
        outward = (points[-1] - points[0]) * (1, 1, 0)
        outreach = _SPRAWLED_OUTREACH * outward / (np.linalg.norm(outward) or 1)
        return points[1] + length * (outreach + DOWN * _SPRAWLED_HEIGHT)

    first_pitch_joint = int((np.abs(axes[:, 1]) > _MIN_ALIGNED_COSINE).argmax())
    sagittal_length = np.linalg.norm(np.diff(points[first_pitch_joint:, ::2], axis=0), axis=1).sum()
    height_fraction = _BIPED_HEIGHT if leg_count == 2 and not leg.wheel else _UPRIGHT_HEIGHT
    hip = points[first_pitch_joint]
    return np.array([hip[0], points[-1, 1], hip[2] - height_fraction * sagittal_length])


def _solve_leg_ik(
    urdf: EditableUrdf,
    leg: Leg,
    target: Array,
    positions: JointPositions,
    margin_fraction: float,
    search_globally: bool = False,
    knee_forward: bool = False,
) -> JointPositions:
    """Return the positions of the leg's joints that bring its tip to `target`, and keep a flat foot level.

    The solution is on the same branch as `positions`. With `search_globally`, it is on the branch whose knee is high,
    and behind the hip unless `knee_forward` is set.
    """
    moving_joints = urdf.moving_joints
    joints = [moving_joints[link] for link in leg.links]
    joint_names = [joint.name for joint in joints]
    last_link = leg.links[-1]
    path = urdf.get_path(last_link)
    zero_poses = urdf.compute_link_poses(path=path)
    bounds = [[joint.clip_position(limit, margin_fraction) for limit in joint.principal_range] for joint in joints]
    lower, upper = np.array(bounds).T
    length_scale = np.linalg.norm(target - zero_poses[leg.links[0]].position) + 1e-9
    initial_q = np.array([positions.get(name, 0.0) for name in joint_names]).clip(lower, upper)

    def compute_poses(q: Array) -> LinkPoses:
        return urdf.compute_link_poses(positions | dict(zip(joint_names, q, strict=True)), path)

    def compute_residuals(q: Array) -> Array:
        poses = compute_poses(q)
        position_error = (leg.compute_tip_position(poses) - target) / length_scale
        rotation_error = (poses[last_link].rotation - zero_poses[last_link].rotation).ravel() * leg.has_flat_foot
        return np.concatenate([position_error, rotation_error, _REGULARISATION_WEIGHT * (q - initial_q)])

    def compute_branch_cost(q: Array) -> float:
        poses = compute_poses(q)
        knee_x, _, knee_z = np.mean([poses[link].position for link in leg.links[1:]], axis=0) / length_scale
        knee_cost = (-knee_x if knee_forward else knee_x) - knee_z
        return float(np.linalg.norm(compute_residuals(q)) + 0.01 * np.abs(q).sum() + 0.1 * knee_cost)

    starts = [initial_q]
    if search_globally:
        starts.extend(np.random.default_rng(0).uniform(lower, upper, (_RANDOM_START_COUNT, len(joints))))
    solutions = [least_squares(compute_residuals, start, bounds=(lower, upper), ftol=1e-4).x for start in starts]
    return dict(zip(joint_names, min(solutions, key=compute_branch_cost).tolist(), strict=True))
