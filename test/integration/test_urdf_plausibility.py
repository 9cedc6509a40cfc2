"""`new-robot` with values in wrong units and with placeholders: a corrected value with its assumption, or an error."""

import errno
import math
import os
from pathlib import Path
from xml.etree import ElementTree

import mujoco
import numpy as np
import pytest
import trimesh

from jointloop import api
from jointloop.urdf_import.assumptions import AssumptionLog
from jointloop.urdf_import.reader import read_urdf
from jointloop.urdf_import.source import UrdfSource
from jointloop.utils import files
from jointloop.utils.outputs import reserve_file

from support.helpers import ROOT, run_cli, run_expecting_error
from support.vendor_urdfs import write_package

EXAMPLE = ROOT / "examples/arm.urdf"
JOINTS = ("waist", "shoulder", "elbow")
MOVING_LINKS = ("turret", "upper_arm", "forearm")
REPAIR_WORDS = ("implausible", "far too", "continuous", "soft limits", "degrees", "wrong scale")


def make_arm():
    """Return the example arm, with the inertials that MuJoCo computes for its shapes."""
    root = ElementTree.parse(EXAMPLE).getroot()
    model = mujoco.MjModel.from_xml_path(str(EXAMPLE))
    for name in MOVING_LINKS:
        body = model.body(name)
        rotation = np.zeros(9)
        mujoco.mju_quat2Mat(rotation, body.iquat)
        ixx, iyy, izz = rotation.reshape(3, 3) ** 2 @ body.inertia
        inertial = (
            f'<inertial><origin xyz="0 0 {body.ipos[2]}"/><mass value="{body.mass[0]}"/>'
            f'<inertia ixx="{ixx}" iyy="{iyy}" izz="{izz}"/></inertial>'
        )
        root.find(f"link[@name='{name}']").append(ElementTree.XML(inertial))
    inertia = '<inertia ixx="0.0012" iyy="0.0012" izz="0.0018"/>'
    return append_xml(root, "link[@name='base']", f'<inertial><mass value="1"/>{inertia}</inertial>')


def set_attributes(root, path, **attributes):
    for element in root.findall(path):
        element.attrib |= {key: str(value) for key, value in attributes.items()}
    return root


def scale_attributes(root, path, factor, *keys):
    for element in root.findall(path):
        for key in element.attrib.keys() & keys:
            element.set(key, " ".join(str(factor * float(number)) for number in element.get(key).split()))
    return root


def append_xml(root, path, text):
    root.find(path).append(ElementTree.XML(text))
    return root


def write_urdf(root):
    ElementTree.ElementTree(root).write("vendor.urdf")
    return Path("vendor.urdf")


def read_repaired_urdf(root):
    """Return the repaired links and joints and the assumptions, without the slower search for a pose and gains."""
    assumptions = AssumptionLog()
    urdf = read_urdf(UrdfSource(write_urdf(root), {}), assumptions)
    return urdf, assumptions.format_lines()


def find_assumption(lines, text):
    """Return the names that the one assumption with this text applies to."""
    (line,) = [line for line in lines if text in line]
    return tuple(line.rpartition(": ")[2].split(", "))


def assert_only_waist_assumption(lines, text):
    """Check that the assumption with `text` names the waist joint alone, or that there is none if `text` is None."""
    if text is None:
        assert lines == []
    else:
        assert find_assumption(lines, text) == ("waist",)


def assert_nothing_repaired(lines):
    assert [line for line in lines if any(word in line for word in REPAIR_WORDS)] == []


@pytest.fixture(scope="module")
def reference_proposal(tmp_path_factory):
    path = tmp_path_factory.mktemp("arm") / "arm.urdf"
    ElementTree.ElementTree(make_arm()).write(path)
    return api.propose(path)


def test_valid_robots_are_not_repaired(reference_proposal):
    assert_nothing_repaired(reference_proposal.guesses)
    for name in ("go1", "fr3", "evobot", "dyret"):
        assert_nothing_repaired(read_repaired_urdf(ElementTree.parse(ROOT / f"urdf/{name}.urdf").getroot())[1])


