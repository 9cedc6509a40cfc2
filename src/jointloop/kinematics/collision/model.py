"""An arm's collision model: the margin of each pair of shapes, and checks of points, poses and paths."""

from collections.abc import Collection
from functools import lru_cache
from itertools import batched, groupby
from operator import attrgetter

import numpy as np

from jointloop.errors import InputError, join_names
from jointloop.kinematics.collision.distances import Collider, Pair, PairDistances
from jointloop.kinematics.collision.pairs import select_pairs
from jointloop.kinematics.collision.primitives import compute_signed_distances, make_bounding_box
from jointloop.kinematics.collision.shapes import find_shrunk_links, read_link_shapes
from jointloop.kinematics.collision.table import find_planes, is_arm
from jointloop.kinematics.rigid_bodies import BASE_BODY, RigidBodies
from jointloop.kinematics.tree import PAYLOAD_LINK
from jointloop.model.robot import Robot
from jointloop.utils.arrays import Array

_MARGIN_PER_REACH = 0.006
_MARGIN_RANGE_M = (0.004, 0.02)
# The next five are multiples of the margin.
_PLANNING_RESERVE = 0.75
"""Goals and paths stay this much further away, so that a tracking error does not stop the arm."""
_SLACK = 0.5
"""A pair that starts inside its margin may come this much closer, which covers sensor noise and tracking errors."""
_CONTACT_DEPTH = 4.0
"""The enclosing shapes of a link that may touch the table may reach this far into it."""
_RESTING_DEPTH = 6.0
_PATH_STEP = 3.0

_MAX_SHAPES = 80
"""The work grows with the square of this number."""
_ROUNDING_M = 1e-4
_PATH_SEGMENTS = 8
_MAX_PATH_POSES = 2000
_NEIGHBOURHOOD_RAD = 0.25
_NEIGHBOURHOOD_SAMPLES = 60
_PAYLOAD_NAME = "the payload"


