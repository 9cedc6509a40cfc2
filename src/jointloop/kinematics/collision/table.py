"""The surface that an arm is mounted on, found from its URDF and `safety.floor_m`."""

from dataclasses import dataclass

import numpy as np

from jointloop.kinematics.collision.primitives import Primitive
from jointloop.kinematics.collision.shapes import read_link_shapes
from jointloop.kinematics.rigid_bodies import BASE_BODY, RigidBodies
from jointloop.kinematics.tree import find_link_path
from jointloop.model.robot import Robot
from jointloop.utils.arrays import Array

_UP = np.array([0.0, 0.0, 1.0])
_MIN_HEIGHT_M = 0.01
_PARALLEL_COSINE = 0.999
_SIMULATED_GAP_M = 0.002


@dataclass(frozen=True, eq=False)
class Plane:
    """The robot must stay where `normal @ position >= offset`, in the frame of the URDF's root."""

    name: str
    normal: Array
    offset: float

    def compute_height(self, position: Array) -> float:
        return float(self.normal @ position - self.offset)


def is_arm(robot: Robot) -> bool:
    """Whether the robot has a fixed base by design. A legged or wheeled robot that hangs for `record` does not."""
    return robot.base == "fixed" and not robot.feet


def find_planes(robot: Robot) -> list[Plane]:
    """Return an arm's table. A wall or ceiling mount gives that surface, and the floor if the base is above it.

    A non-zero `safety.floor_m` is the height of the horizontal plane. A mechanism that does not stand on its base
    link's xy plane, such as a pendulum whose pivot is the origin or a leg that hangs through it, has no table.
    """
    if not is_arm(robot):
        return []
    bodies = RigidBodies(robot)
    mount = _find_mount(robot, bodies)
    origin, normal = mount[:3, 3], mount[:3, 2]
    first_joints = [body for body, parent in enumerate(bodies.parents) if body and parent == BASE_BODY]
    axes = np.array([bodies.joint_origins[body][:3, :3] @ bodies.joints[body - 1].axis for body in first_joints])
    if _is_parallel(axes, _UP) and not _is_parallel(axes, normal):
        normal = _UP  # the base link has a CAD program's axes, and the URDF rotates it upright

    is_level = normal @ _UP > _PARALLEL_COSINE
    floor_m = robot.safety.floor_m
    if is_level and floor_m:
        return [Plane("the table", _UP, floor_m)]
    planes = []
    surface = Plane("the table" if is_level else "the mounting surface", normal, float(normal @ origin))
    zero_pose_frames = bodies.compute_transforms(np.zeros((1, len(robot.joints))))[1:, 0]
    joint_heights = [surface.compute_height(frame[:3, 3]) for frame in zero_pose_frames]
    is_raised = min(joint_heights[body - 1] for body in first_joints) > _MIN_HEIGHT_M
    is_on_surface = is_raised or (_is_parallel(axes, normal) and np.mean(joint_heights) > _MIN_HEIGHT_M)
    if is_on_surface and not _hangs_through(surface, robot, bodies):
        planes.append(surface)
    if not is_level and (floor_m or origin[2] > _MIN_HEIGHT_M):
        planes.append(Plane("the floor", _UP, floor_m))
    return planes


def find_simulated_planes(robot: Robot) -> list[Plane]:
    """Return the planes for a simulator, 2 mm behind the true ones so that a task's own table top takes precedence.

    Where a moving link's shape reaches behind a plane in the default pose, the plane lies behind that shape, which
    would otherwise rub on it.
    """
    planes = find_planes(robot)
    if not planes:
        return []
    moving_shapes = _transform_moving_shapes(robot, RigidBodies(robot), np.array(robot.default_pose))
    simulated_planes = []
    for plane in planes:
        offset = min([plane.offset, *(shape.compute_min_projection(plane.normal) for shape in moving_shapes)])
        simulated_planes.append(Plane(plane.name, plane.normal, offset - _SIMULATED_GAP_M))
    return simulated_planes


def _hangs_through(surface: Plane, robot: Robot, bodies: RigidBodies) -> bool:
    """Whether the moving shapes lie behind `surface` on average, both at the zero pose and at the default pose."""
    zero_pose = np.zeros(len(robot.joints)).clip(robot.limit("lower"), robot.limit("upper"))
    for pose in (zero_pose, np.array(robot.default_pose)):
        shapes = _transform_moving_shapes(robot, bodies, pose)
        if not shapes or np.mean([surface.compute_height(shape.transform[:3, 3]) for shape in shapes]) > -_MIN_HEIGHT_M:
            return False
    return True


def _transform_moving_shapes(robot: Robot, bodies: RigidBodies, pose: Array) -> list[Primitive]:
    """Return the shapes of the moving links at the joint positions `pose`, in the frame of the URDF's root."""
    transforms = bodies.compute_transforms(pose[None])[:, 0]
    moving_shapes: list[Primitive] = []
    for name, shapes in read_link_shapes(robot, bodies.links).items():
        body, link_transform = bodies.link_frames[name]
        if body != BASE_BODY:
            moving_shapes += [shape.apply_transform(transforms[body] @ link_transform) for shape in shapes]
    return moving_shapes


def _find_mount(robot: Robot, bodies: RigidBodies) -> Array:
    """Return the transform of the base link: the first with a shape among those that carry all moving joints.

    Frames before it, such as `world`, only place it. Without such a link it is the last of them.
    """
    first_joints = [joint for body, joint in enumerate(bodies.joints, 1) if bodies.parents[body] == BASE_BODY]
    paths = [find_link_path(bodies.links, joint.parent) for joint in first_joints]
    shared_path = [name for name in paths[0] if all(name in path for path in paths)]
    shapes = read_link_shapes(robot, bodies.links)
    base_link = next((name for name in shared_path if shapes[name] and name != "world"), shared_path[-1])
    return bodies.link_frames[base_link][1]


def _is_parallel(axes: Array, direction: Array) -> bool:
    return bool((np.abs(axes @ direction) > _PARALLEL_COSINE).all())
