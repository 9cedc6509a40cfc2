"""The collision model's geometry and its table, against MuJoCo and closed forms."""

from xml.etree import ElementTree

import numpy as np
import pytest

from jointloop.errors import InputError
from jointloop.kinematics.collision.model import build_collision_model
from jointloop.kinematics.collision.primitives import Primitive, compute_signed_distances, compute_sphere_cover
from jointloop.kinematics.collision.shapes import read_link_shapes
from jointloop.kinematics.collision.table import find_planes
from jointloop.kinematics.rigid_bodies import RigidBodies
from jointloop.model.robot import load_robot
from jointloop.policy.file import load_policy
from jointloop.urdf_import.importer import propose

from support.arm_models import ReferenceContactDetector, make_arm, mount_arm
from support.helpers import ROOT

FR3 = load_robot("fr3")
BELOW_THE_TABLE = np.array([0.0, 1.2, 1.7, 0.0])


def sample_poses(robot, count):
    return np.random.default_rng(0).uniform(robot.limit("lower"), robot.limit("upper"), (count, len(robot.joints)))


@pytest.mark.parametrize("seed", range(9))
def test_sphere_cover_contains_surface_within_tolerance(seed):
    rng = np.random.default_rng(seed)
    x, y, z = rng.uniform(0.005, 0.1, 3)
    dimensions = [(x, y, z, 0, 0), (0, 0, z, x, 0), (0, 0, z, 0, x)][seed % 3]
    primitive = Primitive(dimensions, np.eye(4))
    columns = np.array(dimensions)[:, None]
    spheres, tolerance = compute_sphere_cover(primitive, 0.007, 60)
    points = rng.uniform(-1, 1, (20_000, 3)) * primitive.half_extents
    depths = -compute_signed_distances(points.T, columns)
    surface_points = points[(depths >= 0) & (depths < 0.001)]
    gaps = np.linalg.norm(surface_points[:, None] - spheres[:, :3], axis=2) - spheres[:, 3]
    assert len(spheres) <= 60
    assert gaps.min(1).max() < 0.001
    assert (compute_signed_distances(spheres[:, :3].T, columns) + spheres[:, 3]).max() < tolerance + 1e-5


@pytest.mark.parametrize(
    "robot",
    [make_arm(), mount_arm("0 0 0.75"), mount_arm("0.3 0 1", "0 1.5708 0"), FR3, load_robot("fr3-hand")],
    ids=["table", "raised", "wall", "fr3", "fr3-hand"],
)
def test_collision_model_rejects_all_mujoco_contacts_and_few_free_poses(robot):
    model = build_collision_model(robot)
    reference = ReferenceContactDetector(robot)
    poses = sample_poses(robot, 600)
    has_contact = np.array([bool(reference.find_contacts([pose])) for pose in poses])
    is_refused = model.compute_clearances(poses, model.planning_margins) < 0
    assert has_contact.sum() > 20
    assert is_refused[has_contact].all()
    assert is_refused[~has_contact].mean() < 0.15


def test_fr3_in_a_stored_policy_gets_the_size_of_the_vendors_meshes():
    """The bounds are those of franka_description's collision meshes. The URDF's own shapes are smaller."""
    robot = load_policy("joint-reach").robot
    shapes = read_link_shapes(robot, RigidBodies(robot).links)
    for link, lower, upper in (
        ("fr3_link0", (-0.153, -0.094, 0.0), (0.070, 0.094, 0.140)),
        ("fr3_link3", (-0.056, -0.055, -0.123), (0.138, 0.112, 0.054)),
        ("fr3_link5", (-0.055, -0.054, -0.259), (0.055, 0.132, 0.052)),
        ("fr3_link7", (-0.044, -0.044, 0.050), (0.081, 0.081, 0.105)),
    ):
        for direction, bound in zip([*np.eye(3), *-np.eye(3)], [*lower, *-np.array(upper)], strict=True):
            assert min(shape.compute_min_projection(direction) for shape in shapes[link]) < bound + 0.001