class CollisionModel:
    """The checked pairs of shapes and their margins. `build_collision_model` creates it.

    Distances are lower bounds in metres, with one column for each of `pairs`.
    """

    def __init__(
        self, robot: Robot, bodies: RigidBodies, pairs: list[Pair], margin_m: float, contact_links: Collection[str]
    ) -> None:
        self.bodies, self.pairs, self.margin_m = bodies, pairs, margin_m
        self.slack_m = _SLACK * margin_m
        self.distances = PairDistances(bodies, pairs)
        self.lever_arms = _compute_lever_arms(robot, bodies, [pair.moving for pair in pairs] + self._list_obstacles())
        """By joint: an upper bound on the change of any distance per unit of its position."""
        may_touch = np.array([pair.moving.name in contact_links and pair.obstacle.body == BASE_BODY for pair in pairs])
        margins = np.where(may_touch, -_CONTACT_DEPTH * margin_m, [margin_m * pair.has_margin for pair in pairs])
        self._is_clear_of_plane = np.array([pair.obstacle.is_plane for pair in pairs]) & ~may_touch
        self._accepted_distances = accepted_distances = self._compute_accepted_distances(robot)
        self.stop_margins = np.minimum(margins, accepted_distances - 2 * self.slack_m)
        """By pair: the distance at which the bridge stops the arm."""
        self.planning_margins = np.minimum(margins + _PLANNING_RESERVE * margin_m, accepted_distances - self.slack_m)
        """By pair: the distance that goals and paths must keep."""

    def describe_pair(self, index: int) -> str:
        return f"{self.pairs[index].moving.name} and {self.pairs[index].obstacle.name}"

    def compute_clearances(self, poses: Array, margins: Array) -> Array:
        """Return, for each of `poses`, the smallest excess of a pair's distance over its margin."""
        return np.asarray((self.distances.compute_pair_distances(poses) - margins).min(1))

    def find_pose_collision(self, poses: Array, plane_margin_m: float | None = None) -> str | None:
        """Name the two parts that are furthest inside their planning margin in `poses`, which is [pose, joint].

        `plane_margin_m` widens the margin to the table, for the links that keep so far from it in the default pose.
        """
        margins = self.planning_margins
        if plane_margin_m is not None:
            is_widened = self._is_clear_of_plane & (self._accepted_distances > plane_margin_m)
            margins = np.where(is_widened, np.maximum(margins, plane_margin_m), margins)
        return self._describe_deepest(self.distances.compute_pair_distances(poses) - margins)

    def find_resting_collision(self, pose: Array) -> str | None:
        """Name a link and the plane or fixed link that it reaches deep into, further than by lying on it."""
        is_fixed = np.array([pair.obstacle.body == BASE_BODY for pair in self.pairs])
        margins = np.where(is_fixed, np.minimum(self.stop_margins, -_RESTING_DEPTH * self.margin_m), -np.inf)
        return self._describe_deepest(self.distances.compute_pair_distances(pose[None]) - margins)

    def find_path_collision(
        self,
        start: Array,
        end: Array,
        max_pose_count: int = _MAX_PATH_POSES,
        slack_m: float | None = None,
        margins: Array | None = None,
    ) -> str | None:
        """Name two parts that come closer than `margins`, by default the planning margins, on the straight path.

        A pair that starts inside its margin may move out of it, and no more than `slack_m` further in. By default
        there is no slack where the enclosing shapes overlap, since the true distance may then be anything.
        """
        distances = self.distances.compute_pair_distances(self._sample_path(start, end, max_pose_count))
        largest_so_far = np.maximum.accumulate(distances)
        slack = largest_so_far.clip(_ROUNDING_M, self.slack_m) if slack_m is None else slack_m
        margins = np.minimum(self.planning_margins if margins is None else margins, largest_so_far - slack)
        return self._describe_deepest(distances - margins)

    def find_point_collision(self, point: Array) -> str | None:
        """Name the plane or fixed link that contains `point`, which is in the frame of the URDF's root."""
        for obstacle in self._list_obstacles():
            if obstacle.body == BASE_BODY:
                transform, dimensions = obstacle.primitive.transform, np.array(obstacle.primitive.dimensions)
                local_point = (point - transform[:3, 3]) @ transform[:3, :3]
                if compute_signed_distances(local_point[:, None], dimensions[:, None])[0] < 0:
                    return obstacle.name
        return None

    def _list_obstacles(self) -> list[Collider]:
        return list(dict.fromkeys(pair.obstacle for pair in self.pairs))

    def _describe_deepest(self, excess: Array) -> str | None:
        smallest = excess.min(0)
        return self.describe_pair(int(smallest.argmin())) if smallest.min() < 0 else None

    def _sample_path(self, start: Array, end: Array, max_pose_count: int) -> Array:
        """Return poses between which no sphere travels more than a few margins."""
        coarse_poses = np.linspace(start, end, _PATH_SEGMENTS + 1)
        centres = self.distances.compute_sphere_centres(self.bodies.compute_transforms(coarse_poses))
        length_m = _PATH_SEGMENTS * np.linalg.norm(np.diff(centres, axis=0), axis=1).max()
        length_m = max(length_m, np.abs(end - start) @ self.lever_arms / 4)  # whole turns look like no motion
        return np.linspace(start, end, min(2 + int(length_m / (_PATH_STEP * self.margin_m)), max_pose_count))

    def _compute_accepted_distances(self, robot: Robot) -> Array:
        """Return the distance of each pair that the description shows to be free of contact, or else infinity.

        That is its distance in the default pose, unless the shapes overlap there. If `new-robot` found that the
        enclosing shapes of two links overlap around that pose, it is the smallest distance around it.
        """
        default_pose = np.array(robot.default_pose)
        offsets = np.random.default_rng(0).choice([-1.0, 0.0, 1.0], (_NEIGHBOURHOOD_SAMPLES, len(default_pose)))
        offsets *= np.minimum(_NEIGHBOURHOOD_RAD, (robot.limit("upper") - robot.limit("lower")) / 4)
        default_distances = self.distances.compute_pair_distances(default_pose[None])[0]
        is_clear = default_distances > -np.array([pair.tolerance_m for pair in self.pairs])
        accepted_distances = np.where(is_clear, default_distances, np.inf)

        shrunk_links = find_shrunk_links(robot)
        is_shrunk = np.array([{pair.moving.name, pair.obstacle.name} <= shrunk_links for pair in self.pairs])
        if is_shrunk.any():
            nearby_distances = self.distances.compute_pair_distances(default_pose + offsets).min(0)
            accepted_distances[is_shrunk] = np.minimum(nearby_distances, default_distances)[is_shrunk]
        return accepted_distances


