"""The action spaces of Eßer et al., and their conversion to the joint control law of one robot."""

from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from pydantic import field_validator

from jointloop.control.law import JointControlLaw
from jointloop.control.registry import ACTION_SPACES, ActionSpaceSpec
from jointloop.errors import InputError, join_names
from jointloop.model.joint_values import broadcast_to_joints
from jointloop.model.robot import Robot
from jointloop.utils.arrays import Array, Vector
from jointloop.utils.config import FrozenConfig

_MULTI_STEP_SCALE_FACTOR = 0.25
"""The default scale of a multi-step action, as a fraction of that of an absolute action."""
_MAX_TARGET_OFFSET_RAD = 1e7
"""A finite bound for a continuous joint's position target, which takes days to reach at full speed."""


class _JointCoefficients(NamedTuple):
    """One joint's entries in a `JointControlLaw`."""

    c1: float
    c2: float
    c3: float
    c4: float
    kp: float
    kd: float
    h_min: float
    h_max: float


class ActionSpace(FrozenConfig):
    """How a policy's actions become torques.

    `kp`, `kd` and `scale` take one value or one per joint, and default to the robot's.
    """

    name: str = "position"
    """A key of `ACTION_SPACES`, one such key per joint separated by commas, or the coefficients `c1,c2,c3,c4`."""
    kp: Vector | None = None
    kd: Vector | None = None
    scale: Vector | None = None
    hold_torque: bool = False
    """Whether the torque stays constant for a whole policy step, with no PD feedback between steps."""

    @field_validator("kp", "kd", "scale", mode="before")
    @classmethod
    def _wrap_scalar(cls, value: Any) -> Any:
        return (value,) if np.isscalar(value) else value

    def build_law(self, robot: Robot) -> JointControlLaw:
        """Return the law of this action space for `robot`, with the gains quantised as its hardware does."""
        coefficients = self._compute_coefficients(robot)
        if self.hold_torque:
            for key in ("kp", "kd"):
                coefficients[key] = coefficients[key] * ~robot.pd_joint_mask  # a gripper keeps its own controller
        return JointControlLaw.from_dict(
            coefficients | {"q0": robot.default_pose, "torque_limit": robot.limit("effort")}
        )

    def describe_adjustments(self, robot: Robot) -> list[str]:
        """Return one message for each given value that is ignored, and for each gain that quantisation changes."""
        target_types = set()
        if not self._parse_free_coefficients():
            target_types = {spec.target for spec in compress(self._parse_specs(robot), robot.pd_joint_mask)}
        is_used = {"kp": "position" in target_types, "kd": bool(target_types - {"torque"}), "scale": bool(target_types)}
        messages = [
            f"{key} is ignored: the action space {self.name} does not use it"
            for key in is_used
            if getattr(self, key) is not None and not is_used[key]
        ]

        requested = self._compute_coefficients(robot.changed(kp_step=0, kd_step=0))
        quantised = self._compute_coefficients(robot)
        for key, step in (("kp", robot.kp_step), ("kd", robot.kd_step)):
            pairs = zip(requested[key], quantised[key], strict=True)
            changes = sorted({f"{before:g} to {after:g}" for before, after in pairs if before != after})
            if changes and not self.hold_torque:
                messages.append(
                    f"{key} is rounded down from {join_names(changes)}: {robot.name} quantises it in steps of {step:g}"
                )
        return messages

    def _compute_coefficients(self, robot: Robot) -> dict[str, Array]:
        """Return the per-joint array of each field of `_JointCoefficients`."""
        if free_coefficients := self._parse_free_coefficients():
            rows = self._compute_free_rows(free_coefficients, robot)
        else:
            rows = self._compute_named_rows(robot)
        for index in np.flatnonzero(~robot.pd_joint_mask):
            # In every action space a gripper takes a position target, with its own gains.
            kp, kd = robot.kp[index], robot.kd[index]
            rows[index] = _JointCoefficients(-kp, -kd, robot.action_scale[index] * kp, 0.0, kp, kd, 0.0, 0.0)
        columns = np.array(rows).T + 0.0  # adding 0.0 turns -0.0 into 0.0
        return dict(zip(_JointCoefficients._fields, columns, strict=True))

    def _compute_free_rows(self, free_coefficients: Vector, robot: Robot) -> list[_JointCoefficients]:
        c1, c2, c3, c4 = free_coefficients
        if c1 > 0 or c2 > 0 or not (c3 or c4):
            raise InputError(
                f"free coefficients need c1 <= 0 and c2 <= 0, and c3 or c4 other than 0, not {self.name!r}"
            )
        kp, kd = -c1, -c2
        if not self.hold_torque:
            kp = float(_quantise_gain(kp, robot.kp_step))
            kd = float(_quantise_gain(kd, robot.kd_step))
        h_limits = robot.limit("effort") / abs(c4) if c4 else np.zeros(len(robot.joints))
        return [_JointCoefficients(-kp, -kd, c3, c4, kp, kd, -h_limit, h_limit) for h_limit in h_limits]

    def _compute_named_rows(self, robot: Robot) -> list[_JointCoefficients]:
        kp_values = _quantise_gain(self._resolve_values("kp", robot.kp, robot), robot.kp_step)
        kd_values = _quantise_gain(self._resolve_values("kd", robot.kd, robot), robot.kd_step)
        scales = self._resolve_values("scale", robot.action_scale, robot)
        q0 = np.array(robot.default_pose)
        lower_offsets = (robot.limit("lower") - q0).clip(-_MAX_TARGET_OFFSET_RAD, None)
        upper_offsets = (robot.limit("upper") - q0).clip(None, _MAX_TARGET_OFFSET_RAD)
        velocity_limits = robot.limit("velocity")

        rows = []
        for index, spec in enumerate(self._parse_specs(robot)):
            joint = robot.joints[index]
            kp = kp_values[index] if spec.target == "position" else 0.0
            kd = kd_values[index] if spec.target != "torque" else 0.0
            target_gain = {"position": kp, "velocity": kd, "torque": 1.0}[spec.target]
            if target_gain == 0:
                key = "kp" if spec.target == "position" else "kd"
                raise InputError(f"{key} of {joint} is 0 on the robot, so a {spec.target} target does nothing")

            is_multi_step = spec.relative_to == "target"
            is_one_step = spec.relative_to == "state"
            scale = scales[index]
            if self.scale is None:
                # A unit action gives the same torque in every space as in the robot's own position control.
                factor = 1.0 if spec.target == "position" else robot.kp[index] / target_gain
                if is_multi_step:
                    factor *= _MULTI_STEP_SCALE_FACTOR
                scale *= factor
            if scale == 0:
                raise InputError(f"the action scale of {joint} must be positive, not 0")

            c1 = 0.0 if is_one_step else -kp
            c2 = 0.0 if is_one_step and spec.target == "velocity" else -kd
            c3 = scale * target_gain
            if not is_multi_step:
                rows.append(_JointCoefficients(c1, c2, c3, 0.0, kp, kd, 0.0, 0.0))
                continue
            if spec.target == "position":
                lower, upper = lower_offsets[index], upper_offsets[index]
            else:
                lower, upper = -velocity_limits[index], velocity_limits[index]
            rows.append(_JointCoefficients(c1, c2, c3, c3, kp, kd, lower / scale, upper / scale))
        return rows

    def _parse_free_coefficients(self) -> Vector | None:
        """Return (c1, c2, c3, c4) if `name` consists of numbers, and otherwise None."""
        try:
            numbers = tuple(float(item) for item in self.name.split(","))
        except ValueError:
            return None
        if len(numbers) != 4 or not np.isfinite(numbers).all():
            raise InputError(f"free coefficients are four finite numbers c1,c2,c3,c4, not {self.name!r}")
        return numbers

    def _parse_specs(self, robot: Robot) -> tuple[ActionSpaceSpec, ...]:
        """Return the named action space of each joint."""
        specs = []
        for name in map(str.strip, self.name.split(",")):
            if name not in ACTION_SPACES:
                raise InputError(
                    f"unknown action space {name!r}; give c1,c2,c3,c4 or one of {join_names(ACTION_SPACES)}"
                )
            specs.append(ACTION_SPACES[name])
        return _broadcast_to_pd_joints("action space", specs, robot, [ACTION_SPACES["position"]] * len(robot.joints))

    def _resolve_values(self, key: str, defaults: Vector, robot: Robot) -> Array:
        """Return the field `key` with one value per joint, or `defaults` if it is not set."""
        overrides = getattr(self, key)
        values = np.array(defaults if overrides is None else _broadcast_to_pd_joints(key, overrides, robot, defaults))
        if (values < 0).any():
            raise InputError(f"{key} must not be negative, but has the value {values.min():g}")
        return values


def _broadcast_to_pd_joints[T](key: str, values: Sequence[T], robot: Robot, defaults: Sequence[T]) -> tuple[T, ...]:
    """Return one of `values` per joint. A gripper always gets its entry of `defaults`, so `values` may omit it."""
    joints = robot.joints if len(values) == len(robot.joints) else tuple(compress(robot.joints, robot.pd_joint_mask))
    try:
        values_by_joint = dict(zip(joints, broadcast_to_joints(values, joints), strict=True))
    except ValueError as error:
        raise InputError(f"{key}: {error}") from error
    if robot.gripper:
        values_by_joint[robot.gripper] = defaults[robot.joints.index(robot.gripper)]
    return tuple(values_by_joint[name] for name in robot.joints)


def _quantise_gain(gain: Array | float, step: float) -> Array:
    """Round `gain` down to a multiple of `step`, as the robot's wire format does. A `step` of 0 changes nothing."""
    return np.floor(np.asarray(gain) / step) * step if step else np.asarray(gain)
