"""The plan of a recording session, which is checked completely before the robot moves."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat, field_validator

from jointloop.bridge.preflight import make_loop_config
from jointloop.control.action_space import ActionSpace
from jointloop.control.law import JointControlLaw
from jointloop.drivers.registry import find_driver
from jointloop.errors import InputError, join_names
from jointloop.kinematics.collision.model import CollisionModel, build_collision_model
from jointloop.model.fit import PdGains
from jointloop.model.robot import Robot, load_robot
from jointloop.policy.file import Policy
from jointloop.recording.series import Series
from jointloop.sim.mujoco.clearance import MARGIN_M, ContactChecker, select_plane_contacts
from jointloop.sysid.excitation import (
    DEFAULT_DURATIONS_S,
    RATE_HZ,
    Signal,
    compute_default_amplitudes,
    generate_excitation,
)
from jointloop.sysid.excitation_policy import build_excitation_policy
from jointloop.sysid.parameters import ParameterVector
from jointloop.sysid.replay import COARSE_PHYSICS_HZ, ReplaySimulator
from jointloop.sysid.windows import Window
from jointloop.utils.arrays import Array, Vector, to_vector
from jointloop.utils.config import FrozenConfig

_MAX_SETTING_COUNT = 400
_RANGE_MARGIN_RAD = 0.05
_MAX_SPEED_FRACTION = 0.6
_PATH_RESOLUTION_RAD = 0.01
_MOTION_HINT = "lower --amplitude, or choose another --pose"
_TABLE_HINT = "the keep-out plane is the table, unless --keep-out or safety.floor_m gives another height"
_GAIN_HELP = "One value, or one per joint with commas between; spaces separate the values of a grid"


@dataclass(frozen=True)
class RecordingRun:
    """The excitation at one gain setting. `name` is the subdirectory of its bag in a grid."""

    name: str
    policy: Policy
    duration_s: float


class RecordingPlan(FrozenConfig):
    """The options of `record`. The field names are also the ROS parameters of `sysid_node`."""

    robot: str = Field(description="A built-in robot, or a robot's YAML file")
    driver: str = Field(description="The name of a driver; see `jointloop list`")
    out: str = Field(description="The output directory")
    address: str = Field(default="", description="The robot's IP address, or the topics driver's YAML file")
    namespace: str = Field(default="", description="The ROS namespace of the nodes")
    kp: tuple[Vector, ...] = Field(default=(), description=_GAIN_HELP)
    kd: tuple[Vector, ...] = Field(default=(), description=_GAIN_HELP)
    signal: Signal = Field(default="multisine", description="The excitation signal: multisine, chirp or sine")
    amplitude: PositiveFloat | None = Field(
        default=None, description="The peak offset of each joint; by default up to 0.15 rad"
    )
    seconds: Annotated[float, Field(ge=2, le=3600)] | None = Field(
        default=None, description="The duration of the excitation at each gain setting"
    )
    pose: Vector = Field(default=(), description="The centre of the motion; by default the robot's default pose")
    keep_out: Vector = Field(default=(), description="A height in the base's frame, or a plane nx,ny,nz,d")
    hanging: bool = Field(default=False, description="Confirms that a legged robot hangs, with its trunk fixed")
    arm: bool = Field(default=False, description="Move as soon as the checks pass; simulators always do")

    @field_validator("pose", "keep_out", mode="before")
    @classmethod
    def _parse_vector(cls, value: Any) -> Any:
        return str(value).split(",") if isinstance(value, str | int | float) else value

    @field_validator("kp", "kd", mode="before")
    @classmethod
    def _parse_gain_grid(cls, value: Any) -> Any:
        entries = str(value).split() if isinstance(value, str | int | float) else value
        return [cls._parse_vector(entry) for entry in entries]

    @cached_property
    def is_hardware(self) -> bool:
        return find_driver(self.driver).is_hardware

    @cached_property
    def description(self) -> Robot:
        """The robot as it is recorded: with a fixed base, and with the centre of the motion as its default pose."""
        robot = self._identification_model
        if robot.base == "floating" and self.is_hardware and not self.hanging:
            raise InputError(f"hang {robot.name} with its trunk fixed and its legs free, then confirm with --hanging")
        return robot.with_fixed_base().changed(default_pose=self.pose or robot.default_pose)

    def build_runs(self) -> list[RecordingRun]:
        """Return a run for each gain setting, from the softest to the stiffest, or raise if any motion is unsafe."""
        robot = self.description
        laws = self._build_laws()
        amplitude = self.amplitude or compute_default_amplitudes(robot)
        duration_s = self.seconds or DEFAULT_DURATIONS_S[self.signal]
        offsets = generate_excitation(self.signal, len(robot.joints), amplitude, duration_s)
        targets = robot.default_pose + offsets
        self._check_motion("the targets", targets)

        runs: dict[str, RecordingRun] = {}
        for number, gains in enumerate(sorted(laws, key=lambda gains: gains.sort_key), 1):
            policy = build_excitation_policy(robot, laws[gains], offsets)
            make_loop_config(policy, self.driver, self.address, self.namespace)  # for its checks
            name = gains.directory_name
            self._check_motion(f"the predicted motion at {name}", _predict_motion(robot, laws[gains], targets))
            if name in runs:
                name += f"_{number}"
            runs[name] = RecordingRun(name, policy, len(offsets) / RATE_HZ)
        if robot.safety.rest_pose:
            self.check_path(np.array(robot.safety.rest_pose), "the path to the rest pose")
        return list(runs.values())

    def check_path(self, pose: Array, label: str, end: Array | None = None) -> None:
        """Refuse a collision on the straight joint-space path from `pose` to `end`, which messages call `label`.

        By default `end` is the centre of the motion.
        """
        if end is None:
            end = np.array(self.description.default_pose)
        # The robot can be at `pose`, so links that overlap there only have oversized collision shapes.
        initial_contacts = self._contact_checker.find_link_contacts(pose)
        ignored_contacts = initial_contacts - select_plane_contacts(initial_contacts)
        path = np.linspace(pose, end, 2 + int(np.abs(pose - end).max() / _PATH_RESOLUTION_RAD))
        _require_no_contacts(label, self._contact_checker.find_link_contacts(path) - ignored_contacts)
        model = self._collision_model
        if model and (colliding_parts := model.find_path_collision(pose, end, slack_m=model.slack_m)):
            raise InputError(f"{label} would bring together {colliding_parts}; {_TABLE_HINT}")

    @cached_property
    def _identification_model(self) -> Robot:
        """The robot, in which a level keep-out plane replaces the table, also for the bridge's collision guard."""
        robot = load_robot(self.robot).get_identification_model()
        plane = self._keep_out_plane
        if plane is None or any(plane[:2]) or plane[2] < 0:
            return robot
        return robot.changed(safety=robot.safety.changed(floor_m=plane[3] / plane[2]))

    @cached_property
    def _contact_checker(self) -> ContactChecker:
        """The check of the URDF's own shapes against each other, and against the plane of `keep_out`."""
        return ContactChecker(self.description, self._keep_out_plane)

    @cached_property
    def _collision_model(self) -> CollisionModel | None:
        """The check of an arm against its table and against itself, which the bridge also runs while it moves."""
        return build_collision_model(self._identification_model)

    @property
    def _keep_out_plane(self) -> Vector | None:
        if not self.keep_out:
            return None
        plane = (0.0, 0.0, 1.0, *self.keep_out) if len(self.keep_out) == 1 else self.keep_out
        if len(plane) != 4 or not any(plane[:3]):
            raise InputError(
                f"keep_out is {list(self.keep_out)}; give a height, or nx,ny,nz,d with a nonzero normal for the "
                "allowed side nx x + ny y + nz z >= d"
            )
        return plane

    def _build_laws(self) -> dict[PdGains, JointControlLaw]:
        """Return the position control law of each distinct gain setting. A missing gain is the robot's default."""
        kp_values = self.kp or (None,)
        kd_values = self.kd or (None,)
        setting_count = len(kp_values) * len(kd_values)
        if setting_count > _MAX_SETTING_COUNT:
            raise InputError(f"kp and kd give {setting_count} settings; a grid has up to {_MAX_SETTING_COUNT} settings")
        laws = {}
        for kp, kd in product(kp_values, kd_values):
            law = ActionSpace(kp=kp, kd=kd, scale=(1.0,)).build_law(self.description)
            laws[PdGains(kp=to_vector(law.kp), kd=to_vector(law.kd))] = law
        return laws

    def _check_motion(self, label: str, poses: Array) -> None:
        """Refuse [step, joint] `poses` at `RATE_HZ` that approach a position or speed limit, or that collide."""
        robot = self.description
        margin = np.minimum(_RANGE_MARGIN_RAD, 0.05 * (robot.limit("upper") - robot.limit("lower")))
        lower = np.array(robot.safety.lower or robot.limit("lower")) + margin
        upper = np.array(robot.safety.upper or robot.limit("upper")) - margin
        speed_fractions = np.abs(np.diff(poses, axis=0)).max(axis=0) * RATE_HZ / robot.velocity_limits
        violations = {
            "to the end of its range": (poses.min(axis=0) < lower) | (poses.max(axis=0) > upper),
            f"beyond {_MAX_SPEED_FRACTION:.0%} of its speed limit": speed_fractions > _MAX_SPEED_FRACTION,
        }
        for violation, joint_mask in violations.items():
            if joint_mask.any():
                raise InputError(f"{label} would take {robot.joints[joint_mask.argmax()]} {violation}; {_MOTION_HINT}")
        _require_no_contacts(label, self._contact_checker.find_link_contacts(poses))
        model = self._collision_model
        if model and (colliding_parts := model.find_pose_collision(poses, MARGIN_M)):
            raise InputError(f"{label} would bring together {colliding_parts}; {_MOTION_HINT}; {_TABLE_HINT}")


def _require_no_contacts(label: str, contacts: set[tuple[str, str]]) -> None:
    if contacts:
        pairs = join_names(f"{first} and {second}" for first, second in sorted(contacts)[:3])
        raise InputError(f"{label} would bring together {pairs} (the plane's margin is {100 * MARGIN_M:g} cm)")


def _predict_motion(robot: Robot, law: JointControlLaw, targets: Array) -> Array:
    """Return the simulated positions. At soft gains they overshoot `targets`, and sag under gravity."""
    time = np.arange(len(targets)) / RATE_HZ
    window = Window(
        kp=law.kp,
        kd=law.kd,
        time=time,
        q=targets,
        dq=np.zeros_like(targets),
        has_measured_velocity=True,
        targets=Series(time, targets),
        fit_mask=np.ones(len(time), bool),
    )
    parameters = ParameterVector(robot)
    simulator = ReplaySimulator(robot, parameters, COARSE_PHYSICS_HZ, is_explicit=False)
    (states,) = simulator.simulate_windows(np.zeros((1, parameters.size)), [window])
    return states[0, :, 0]