def build_collision_model(robot: Robot, handles_objects: bool = False) -> CollisionModel | None:
    """Return the model of an arm, or None for another robot and for a mechanism that cannot collide.

    With `handles_objects`, the end effector may touch the table, as `safety.contact_links` always may.
    """
    return _build_cached_model(robot.model_dump_json(), handles_objects) if is_arm(robot) else None


@lru_cache(maxsize=8)
def _build_cached_model(description: str, handles_objects: bool) -> CollisionModel | None:
    robot = Robot.model_validate_json(description)
    if unknown_links := [name for name in robot.safety.contact_links if name not in robot.structure.links]:
        raise InputError(f"safety.contact_links of {robot.name} names no URDF link: {join_names(unknown_links)}")
    bodies = RigidBodies(robot)
    colliders = _list_colliders(robot, bodies)
    is_revolute = np.abs(bodies.coupling[~bodies.is_prismatic]).any(0)
    reach_m = _compute_lever_arms(robot, bodies, colliders)[is_revolute].max(initial=0.0)
    margin_m = float(np.clip(_MARGIN_PER_REACH * reach_m, *_MARGIN_RANGE_M))
    pairs = select_pairs(robot, bodies, colliders, find_planes(robot), margin_m)
    if not pairs:
        return None

    contact_links = set(robot.safety.contact_links)
    if handles_objects:
        is_end_effector = _mark_end_effector_bodies(robot, bodies)
        contact_links |= {collider.name for collider in colliders if is_end_effector[collider.body]}
    if robot.payload and robot.payload.link in contact_links:
        contact_links.add(_PAYLOAD_NAME)
    return CollisionModel(robot, bodies, pairs, margin_m, contact_links)


def _mark_end_effector_bodies(robot: Robot, bodies: RigidBodies) -> Array:
    """Return, by body, whether the gripper moves it. Without a gripper, whether it is the last of its chain."""
    if robot.gripper:
        return np.asarray(bodies.ancestors @ (bodies.coupling[:, robot.joints.index(robot.gripper)] != 0))
    return ~np.isin(np.arange(len(bodies.parents)), bodies.parents)


def _list_colliders(robot: Robot, bodies: RigidBodies) -> list[Collider]:
    """Leave out the links beyond a free passive joint, whose position the bridge does not know."""
    is_unknown = bodies.ancestors @ ~bodies.coupling.any(1)
    colliders = []
    for link, shapes in read_link_shapes(robot, bodies.links).items():
        body, transform = bodies.link_frames[link]
        if not is_unknown[body]:
            name = _PAYLOAD_NAME if link == PAYLOAD_LINK else link
            colliders += [Collider(name, body, shape.apply_transform(transform)) for shape in shapes]
    return colliders if len(colliders) <= _MAX_SHAPES else _merge_colliders(colliders)


def _merge_colliders(colliders: list[Collider]) -> list[Collider]:
    """Replace runs of each body's shapes by their bounding boxes, so that about `_MAX_SHAPES` remain."""
    run_length = -(-len(colliders) // _MAX_SHAPES)
    merged = []
    for body, body_colliders in groupby(sorted(colliders, key=attrgetter("body")), attrgetter("body")):
        for run in batched(body_colliders, run_length):
            primitives = [collider.primitive for collider in run]
            merged.append(run[0] if len(run) == 1 else Collider(run[0].name, body, make_bounding_box(primitives)))
    return merged


def _compute_lever_arms(robot: Robot, bodies: RigidBodies, colliders: list[Collider]) -> Array:
    """Return, by actuated joint, an upper bound on how far a point of `colliders` moves per unit of its position."""
    radii = np.zeros(len(bodies.parents))
    for collider in set(colliders):
        radius = np.linalg.norm(collider.primitive.transform[:3, 3]) + np.linalg.norm(collider.primitive.half_extents)
        radii[collider.body] = max(radii[collider.body], radius)
    for body in range(len(radii) - 1, BASE_BODY, -1):
        joint, parent = bodies.joints[body - 1], bodies.parents[body]
        limit = robot.structure.joints[joint.joint_name]
        travel = max(abs(limit.lower), abs(limit.upper)) if joint.is_prismatic else 0.0
        radii[parent] = max(radii[parent], np.linalg.norm(bodies.joint_origins[body][:3, 3]) + travel + radii[body])
    return np.asarray(np.where(bodies.is_prismatic, 1.0, radii[1:]) @ np.abs(bodies.coupling))
