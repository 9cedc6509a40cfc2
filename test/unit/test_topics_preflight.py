"""What the topics driver checks before any process starts."""

from pathlib import Path

import pytest

from jointloop.bridge.preflight import make_loop_config
from jointloop.errors import InputError
from jointloop.model.robot import load_robot

from support.helpers import make_wave_policy
from support.topics_files import ARM_TOPICS, QUADRUPED_TOPICS

WRONG_GAINS = "gains: {kp: 50, kd: 10}"


@pytest.mark.parametrize(
    ("topics_text", "action_space", "expected_error"),
    [
        (ARM_TOPICS, "torque", "needs torque commands"),
        (ARM_TOPICS.replace("controller: /jointloop_controller", WRONG_GAINS), "position", "servos' kp"),
        (ARM_TOPICS.replace("/robot/joints", "/joint_states"), "position", "give the bridge a namespace"),
        (QUADRUPED_TOPICS.replace("go1", "fr3"), "position", "needs joint states at 1000 Hz"),
        (QUADRUPED_TOPICS.replace("JointState", "Float64MultiArray"), "position", "`order` must list the joints"),
    ],
    ids=["torque law", "other gains", "topic clash", "low rate", "no order"],
)
def test_law_that_the_robot_cannot_run_is_refused(topics_text, action_space, expected_error):
    Path("topics.yaml").write_text(topics_text)
    with pytest.raises(InputError, match=expected_error):
        make_loop_config(make_wave_policy("fr3", 0.1, 1, space=action_space), "topics", "topics.yaml")


def test_franka_ros2_identifies_its_robot_by_kinematics_and_keeps_its_limits():
    fr3 = load_robot("fr3")
    renamed_arm = fr3.changed(name="lab_arm", safety=fr3.safety.changed(speed=[20.0] * 7))
    loop_config, _ = make_loop_config(make_wave_policy(renamed_arm, 0.1, 1), "topics", "franka_ros2")
    assert loop_config.robot.velocity_limits == pytest.approx(fr3.limit("velocity"))
    taller_arm = fr3.changed(urdf=fr3.urdf.replace("0.316", "0.416"))
    with pytest.raises(InputError, match="is not the fr3"):
        make_loop_config(make_wave_policy(taller_arm, 0.1, 1), "topics", "franka_ros2")