@pytest.mark.parametrize(
    ("robot", "expected"),
    [
        (make_arm(), [(0, 0, 1, 0)]),
        (make_arm(floor_m=-0.2), [(0, 0, 1, -0.2)]),
        (mount_arm("0.2 0.1 0.75", "0 0 1"), [(0, 0, 1, 0.75)]),
        (mount_arm("0 0 0.75", floor_m=0.5), [(0, 0, 1, 0.5)]),
        (mount_arm("0.3 0 1", "0 1.5707963 0"), [(1, 0, 0, 0.3), (0, 0, 1, 0)]),
        (mount_arm("0 0 2", "3.1415927 0 0"), [(0, 0, -1, -2), (0, 0, 1, 0)]),
        (mount_arm("0 0 0", "3.1415927 0 0"), [(0, 0, -1, 0)]),
        (load_robot("go1").with_fixed_base(), []),
    ],
    ids=["table", "floor_m", "raised", "raised floor_m", "wall", "ceiling", "ceiling at the origin", "hanging go1"],
)
def test_table_is_where_the_base_is_mounted(robot, expected):
    actual = [(*plane.normal, plane.offset) for plane in find_planes(robot)]
    assert np.array(actual) == pytest.approx(np.array(expected), abs=1e-6)


def test_mechanism_that_hangs_through_its_base_plane_has_no_table():
    """An arm keeps its table if only one of its zero pose and its default pose hangs down."""
    arm = make_arm()
    upright_shoulder = '<origin xyz="0 0 0.13"/>'
    hanging = arm.changed(urdf=arm.urdf.replace(upright_shoulder, '<origin xyz="0.2 0 0.13" rpy="0 3.14 0"/>'))
    assert find_planes(hanging) == []
    assert len(find_planes(hanging.changed(default_pose=(0.0, 1.5, 0.0, 0.0)))) == 1
    assert len(find_planes(arm.changed(default_pose=BELOW_THE_TABLE.tolist()))) == 1


def test_robots_that_cannot_collide_get_no_model():
    pendulum = propose(ROOT / "examples/pendulum.urdf").robot
    pivot_at_origin = pendulum.changed(urdf=pendulum.urdf.replace("0.0 -0.08 0.7", "0.0 -0.08 0.0"))
    assert pivot_at_origin.urdf != pendulum.urdf
    for robot in (
        pendulum,
        pivot_at_origin,
        *map(load_robot, ("cartpole", "ball-table")),
        load_robot("go1").with_fixed_base(),
    ):
        assert build_collision_model(robot) is None


def test_urdf_without_shapes_is_checked_between_its_joints():
    root = ElementTree.fromstring(make_arm().urdf)
    for link in root.findall("link"):
        link[:] = link.findall("inertial")
    model = build_collision_model(make_arm().changed(urdf=ElementTree.tostring(root, "unicode")))
    assert "the table" in model.find_pose_collision(BELOW_THE_TABLE[None])
    assert model.find_pose_collision(np.array([[0.0, 0.5, 0.5, 0.0]])) is None


def test_urdf_with_hundreds_of_shapes_is_checked_with_fewer():
    sphere_elements = "".join(
        f'<collision><origin xyz="0 0 {height}"/><geometry><sphere radius="0.02"/></geometry></collision>'
        for height in np.linspace(0.1, 0.15, 500)
    )
    robot = make_arm().changed(
        urdf=make_arm().urdf.replace('<link name="hand">', f'<link name="hand">{sphere_elements}')
    )
    model = build_collision_model(robot)
    assert len({pair.moving for pair in model.pairs}) < 90
    assert model.find_pose_collision(np.array([[0.0, 1.2, 1.15, 0.0]])) == "hand and the table"
    assert build_collision_model(make_arm()).find_pose_collision(np.array([[0.0, 1.2, 1.15, 0.0]])) is None


def test_payload_collides_with_table():
    pose = np.array([[0.0, 0.55, 0.0, -2.2, 0.0, 2.75, 0.8]])  # the flange points down, 12 cm above the table
    payload = {"link": "fr3_link8", "mass_kg": 1.0, "centre_m": (0, 0, 0.1), "inertia": (0.004, 0.004, 0.001)}
    assert build_collision_model(FR3).find_pose_collision(pose) is None
    assert build_collision_model(FR3.changed(payload=payload)).find_pose_collision(pose) == "the payload and the table"


def test_only_a_policy_that_handles_an_object_may_bring_the_end_effector_to_the_table():
    pose = np.array([[0.0, 1.2, 1.34, 0.0]])  # the end of the hand is 2 mm below the table
    assert build_collision_model(make_arm()).find_pose_collision(pose) == "hand and the table"
    assert build_collision_model(make_arm(), handles_objects=True).find_pose_collision(pose) is None
    assert build_collision_model(make_arm(), handles_objects=True).find_pose_collision(BELOW_THE_TABLE[None])


def test_unknown_contact_link_is_refused_and_an_empty_list_is_not_stored():
    with pytest.raises(InputError, match=r"contact_links .* no URDF link: tool"):
        build_collision_model(make_arm(contact_links=["tool"]))
    assert "contact_links" not in FR3.model_dump_json()
