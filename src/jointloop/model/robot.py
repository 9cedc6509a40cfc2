"""A robot's description: its URDF, and the gains, sensors and limits that a URDF has no field for."""

from collections import Counter
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, ValidationInfo, field_validator, model_validator

from jointloop.errors import InputError, join_names
from jointloop.model.joint_values import broadcast_to_joints
from jointloop.model.registry import ROBOTS
from jointloop.model.safety import Calibration, Governor, Payload, Safety
from jointloop.model.urdf import Mimic, UrdfStructure, lock_joints, merge_urdfs, read_structure
from jointloop.utils import files
from jointloop.utils.arrays import Array, NonNegativeVector, Vector
from jointloop.utils.config import FrozenConfig

Sensor = Literal["joint_pos", "joint_vel", "gravity", "ang_vel", "lin_vel"]
SENSORS: tuple[str, ...] = get_args(Sensor)
TargetType = Literal["position", "velocity", "torque"]
PER_JOINT_FIELDS = ("default_pose", "kp", "kd", "action_scale", "armature", "damping", "friction")
_SECTION_PER_JOINT_FIELDS = {
    "safety": Safety.PER_JOINT,
    "governor": Governor.PER_JOINT,
    "calibration": Calibration.PER_JOINT,
}


class Symmetry(FrozenConfig):
    """The left-right symmetry: pairs of substrings that swap in joint names, and patterns of joints that flip sign."""

    swap: tuple[tuple[str, str], ...]
    flip: tuple[str, ...] = ()


