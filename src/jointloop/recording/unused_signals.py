"""Find the signals in a demonstration that a policy would need, but that `retarget` and `clone` cannot use."""

import math
import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from jointloop.errors import InputError
from jointloop.model.robot import Robot
from jointloop.recording.bag_reader import BagReader

_CAMERA_TYPE_PATTERN = re.compile(r"Image|PointCloud|Video|FFMPEGPacket|theora")
_CAMERA_NAME_PATTERN = re.compile(r"camera|image|(?<![a-z])(cam|rgb)(?![a-z])", re.IGNORECASE)
GRIPPER_NAME_PATTERN = re.compile(r"gripper|finger|robotiq|suction|(?<![a-z])(hand|jaw)(?![a-z])", re.IGNORECASE)
_JOINT_COLUMN_PATTERN = re.compile(r"(.+?)[\W_]+(position|pos|q|target|velocity|effort)\W*", re.IGNORECASE)
_MAX_LISTED_COUNT = 12
_MAX_LOCKED_MOTION = 0.005
"""The largest motion of a locked joint, in rad or m. It is three steps of a 12-bit encoder."""


def find_unused_topics(topic_types: Mapping[str, str], robot: Robot) -> dict[str, str]:
    """Return the camera and gripper topics among the unread `topic_types`, each with its category."""
    signals = {}
    for topic, message_type in topic_types.items():
        has_gripper_name = GRIPPER_NAME_PATTERN.search(f"{topic} {message_type}")
        if _CAMERA_TYPE_PATTERN.search(message_type):
            signals[topic] = "camera"
        elif has_gripper_name and not robot.gripper and "Camera" not in message_type:
            signals[topic] = "gripper"
    return signals


def find_unused_joints(names: Iterable[str], robot: Robot) -> dict[str, str]:
    """Return those of the recorded joint `names` that the description of `robot` does not have."""
    known_joints = {*robot.joints, *robot.passive}
    unknown_names = [name for name in names if name not in known_joints and not _is_locked(name, robot)]
    return {name: "gripper" if GRIPPER_NAME_PATTERN.search(name) else "joint" for name in unknown_names}


def find_moving_locked_joints(bag: BagReader, topics: Collection[str], robot: Robot) -> dict[str, str]:
    """Return the joints that `robot` locks, as `new-robot` does a gripper's, but that move on JointState `topics`."""
    if not (robot.locked and topics):
        return {}
    first_positions: dict[tuple[str, str], float] = {}
    moving_names: dict[str, None] = {}
    for topic, _, message in bag.read_messages(set(topics)):
        for name, position in zip(message.name, message.position.tolist(), strict=False):
            if math.isnan(position):
                continue
            if abs(position - first_positions.setdefault((topic, name), position)) > _MAX_LOCKED_MOTION:
                moving_names[name] = None
    return {name: "locked but moving joint" for name in moving_names if _is_locked(name, robot)}


def _is_locked(name: str, robot: Robot) -> bool:
    return name in robot.locked or any(fnmatchcase(name, pattern) for pattern in robot.locked)


def find_unused_columns(titles: Collection[str], robot: Robot) -> dict[str, str]:
    """Return the cameras, grippers and other commanded joints among the unread column `titles` of a CSV file."""
    known_joints = sorted((*robot.joints, *robot.passive), key=len, reverse=True)
    known_names = re.compile("|".join(map(re.escape, known_joints)), re.IGNORECASE)
    signals = {}
    for title in titles:
        match = _JOINT_COLUMN_PATTERN.fullmatch(title)
        # A joint named hand_roll is no gripper, but beside a joint named wrist, wrist_camera is a camera.
        remainder = known_names.sub(lambda name: " " if len(name[0]) > 2 else name[0], title)
        if _CAMERA_NAME_PATTERN.search(remainder):
            signals[title] = "camera"
        elif GRIPPER_NAME_PATTERN.search(remainder):
            signals[match[1] if match else title] = "gripper"
        elif match and match[2].casefold() == "target" and remainder == title and match[1] not in known_joints:
            signals[match[1]] = "joint"
    return signals


def require_ignored(source: str, signals: Mapping[str, str], patterns: Sequence[str]) -> None:
    """Refuse unless each of `signals`, a name with its category, matches one of the `patterns` given to --ignore."""
    names = [name for name in signals if not any(_matches_pattern(name, pattern) for pattern in patterns)]
    if not names:
        return
    listed_names = names[:_MAX_LISTED_COUNT]
    descriptions = ", ".join(f"the {signals[name]} {name}" for name in listed_names)
    if len(names) > len(listed_names):
        descriptions += f" and {len(names) - len(listed_names)} more"
    options = " ".join(f"--ignore {shlex.quote(name)}" for name in listed_names)
    raise InputError(
        f"{source} has {descriptions}, which a policy would neither observe nor command. Cameras are not supported, "
        f"and a gripper must be one of `joints` in the robot's file. To continue without them, give {options}"
    )


def _matches_pattern(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name.lstrip("/"), pattern.lstrip("/"))
