"""Recordings load from the bags and CSV files that other tools write, and unusable ones are refused with the cause."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from jointloop.errors import InputError
from jointloop.model.robot import load_robot
from jointloop.recording.loader import read_recordings
from jointloop.sysid.fit import read_gain_settings

from support.helpers import run_expecting_error
from support.plants import write_bag, write_csv

FR3 = load_robot("fr3")
JOINTS = FR3.joints
TIME = np.arange(600) / 200
Q = (FR3.default_pose + 0.5 * np.sin(TIME[:, None] * np.arange(1, 8))).round(6)
TOPICS = {"/arm/joint_states": (TIME, Q, 2 * Q), "/arm/desired": (TIME[::4], Q[::4] + 0.5, None)}


def assert_loads_expected_signals(path, **options):
    (recording,) = read_recordings(path, JOINTS, **options)
    assert recording.states.time == pytest.approx(TIME)
    assert recording.states.position == pytest.approx(Q)
    assert recording.states.velocity == pytest.approx(2 * Q)
    assert recording.targets.time == pytest.approx(TIME[::4])
    assert recording.targets.position == pytest.approx(Q[::4] + 0.5)


def read_gain_setting(path):
    return read_gain_settings(FR3, [path], kp=(100,), kd=(5,))[0]


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
@pytest.mark.parametrize("compression", [None, "FILE", "MESSAGE"])
def test_rosbag2_loads_by_directory_by_file_and_without_metadata(storage, compression):
    assert_loads_expected_signals(write_bag(Path("bag"), JOINTS, TOPICS, storage, compression))
    Path("bag/metadata.yaml").unlink()
    assert_loads_expected_signals("bag")
    assert_loads_expected_signals(next(Path("bag").iterdir()))


def test_ros1_bag_loads():
    assert_loads_expected_signals(write_bag(Path("ros1.bag"), JOINTS, TOPICS, "ROS1"))


def test_split_bag_loads_in_order_and_missing_file_is_refused():
    write_bag(Path("bag"), JOINTS, TOPICS)
    Path("bag/bag.mcap").unlink()
    for index in range(12):
        topics = {
            topic: [None if values is None else np.array_split(values, 12)[index] for values in fields]
            for topic, fields in TOPICS.items()
        }
        part_directory = write_bag(Path(f"part{index}"), JOINTS, topics, seed=index)
        shutil.move(part_directory / f"part{index}.mcap", f"bag/bag_{index}.mcap")
    assert_loads_expected_signals("bag")
    Path("bag/bag_11.mcap").unlink()
    with pytest.raises(InputError, match="is incomplete"):
        read_recordings("bag", JOINTS)


def test_ambiguous_topics_must_be_named():
    write_bag(Path("bag"), JOINTS, dict(zip(("/a", "/b"), TOPICS.values(), strict=True)))
    with pytest.raises(InputError, match=r"--target-topic; its JointState topics are: /a, /b"):
        read_recordings("bag", JOINTS)
    assert_loads_expected_signals("bag", state_topic="a", target_topic="/b")


def test_gaps_are_skipped_with_a_note():
    has_state = (TIME < 1) | (TIME > 1.3)
    has_target = (TIME < 2) | (TIME > 2.2)
    topics = {
        "/joint_states": (TIME[has_state], Q[has_state], None),
        "/joint_targets": (TIME[has_target], Q[has_target] + 0.01, None),
    }
    setting = read_gain_setting(write_bag(Path("bag"), JOINTS, topics))
    assert [window.time[-1] for window in setting.windows] == pytest.approx([0.9, 0.7, 0.7], abs=0.02)
    assert "skipped 2 gaps; 2.3 of 3.0 s are used" in setting.notes[0]
    assert "no velocities" in setting.notes[1]


@pytest.mark.parametrize(
    ("joints", "topics", "expected_error"),
    [
        (JOINTS, {}, "is empty"),
        (JOINTS[:6], dict.fromkeys(TOPICS, (TIME, Q[:, :6], None)), "lacks or repeats the joints fr3_joint7"),
        (list("abcdefg"), TOPICS, "lacks the joints"),
        (JOINTS, dict.fromkeys(TOPICS, (TIME, np.broadcast_to(Q[0], Q.shape), None)), "no motion"),
        (JOINTS, dict.fromkeys(TOPICS, (TIME, np.degrees(Q), None)), "must be in radians"),
        (JOINTS, {"/joint_states": (TIME, Q, None), "/desired": (TIME + 500, Q, None)}, "share no time"),
    ],
)
def test_unusable_bag_is_refused_with_its_cause(joints, topics, expected_error):
    with pytest.raises(InputError, match=expected_error):
        read_gain_setting(write_bag(Path("bag"), joints, topics))


def test_unknown_gains_and_truncated_bag_are_refused_without_output():
    write_bag(Path("bag"), JOINTS, TOPICS)
    assert "give --kp and --kd" in run_expecting_error("fit", "fr3", "bag", "--out", "fit")
    Path("bag/bag.mcap").write_bytes(Path("bag/bag.mcap").read_bytes()[:50_000])
    assert "mcap recover" in run_expecting_error("fit", "fr3", "bag", "--out", "fit", "--kp", 100, "--kd", 5)
    assert not Path("fit").exists()


@pytest.mark.parametrize(
    "convert_text",
    [
        lambda text: text,
        lambda text: text.replace(",", ";").replace(".", ","),
        lambda text: text.replace(",", "\t").upper().replace("\n", "\r\n"),
        lambda text: "\ufeffRun 4, left arm\n\n" + text.replace("\n", "\n,,\n", 3).replace("time", "Time (s)") + "\n\n",
    ],
    ids=["plain", "decimal comma", "tabs, upper case and CRLF", "BOM, title and blank rows"],
)
def test_csv_loads_in_common_dialects(convert_text):
    target = np.where(np.arange(600)[:, None] % 4, np.nan, Q + 0.5)
    path = write_csv(Path("a.csv"), JOINTS, TIME, target=target, position=Q, velocity=2 * Q)
    path.write_bytes(convert_text(path.read_text().replace("nan", "")).encode())
    assert_loads_expected_signals(path)


@pytest.mark.parametrize(
    ("corrupt_text", "expected_error"),
    [
        (lambda text: text.replace("fr3_joint3.target", "other"), "lacks the columns fr3_joint3.target"),
        (lambda text: text.replace("0.0050000", "soon", 1), "line 3"),
        (lambda text: text[:-40], "line 601"),
        (lambda text: text.partition("\n")[0], "is empty"),
        (lambda text: text + text.partition("\n")[2], "jumps back"),
    ],
)
def test_invalid_csv_is_refused_with_its_cause(corrupt_text, expected_error):
    path = write_csv(Path("a.csv"), JOINTS, TIME, position=Q, target=Q)
    path.write_text(corrupt_text(path.read_text()))
    with pytest.raises(InputError, match=expected_error):
        read_gain_setting(path)
