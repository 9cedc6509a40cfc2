"""The URDF importer's estimates, through the Python interface."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jointloop import api
from jointloop.kinematics.gravity import compute_gravity_torque
from jointloop.urdf_import.shapes import fit_bounding_shapes

from support.helpers import ROOT
from support.vendor_urdfs import ARM, write_package

PENDULUM_PATH = ROOT / "examples/pendulum.urdf"
PENDULUM_URDF = PENDULUM_PATH.read_text()


def test_go1_gains_are_near_those_used_on_hardware():
    robot = api.propose(ROOT / "urdf/go1.urdf").robot
    assert robot.kp == pytest.approx([20] * 12, rel=0.2)
    assert robot.kd == pytest.approx([0.5] * 12, rel=0.2)
    assert robot.structure.joints == api.load_robot("go1").structure.joints


def test_effort_limit_far_below_gravity_torque_is_replaced():
    proposal = api.propose(write_package("arm", ARM.replace('hinge name="upper"', 'hinge effort="1" name="upper"')))
    horizontal_pose = np.array([[0, np.pi / 2, 0.2, 0]])
    gravity_torque = abs(compute_gravity_torque(proposal.robot, horizontal_pose)[0, 1])
    assert proposal.robot.limit("effort")[1] > gravity_torque > 2
    assert any("too low to hold" in line and "upper_joint" in line for line in proposal.guesses)


def test_effort_limit_slightly_below_gravity_torque_is_reported():
    """The pendulum needs 2.9 N m and has 1.5 N m. The example arm holds every pose."""
    lines = api.propose(PENDULUM_PATH).guesses + api.propose(ROOT / "examples/arm.urdf").guesses
    assert [line.split(": ")[1] for line in lines if "cannot hold" in line] == ["pivot"]


def test_velocity_limit_too_low_for_walking_is_replaced():
    proposal = api.propose(write_package("dog"), {"speed": "1.5"})
    assert proposal.robot.limit("velocity") == pytest.approx([20] * 12, rel=0.1)
    assert any("too low to walk" in line for line in proposal.guesses)


@given(st.integers(0, 2**32), st.floats(0, 2))
def test_bounding_shapes_contain_all_points(seed, bend_slope):
    rng = np.random.default_rng(seed)
    points = rng.uniform(-1, 1, (300, 3)) * rng.uniform(0.01, 1, 3)
    points[:, 1] += bend_slope * np.abs(points[:, 0])
    is_inside = np.zeros(len(points), bool)
    for shape in fit_bounding_shapes(points):
        unit_points = np.abs((points - shape.position) @ shape.rotation / shape.half_sizes)
        radial_axis_count = {"box": 1, "cylinder": 2, "sphere": 3}[shape.type]
        radii = np.linalg.norm(unit_points[:, :radial_axis_count], axis=1)
        is_inside |= np.maximum(radii, unit_points.max(axis=1)) < 1 + 1e-6
    assert is_inside.all()


@pytest.mark.parametrize(
    "data",
    [
        PENDULUM_URDF.replace("\n", "\r\n").encode("utf-8-sig"),
        PENDULUM_URDF.encode("utf-16"),
        f'\n <?xml version="1.0" encoding="ISO-8859-1"?><!-- Größe -->{PENDULUM_URDF}'.encode("latin-1"),
        PENDULUM_URDF.replace('xyz="0 1 0"', 'xyz=" 0\t2.0e0  0 "').encode(),
    ],
    ids=["crlf and byte order mark", "utf-16", "latin-1", "unnormalised axis"],
)
def test_urdf_encoding_and_formatting_do_not_change_robot(data):
    Path("saved.URDF").write_bytes(data)
    assert api.propose("saved.URDF").robot == api.propose(PENDULUM_PATH).robot