class Robot(FrozenConfig):
    """A robot file, as `docs/reference/formats.md` defines it. Per-joint fields are in the order of `joints`."""

    format: Literal[1] = 1
    name: str
    note: str = ""
    urdf: str = Field(repr=False)
    base: Literal["floating", "fixed"]
    joints: Annotated[tuple[str, ...], Field(min_length=1, max_length=256)]
    locked: dict[str, float] = Field(default_factory=dict)
    passive: tuple[str, ...] = ()
    gripper: str | None = None
    default_pose: Vector
    kp: NonNegativeVector
    kd: NonNegativeVector
    action_scale: tuple[PositiveFloat, ...]
    armature: NonNegativeVector
    damping: NonNegativeVector
    friction: NonNegativeVector
    kp_step: NonNegativeFloat = 0.0
    kd_step: NonNegativeFloat = 0.0
    control_hz: Annotated[float, Field(gt=0, le=10_000)] = 1000.0
    sensors: tuple[Sensor, ...] = ("joint_pos", "joint_vel")
    feet: tuple[str, ...] = ()
    casters: tuple[str, ...] = ()
    symmetry: Symmetry | None = None
    accepts: tuple[TargetType, ...] = ("position", "velocity", "torque")
    cancels_gravity: bool = False
    torque_slew: PositiveFloat | None = None
    loop_delay_s: Annotated[float, Field(ge=0, le=0.05)] = 0.0
    calibration: Calibration | None = None
    governor: Governor | None = None
    payload: Payload | None = None
    safety: Safety = Safety()

    @field_validator(*PER_JOINT_FIELDS, mode="before")
    @classmethod
    def _broadcast_field(cls, value: Any, info: ValidationInfo) -> Any:
        if "joints" not in info.data:  # `joints` is invalid, and pydantic reports that
            return ()
        return broadcast_to_joints(value, info.data["joints"])

    @field_validator(*_SECTION_PER_JOINT_FIELDS, mode="before")
    @classmethod
    def _broadcast_section(cls, section: Any, info: ValidationInfo) -> Any:
        if not isinstance(section, dict) or "joints" not in info.data:
            return section
        section = dict(section)
        for key in _SECTION_PER_JOINT_FIELDS[str(info.field_name)]:
            if section.get(key) is None:
                continue
            try:
                section[key] = broadcast_to_joints(section[key], info.data["joints"])
            except ValueError as error:
                raise ValueError(f"{key}: {error}") from error
        return section

    @model_validator(mode="after")
    def _validate_against_urdf(self) -> Self:
        self._check_names()
        limits = self.structure.joints
        for name, position in zip(self.joints, self.default_pose, strict=True):
            lower, upper = limits[name].lower, limits[name].upper
            if not lower <= position <= upper:
                raise ValueError(f"default_pose of {name} is outside {lower} to {upper}, at {position}")
        if self.payload and self.payload.link not in self.structure.links:
            raise ValueError(f"payload.link {self.payload.link!r} is not a URDF link")
        if self.gripper and not (self.gripper in self.joints and np.isfinite(limits[self.gripper].upper)):
            raise ValueError(f"gripper: {self.gripper!r} must be one of `joints`, and have position limits")
        if self.symmetry:
            self.get_mirror_map()  # raises if `symmetry.swap` is invalid
        return self

    def _check_names(self) -> None:
        urdf_joints, urdf_links = self.structure.joints, self.structure.links
        declared_joints = self.joints + self.passive
        invalid_names = {
            "joints listed twice": [name for name, count in Counter(declared_joints).items() if count > 1],
            "joints that do not move in the URDF": [name for name in declared_joints if name not in urdf_joints],
            "URDF joints missing from `joints`": [name for name in urdf_joints if name not in declared_joints],
            "passive joints that mimic no actuated joint": [
                name for name, mimic in self.mimic_joints.items() if mimic.source_joint not in self.joints
            ],
            "feet that are not URDF links": [name for name in self.feet if name not in urdf_links],
            "casters that are not URDF links": [name for name in self.casters if name not in urdf_links],
        }
        for problem, names in invalid_names.items():
            if names:
                raise ValueError(f"{problem}: {join_names(names)}")

    @cached_property
    def locked_urdf(self) -> str:
        """The URDF with the `locked` joints made fixed. Every kinematic and simulation model is built from it."""
        return lock_joints(self.urdf, self.locked) if self.locked else self.urdf

    @cached_property
    def structure(self) -> UrdfStructure:
        """The link names, joint limits and mimic relations of `locked_urdf`."""
        return read_structure(self.locked_urdf)

    @cached_property
    def mimic_joints(self) -> dict[str, Mimic]:
        """The passive joints that have a `<mimic>` tag, by name."""
        return {name: mimic for name, mimic in self.structure.mimics.items() if name in self.passive}

    @cached_property
    def pd_joint_mask(self) -> Array:
        """True for each joint whose PD loop the joint law closes: all but a gripper, which has its own controller."""
        return np.array([name != self.gripper for name in self.joints])

    def limit(self, kind: Literal["lower", "upper", "effort", "velocity"]) -> Array:
        """Return one attribute of the URDF's `<limit>` for each joint."""
        return np.array([getattr(self.structure.joints[name], kind) for name in self.joints])

    @property
    def velocity_limits(self) -> Array:
        """The joint speeds above which the bridge faults: `safety.speed`, or else the URDF's limits."""
        return np.array(self.safety.speed or self.limit("velocity"))

    @property
    def safe_state(self) -> Literal["damp", "hold", "balance"]:
        """What the bridge does after a fault. By default it damps a floating robot and holds a fixed one."""
        if self.safety.safe_state:
            return self.safety.safe_state
        return "damp" if self.base == "floating" else "hold"

    @property
    def safe_kd(self) -> Array:
        """The damping gains of the safe state `damp`."""
        return np.array(self.safety.safe_kd or self.safety.hold_kd or self.kd)

    @property
    def target_delay_s(self) -> float:
        """The fitted delay of the PD target, or zero without a calibration."""
        return self.calibration.delay_s if self.calibration else 0.0

    @property
    def display_name(self) -> str:
        """The name, followed by the note if there is one."""
        return f"{self.name} ({self.note})" if self.note else self.name

    def with_joint_order(self, joints: tuple[str, ...]) -> Self:
        """Return a copy whose per-joint values are in the order of `joints`."""
        if sorted(joints) != sorted(self.joints):
            raise InputError(f"joints must name each joint of {self.name} once: {join_names(self.joints)}")
        return self._select_joints(joints)

    def with_fixed_base(self) -> Self:
        """Return a copy whose base is fixed, as on a stand for system identification."""
        safe_state = "damp" if self.safe_state == "balance" else self.safe_state
        return self.changed(base="fixed", safety=self.safety.changed(safe_state=safe_state))

    def get_identification_model(self) -> Self:
        """Return the robot that `record` moves and `fit` models. Its gripper is locked, and counts as a load."""
        if free_joints := [name for name in self.passive if name not in self.mimic_joints]:
            raise InputError(f"a fit cannot model passive joints, and {self.name} has {join_names(free_joints)}")
        if not self.gripper:
            return self
        gripper_position = self.default_pose[self.joints.index(self.gripper)]
        finger_positions = {
            name: mimic.offset + mimic.multiplier * gripper_position
            for name, mimic in self.mimic_joints.items()
            if mimic.source_joint == self.gripper
        }
        return self._select_joints(
            tuple(name for name in self.joints if name != self.gripper),
            locked=self.locked | finger_positions | {self.gripper: gripper_position},
            passive=tuple(name for name in self.passive if name not in finger_positions),
            gripper=None,
        )

    def get_mirror_map(self) -> tuple[Array, Array]:
        """Return the arrays (index, sign) for which `sign * q[index]` is the left-right mirror image of `q`."""
        if self.symmetry is None:
            raise InputError(f"the robot {self.name!r} declares no symmetry")
        swaps = [*self.symmetry.swap, *((right, left) for left, right in self.symmetry.swap)]
        swaps.sort(key=lambda swap: -len(swap[0]))  # longest first, so that `joint1` does not match `joint10`
        mirror_joints = [_apply_first_swap(name, swaps) for name in self.joints]
        if sorted(mirror_joints) != sorted(self.joints):
            raise ValueError("symmetry.swap does not map the joints onto each other")
        is_flipped = [any(fnmatchcase(name, pattern) for pattern in self.symmetry.flip) for name in self.joints]
        return np.array([self.joints.index(name) for name in mirror_joints]), np.where(is_flipped, -1.0, 1.0)

    def _select_joints(self, joints: tuple[str, ...], **changes: Any) -> Self:
        """Return a copy with the per-joint values of `joints` only, in that order, and with `changes` applied."""
        indices = [self.joints.index(name) for name in joints]
        fields = _select_joint_values(self, PER_JOINT_FIELDS, indices)
        for section_name, keys in _SECTION_PER_JOINT_FIELDS.items():
            if section := getattr(self, section_name):
                fields[section_name] = section.changed(**_select_joint_values(section, keys, indices))
        return self.changed(joints=joints, **fields, **changes)