@pytest.mark.parametrize("seed", range(12))
def test_valid_arm_of_any_size_and_density_is_not_repaired(seed):
    size, density = np.exp(np.random.default_rng(seed).uniform(np.log([0.15, 0.05]), np.log([8, 8])))
    root = scale_attributes(make_arm(), ".//origin", size, "xyz")
    scale_attributes(root, ".//cylinder", size, "radius", "length")
    scale_attributes(root, ".//mass", density * size**3, "value")
    scale_attributes(root, ".//inertia", density * size**5, "ixx", "iyy", "izz")
    assert read_repaired_urdf(root)[1] == []


def test_limits_in_degrees_give_the_robot_of_the_same_limits_in_radians(reference_proposal):
    root = scale_attributes(make_arm(), ".//limit", 180 / math.pi, "lower", "upper", "velocity")
    proposal = api.propose(write_urdf(root))
    for kind in ("lower", "upper", "velocity"):
        assert proposal.robot.limit(kind) == pytest.approx(reference_proposal.robot.limit(kind))
    assert proposal.robot.kp == reference_proposal.robot.kp
    assert find_assumption(proposal.guesses, "as degrees") == find_assumption(proposal.guesses, "as deg/s") == JOINTS


@pytest.mark.parametrize(
    ("limit", "expected", "assumption"),
    [
        (110, math.radians(110), "as degrees"),
        (45, math.radians(45), "as degrees"),
        (10, 10, None),
        (12.566, 12.566, None),
        (31.416, 31.416, None),
        (1e16, math.inf, "made continuous"),
        (-1, 1, "swapped"),
    ],
)
def test_single_joint_range_is_converted_only_if_implausible_in_radians(limit, expected, assumption):
    urdf, lines = read_repaired_urdf(
        set_attributes(make_arm(), "joint[@name='waist']/limit", lower=-limit, upper=limit)
    )
    assert [joint.upper for joint in urdf.moving_joints.values()] == pytest.approx([expected, 1.4, 2.2])
    assert urdf.moving_joints["turret"].lower == pytest.approx(-expected)
    assert_only_waist_assumption(lines, assumption)


def test_limited_wheel_is_made_continuous_with_a_message():
    path = write_package("rover")
    path.write_text(path.read_text().replace('name="${at}" parent', 'name="${at}" type="revolute" parent'))
    path.write_text(path.read_text().replace('type="continuous"', "").replace('upper="0"', 'upper="6.28"'))
    for name in "abcd":
        path.write_text(path.read_text().replace(f'at="{name}"', f'at="wheel_{name}"'))
    assert len(find_assumption(api.propose(path).guesses, "made continuous")) == 4


def test_prismatic_range_in_millimetres_and_an_origin_in_degrees_are_converted():
    root = set_attributes(make_arm(), "joint[@name='elbow']", type="prismatic")
    set_attributes(root, "joint[@name='elbow']/limit", lower=0, upper=150)
    urdf, lines = read_repaired_urdf(set_attributes(root, "joint[@name='waist']/origin", rpy="0 0 90"))
    assert urdf.moving_joints["forearm"].upper == pytest.approx(0.15)
    assert urdf.moving_joints["turret"].rotation @ (1, 0, 0) == pytest.approx([0, 1, 0])
    assert (find_assumption(lines, "millimetres"), find_assumption(lines, "rpy")) == (("elbow",), ("waist",))


@pytest.mark.parametrize(
    ("attributes", "expected", "assumption"),
    [
        ('soft_lower_limit="-0.9" soft_upper_limit="1.0"', (-0.9, 1.0), "narrowed"),
        ('soft_upper_limit="1.0"', (-2.8, 1.0), "narrowed"),
        ('soft_lower_limit="-3" soft_upper_limit="3"', (-2.8, 2.8), None),
        ('soft_lower_limit="0" soft_upper_limit="0"', (-2.8, 2.8), None),
        ("", (-2.8, 2.8), None),
        ('soft_lower_limit="3" soft_upper_limit="4"', (-2.8, 2.8), "ignored"),
    ],
)
def test_soft_limits_bound_the_range(attributes, expected, assumption):
    urdf, lines = read_repaired_urdf(
        append_xml(make_arm(), "joint", f'<safety_controller k_velocity="10" {attributes}/>')
    )
    assert (urdf.moving_joints["turret"].lower, urdf.moving_joints["turret"].upper) == expected
    assert_only_waist_assumption(lines, assumption)


