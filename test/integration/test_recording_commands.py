"""Each command that reads recordings checks them, selects the right topics, and refuses signals it would drop."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from jointloop.demonstrations.datasets import DatasetOptions, read_target_dataset
from jointloop.errors import InputError
from jointloop.recording.bag_reader import BagReader
from jointloop.recording.channels import read_channels
from jointloop.recording.unused_signals import find_unused_columns

from support.helpers import ROOT, run_cli, run_expecting_error, run_json
from support.plants import write_csv
from support.recording_rig import (
    EPOCH_NS,
    TYPESTORE,
    build_header,
    build_joint_states,
    build_topics,
    get_arm,
    get_arm_signals,
    write_arm_file,
    write_topics,
)


@pytest.mark.parametrize("file_type", ["bag", "csv"])
@pytest.mark.parametrize("command", ["fit", "inspect", "retarget", "clone"])
def test_each_command_checks_its_recordings(command, file_type):
    signals = get_arm_signals()
    joints = get_arm().joints
    robot_file, gains = write_arm_file()
    velocity = signals.velocity / (2 * np.pi)
    effort = np.full_like(velocity, 0.1)
    if file_type == "bag":
        states = build_joint_states(joints, signals.time, signals.position, velocity, effort)
        path = write_topics("bag", build_topics(joints, signals) | {"/joint_states": states})
    else:
        columns = {"position": signals.position, "velocity": velocity, "effort": effort}
        path = write_csv("a.csv", joints, signals.time, **columns, target=signals.target.repeat(5, 0)[: len(effort)])
    arguments = {"fit": (robot_file, path, *gains, "--out", "out"), "inspect": (path,)}
    arguments = arguments.get(command, (path, "--robot", robot_file, *gains, "--out", "out"))
    assert "the velocity of waist does not agree with its position" in run_expecting_error(command, *arguments)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("factor", "expected_error"), [(-1, "its sign is inverted"), (0, "velocities are zero or not finite")]
)
def test_compare_checks_its_bags(factor, expected_error):
    stored = ROOT / "test/data/format1"
    topics = {}
    with BagReader(stored / "bag") as bag:
        for topic, time_ns, message in bag.read_messages(list(bag.topic_types)):
            if topic == "/joint_states":
                message.velocity = factor * message.velocity
            topics.setdefault(topic, []).append(((time_ns - EPOCH_NS) / 1e9, message))
    assert expected_error in run_expecting_error("compare", stored, write_topics("bag", topics), "--out", "out")


def test_state_or_gripper_topic_is_never_selected_as_targets():
    signals = get_arm_signals()
    joints = get_arm().joints
    robot_file, gains = write_arm_file()
    layout = TYPESTORE.types["std_msgs/msg/MultiArrayLayout"]([], 0)
    topics = {
        "/arm/joint_states": build_topics(joints, signals)["/joint_states"],
        "/joint_states": build_joint_states(joints, signals.time[::8], signals.position[::8]),
        "/gripper/joint_commands": build_joint_states(["finger"], signals.target_time, signals.target[:, :1]),
        "/arm/commands": [(0.0, TYPESTORE.types["std_msgs/msg/Float64MultiArray"](layout, np.zeros(3)))],
    }
    write_topics("bag", topics)
    for arguments in (("fit", robot_file, "bag", *gains, "--out", "fit"), ("inspect", "bag")):
        message = run_expecting_error(*arguments, "--state-topic", "/arm/joint_states")
        assert "name the topic of the joints' targets" in message
        assert "convert /arm/commands (std_msgs/msg/Float64MultiArray)" in message
        message = run_expecting_error(
            *arguments, "--state-topic", "/arm/joint_states", "--target-topic", "/joint_states"
        )
        assert "the targets are a copy of the measured positions" in message

    write_topics("complete", topics | {"/arm/desired": build_topics(joints, signals)["/joint_targets"]})
    assert "--state-topic" in run_expecting_error("inspect", "complete")
    regime = run_json("inspect", "complete", "--state-topic", "/arm/joint_states")
    assert (regime["state_topic"], regime["target_topic"]) == ("/arm/joint_states", "/arm/desired")


def test_gripper_and_a_camera_are_ignored_only_on_request():
    signals = get_arm_signals()
    joints = get_arm().joints
    robot_file, gains = write_arm_file()
    position = np.column_stack([signals.position, 0.04 * (signals.time > 2)])
    image = TYPESTORE.types["sensor_msgs/msg/CompressedImage"](build_header(0), "jpeg", np.zeros(8, np.uint8))
    topics = build_topics(joints, signals) | {
        "/joint_states": build_joint_states([*joints, "finger"], signals.time, position, effort=position),
        "/wrist/compressed": [(0.0, image)],
        "/tool/joint_states": build_joint_states(["spindle"], [0.0], np.zeros((1, 1))),
        "/notes": [(0.0, TYPESTORE.types["std_msgs/msg/String"]("first attempt"))],
    }
    options = (write_topics("bag", topics), "--robot", robot_file, *gains, "--out", "out")
    for command in ("clone", "retarget"):
        assert "--ignore /wrist/compressed --ignore /tool/joint_states --ignore finger" in run_expecting_error(
            command, *options
        )
    assert "has the gripper finger, which" in run_expecting_error(
        "clone", *options, "--ignore", "/wrist/*", "--ignore", "tool/*"
    )
    ignored = ("--ignore", "/wrist/*", "--ignore", "tool/*", "--ignore", "finger")
    messages = run_cli("retarget", *options, *ignored, "--gravity", "excluded").stderr
    assert "topics used: /joint_states (position), /joint_states (effort)" in messages
    assert "/notes" in messages.partition("not used: ")[2]


@pytest.mark.parametrize("topic", ["/joint_states", "/tool/joint_states"])
def test_locked_joint_is_an_unused_signal_only_if_it_moves(topic):
    signals = get_arm_signals()
    arm = get_arm()
    tool = """<link name="tool"/><joint name="claw" type="prismatic"><parent link="forearm"/><child link="tool"/>
        <limit lower="0" upper="0.04" effort="9" velocity="1"/></joint></robot>"""
    robot = arm.changed(urdf=arm.urdf.replace("</robot>", tool), locked={"claw": 0.0})
    for stroke_m, expected in ((0.001, []), (0.04, ["claw"])):
        position = np.column_stack([signals.position, stroke_m * (signals.time > 2)])
        states = build_joint_states([*arm.joints, "claw"], signals.time, position)
        path = write_topics(f"bag{stroke_m}", build_topics(arm.joints, signals) | {topic: states})
        channels = read_channels(path, robot, "target", {}, ("/joint_states", None))
        assert list(channels.provenance.unused_signals) == expected


def test_column_may_contain_the_name_of_a_joint():
    titles = ["elbow.effort", "elbow_camera", "elbow_finger.position", "elbow_velocity_target"]
    assert find_unused_columns(titles, get_arm()) == {"elbow_camera": "camera", "elbow_finger": "gripper"}


def test_gripper_in_a_csv_file_is_ignored_only_on_request():
    signals = get_arm_signals()
    arm = get_arm()
    robot_file, _ = write_arm_file()
    position, target = (np.pad(values[:250], ((0, 0), (0, 1))) for values in (signals.position[::5], signals.target))
    path = Path(write_csv("a.csv", [*arm.joints, "gripper"], signals.target_time[:250], q=position, target=target))
    options = DatasetOptions(robot=robot_file, kp=arm.kp, kd=arm.kd)
    with pytest.raises(InputError, match="--ignore gripper"):
        read_target_dataset([path], options, None)
    (demonstration,) = read_target_dataset([path], replace(options, ignore=("gripper",)), None).demonstrations
    assert demonstration.target == pytest.approx(signals.target[:250], abs=1e-6)