def load_robot(robot: str | Path, directory: Path = Path()) -> Robot:
    """Load a shipped robot by its name, or a robot file by its path relative to `directory`."""
    return _load_robot(robot, directory, attachment_paths=())


def _load_robot(robot: str | Path, directory: Path, attachment_paths: tuple[Path, ...]) -> Robot:
    """`attachment_paths` are the files whose `mounted_on` led here, and detect a cycle."""
    path = files.PACKAGE_DIRECTORY / "config" / "robots" / f"{robot}.yaml" if robot in ROBOTS else directory / robot
    if not path.exists():
        raise InputError(f"unknown robot {str(robot)!r}; give a YAML file or one of {join_names(ROBOTS)}")
    content = files.read_yaml(path)
    if not isinstance(content.get("urdf"), str):
        raise InputError(f"{path}: urdf: give the URDF's path, relative to this file, not {content.get('urdf')!r}")
    content["urdf"] = files.read_text(path.parent / content["urdf"], limit_mb=8)
    mounted_on = content.pop("mounted_on", None)
    if mounted_on is not None:
        if path.resolve() in attachment_paths:
            raise InputError(f"{path}: mounted_on {mounted_on!r} leads back to this file")
        base_robot = _load_robot(str(mounted_on), path.parent, (*attachment_paths, path.resolve()))
        content = _mount_attachment(content, base_robot, path)
    return Robot.parse(content, path)


def _mount_attachment(attachment: dict[str, Any], base_robot: Robot, path: Path) -> dict[str, Any]:
    """Merge the robot file at `path` into `base_robot`. Joints and per-joint values are appended; others replace."""
    joints = attachment.get("joints")
    if not (isinstance(joints, list) and all(isinstance(name, str) for name in joints)):
        raise InputError(f"{path}: joints: expected the names of the joints that this file adds, not {joints!r}")

    def merge_section(base_section: dict[str, Any], section: Any, per_joint_keys: tuple[str, ...]) -> dict[str, Any]:
        if not isinstance(section, dict):
            raise InputError(f"{path}: expected keys and values, not {section!r}")
        merged = base_section | section
        for key in per_joint_keys:
            if merged.get(key) is None:
                continue
            if not base_section[key]:
                raise InputError(f"{path}: {key}: {base_robot.name} has no values for this key to append to")
            try:
                merged[key] = (*base_section[key], *broadcast_to_joints(section.get(key, {}), tuple(joints)))
            except ValueError as error:
                raise InputError(f"{path}: {key}: {error}") from error
        return merged

    base_content = base_robot.model_dump()
    content = merge_section(base_content, attachment, PER_JOINT_FIELDS)
    for section_name, keys in _SECTION_PER_JOINT_FIELDS.items():
        if base_content[section_name]:
            content[section_name] = merge_section(base_content[section_name], attachment.get(section_name, {}), keys)
    content["urdf"] = merge_urdfs(base_robot.urdf, attachment["urdf"])
    content["joints"] = [*base_robot.joints, *joints]
    return content


def _select_joint_values(config: FrozenConfig, keys: tuple[str, ...], indices: list[int]) -> dict[str, Any]:
    fields = {key: getattr(config, key) for key in keys}
    return {key: [values[index] for index in indices] for key, values in fields.items() if values is not None}


def _apply_first_swap(name: str, swaps: list[tuple[str, str]]) -> str:
    for old, new in swaps:
        if old in name:
            return name.replace(old, new, 1)
    return name