@pytest.mark.parametrize("soft_limit", [0.9, math.degrees(0.9)])
def test_soft_limits_in_either_unit_bound_a_range_in_degrees(soft_limit):
    root = set_attributes(make_arm(), ".//limit", lower=-160, upper=160)
    urdf, _ = read_repaired_urdf(append_xml(root, "joint", f'<safety_controller soft_upper_limit="{soft_limit}"/>'))
    assert urdf.moving_joints["turret"].upper == pytest.approx(0.9)


def test_bounds_of_a_ros2_control_position_command_bound_the_range():
    interface = '<command_interface name="position"><param name="min">-1</param><param name="max">0.5</param>'
    text = f'<ros2_control><joint name="elbow">{interface}</command_interface></joint></ros2_control>'
    robot = api.propose(write_urdf(append_xml(make_arm(), ".", text))).robot
    assert (robot.limit("lower")[2], robot.limit("upper")[2]) == (-1, 0.5)


@pytest.mark.parametrize(("moment", "factor"), [(1, 1), (0.1, 1), (1e-6, 1), (0, 1), (None, 1e6), (None, 1e-3)])
def test_placeholder_inertias_give_nearly_the_gains_of_the_true_ones(reference_proposal, moment, factor):
    root = scale_attributes(make_arm(), ".//inertia", factor, "ixx", "iyy", "izz")
    if moment is not None:
        set_attributes(root, ".//inertia", ixx=moment, iyy=moment, izz=moment)
    proposal = api.propose(write_urdf(root))
    assert proposal.robot.kp == pytest.approx(reference_proposal.robot.kp, rel=0.1)
    assert proposal.robot.kd == pytest.approx(reference_proposal.robot.kd, rel=0.1)
    assert find_assumption(proposal.guesses, "inertias that are") == ("base", *MOVING_LINKS)


@pytest.mark.parametrize(("velocity", "expected"), [(180, math.pi), (46, math.radians(46)), (1000, 3), (20, 20)])
def test_arm_velocity_limit_is_converted_only_if_implausible(velocity, expected):
    proposal = api.propose(write_urdf(set_attributes(make_arm(), ".//limit", velocity=velocity)))
    assert proposal.robot.limit("velocity") == pytest.approx([expected] * 3, rel=1e-3)
    assert any(line.startswith("velocity limits") for line in proposal.guesses) == (velocity != expected)


@pytest.mark.parametrize(("name", "velocity", "expected"), [("dog", 1200, 20.94), ("rover", 200, 20.94)])
def test_legs_in_degrees_per_second_and_wheels_in_rpm_are_converted(name, velocity, expected):
    proposal = api.propose(write_package(name), {"speed": str(velocity)})
    assert set(proposal.robot.limit("velocity")) == {expected}
    assert set(find_assumption(proposal.guesses, "implausible in rad/s")) == set(proposal.robot.joints)


@pytest.mark.parametrize("effort", [0, 100, 1000, 8000])
def test_placeholder_efforts_become_estimates_that_hold_the_arm(effort):
    """Stretched out, the arm needs 1.7 N m at its shoulder and 0.28 N m at its elbow."""
    proposal = api.propose(write_urdf(set_attributes(make_arm(), ".//limit", effort=effort)))
    assert (proposal.robot.limit("effort") > (0, 1.7, 0.28)).all()
    assert proposal.robot.limit("effort").max() < 20
    assert find_assumption(proposal.guesses, "effort limit") == JOINTS


def replace_upper_arm_by_mesh(root, scale):
    trimesh.creation.cylinder(0.025, 0.3).export("upper_arm.stl")
    geometry = root.find("link[@name='upper_arm']/collision/geometry")
    geometry[:] = [ElementTree.XML(f'<mesh filename="upper_arm.stl" scale="{scale} {scale} {scale}"/>')]
    return root


