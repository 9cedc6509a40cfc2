"""The shipped robot descriptions against the vendors' data, and the validation of robot files."""

from pathlib import Path

import mujoco
import numpy as np
import pytest

from jointloop.errors import InputError
from jointloop.model.robot import load_robot
from jointloop.sim.mujoco.kinematics import compute_stance
from jointloop.sim.mujoco.model import build_robot_spec, compile_spec

from support.helpers import ROOT

GO1_YAML = (ROOT / "config/robots/go1.yaml").read_text().replace("../..", str(ROOT))


def test_go1_has_vendor_mass_and_leg_geometry():
    stance = compute_stance(load_robot("go1"))
    assert stance.weight_n / 9.81 == pytest.approx(13.1005, abs=2e-3)
    expected_x = 0.1881 - 0.213 * (np.sin(0.85) + np.sin(0.85 - 1.65))
    expected_z = -0.213 * (np.cos(0.85) + np.cos(0.85 - 1.65))
    assert stance.feet[0] == pytest.approx([expected_x, -0.12675, expected_z])


def test_fr3_flange_matches_vendor_start_pose():
    robot = load_robot("fr3")
    model = compile_spec(build_robot_spec(robot), robot)
    data = mujoco.MjData(model)
    data.qpos = robot.default_pose
    mujoco.mj_kinematics(model, data)
    wrist = data.body("fr3_link7")
    flange_position = wrist.xpos + wrist.xmat.reshape(3, 3) @ [0, 0, 0.107]
    assert flange_position == pytest.approx([0.3069, 0, 0.5903], abs=1e-3)


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(GO1_YAML.replace("\n", "\r\n").encode(), id="crlf"),
        pytest.param(GO1_YAML.encode("utf-8-sig"), id="byte order mark"),
        pytest.param(GO1_YAML.encode("utf-16"), id="utf-16"),
        pytest.param(f"\n\n{GO1_YAML}\n".encode(), id="blank lines"),
    ],
)
def test_robot_file_encoding_does_not_change_robot(data):
    Path("robot.yaml").write_bytes(data)
    assert load_robot("robot.yaml") == load_robot("go1")


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_message"),
    [
        ("\nkp: 20.0", "\nkp: 20.0\nkp: 30", "duplicate key"),
        ("\nkp: 20.0", "\nkp: 20.0\nstiffness: 3", "stiffness: unknown key"),
        ("\nkp: 20.0", "\nkp: [1, 2]", "kp: expected one value or 12"),
        ("\nkp: 20.0", "\nkp: .nan", "finite"),
        ("\nkp: 20.0", "\nkp: {knee: 3}", "matches no joint"),
        ("hold_kp: 60.0", "hold_kp: [1, 2]", "safety: hold_kp: expected one value or 12"),
        ("FR_hip_joint, FR_thigh", "FR_thigh", "missing from `joints`: FR_hip_joint"),
        ("-1.65", "0.5", r"default_pose of FR_calf_joint is outside .*, at 0\.5"),
        ("go1.urdf", "none.urdf", "cannot read"),
    ],
)
def test_invalid_robot_file_raises_input_error(old_text, new_text, expected_message):
    Path("robot.yaml").write_text(GO1_YAML.replace(old_text, new_text))
    with pytest.raises(InputError, match=expected_message):
        load_robot("robot.yaml")