@pytest.mark.parametrize(
    ("edit", "expected_message"),
    [
        (lambda root: scale_attributes(root, ".//origin", 1000, "xyz"), "'elbow' is 300 m from its parent"),
        (lambda root: scale_attributes(root, ".//origin", 1 / 0.0254, "xyz"), "inches"),
        (lambda root: scale_attributes(root, ".//inertial/origin", 1000, "xyz"), "centre of mass"),
        (lambda root: scale_attributes(root, ".//cylinder", 1000, "radius", "length"), "size in metres"),
        (lambda root: replace_upper_arm_by_mesh(root, 1000), "'upper_arm' has a shape of 300 m"),
        (lambda root: scale_attributes(root, ".//mass", 1000, "value"), "grams"),
        (lambda root: scale_attributes(root, "link[@name='forearm']//mass", 1000, "value"), "kilograms: forearm"),
        (lambda root: scale_attributes(root, ".//mass", 1e-3, "value"), "that of air"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_lengths_and_masses_in_wrong_units_are_refused(edit, expected_message):
    assert expected_message in run_expecting_error("new-robot", write_urdf(edit(make_arm())), "--out", "robot/arm.yaml")
    assert not Path("robot").exists()


def test_mesh_that_is_scaled_to_nothing_is_replaced_by_cylinder():
    urdf, lines = read_repaired_urdf(replace_upper_arm_by_mesh(make_arm(), 0.001))
    assert find_assumption(lines, "wrong scale") == ("upper_arm",)
    assert 2 * urdf.links["upper_arm"].collisions[0].half_sizes[2] == pytest.approx(0.3)


def attach_link(root, name, parent, origin=""):
    append_xml(root, ".", f'<link name="{name}"/>')
    joint = f'<joint name="{name}" type="fixed"><parent link="{parent}"/><child link="{name}"/>{origin}</joint>'
    return append_xml(root, ".", joint)


def test_distant_mount_on_a_floor_and_an_imu_frame_are_kept():
    root = attach_link(make_arm(), "imu_link", "base", '<origin rpy="0 0 3"/>')
    floor = '<collision><origin xyz="0 0 -0.1"/><geometry><box size="200 200 0.2"/></geometry></collision>'
    append_xml(root, ".", f'<link name="world">{floor}</link>')
    mount = '<parent link="world"/><child link="base"/><origin xyz="60 0 0.75"/>'
    append_xml(root, ".", f'<joint name="mount" type="fixed">{mount}</joint>')
    urdf = ElementTree.fromstring(api.propose(write_urdf(root)).robot.urdf)
    assert urdf.find("joint[@name='mount']/origin").get("xyz") == "60.0 0.0 0.75"
    assert urdf.find("joint[@name='imu_link']/origin").get("rpy") == "0.0 0.0 3.0"


def test_too_many_links_are_refused_with_the_limit():
    root = make_arm()
    for index in range(1994):
        attach_link(root, f"frame_{index}", "forearm")
    message = run_expecting_error("new-robot", write_urdf(root), "--out", "arm.yaml")
    assert "has 1998 links" in message
    assert "limits are 1000 links" in message


@pytest.mark.parametrize("name", ["arm.yaml", "arm.plain.urdf"])
def test_both_outputs_are_reserved_before_the_urdf_is_read(name):
    with reserve_file(Path(name)):
        assert f"another command is working in {name}" in run_expecting_error(
            "new-robot", "absent.urdf", "--out", "arm.yaml"
        )


def test_output_that_cannot_be_written_gives_one_message():
    assert "cannot write /proc/arm.yaml" in run_expecting_error("new-robot", EXAMPLE, "--out", "/proc/arm.yaml")


def test_failed_write_does_not_block_the_retry(monkeypatch):
    write_bytes = files.write_bytes

    def fail_for_yaml(path, data):
        if path.suffix == ".yaml":
            raise api.InputError(os.strerror(errno.ENOSPC))
        write_bytes(path, data)

    with monkeypatch.context() as patch:
        patch.setattr(files, "write_bytes", fail_for_yaml)
        assert "No space" in run_expecting_error("new-robot", EXAMPLE, "--out", "arm.yaml")
    run_cli("new-robot", EXAMPLE, "--out", "arm.yaml")
    assert sorted(path.name for path in Path().iterdir()) == ["arm.plain.urdf", "arm.yaml"]
