"""The joint control law. Training, the policy graph and the bridge all use this one definition.

    tau = c1 (q_k - q0) + c2 dq_k + c3 a_k + c4 h_k - kp (q - q_k) - kd (dq - dq_k)

The index k marks values at the last policy step: the state `q_k`, `dq_k`, the action `a_k`, and the integrator `h_k`,
which is the sum of the earlier actions. Between policy steps the law is `tau = u - kp q - kd dq`, with a constant
feedforward term `u`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from jointloop.errors import InputError, join_names
from jointloop.utils.arrays import Array


@dataclass(frozen=True, eq=False)
class JointControlLaw:
    """The law's coefficients, with one value per joint in every field. States may have leading batch axes."""

    c1: Array
    c2: Array
    c3: Array
    c4: Array
    kp: Array
    kd: Array
    q0: Array
    h_min: Array
    h_max: Array
    torque_limit: Array

    @classmethod
    def from_dict(cls, coefficients: Mapping[str, Any]) -> Self:
        """Validate and convert a mapping from field names to sequences, as a policy file stores it."""
        names = [field.name for field in fields(cls)]
        if sorted(coefficients) != sorted(names):
            raise InputError(f"law must have exactly the keys {join_names(names)}, not {join_names(coefficients)}")
        law = cls(**{name: np.array(coefficients[name], float) for name in names})
        for name in names:
            values = getattr(law, name)
            if values.shape != law.q0.shape or not np.isfinite(values).all():
                raise InputError(
                    f"law.{name} must have one finite number per joint ({law.q0.size} in law.q0), not {values.tolist()}"
                )
        conditions = {
            "kp >= 0": law.kp >= 0,
            "kd >= 0": law.kd >= 0,
            "torque_limit > 0": law.torque_limit > 0,
            "h_min <= h_max": law.h_min <= law.h_max,
        }
        for condition, is_met in conditions.items():
            if not is_met.all():
                raise InputError(f"law needs {condition}, which fails at joint index {is_met.argmin()}")
        return law

    def to_dict(self) -> dict[str, list[float]]:
        return {field.name: getattr(self, field.name).tolist() for field in fields(self)}

    @cached_property
    def is_multi_step(self) -> bool:
        """Whether the torque of any joint depends on the integrator `h`."""
        return bool(self.c4.any())

    @property
    def action_scale(self) -> Array:
        """The change of each joint's position, velocity or torque target for a unit action."""
        target_gain = np.select([self.kp > 0, self.kd > 0], [self.kp, self.kd], default=1.0)
        return self.c3 / target_gain

    def get_target_types(self) -> list[str]:
        """Return the command interface that each joint's own servo needs, if it is to run this law."""
        target_types = []
        for kp, kd in zip(self.kp, self.kd, strict=True):
            if kp:
                target_types.append("position")
            elif kd:
                target_types.append("velocity")
            else:
                target_types.append("torque")
        return target_types

    def start(self, q: Any, dq: Any) -> Any:
        """Return the initial integrator `h` for a bumpless transfer at `q`, `dq`, which may be graph symbols."""
        negative_inverse_c4 = np.divide(-1.0, self.c4, out=np.zeros_like(self.c4), where=self.c4 != 0)
        h = (self.c1 * (q - self.q0) + self.c2 * dq) * negative_inverse_c4
        return h.clip(self.h_min, self.h_max) * (self.c4 != 0)

    def advance(self, h: Any, action: Any) -> Any:
        """Return the integrator `h` after one policy step, on arrays or graph symbols."""
        return (h + action).clip(self.h_min, self.h_max)

    def drive(self, q_k: Array, dq_k: Array, action: Array, h: Array) -> Array:
        """Return the feedforward term `u` of one policy step, from the state that the policy observed."""
        u: Array = self.c3 * action + self._feedforward_offset
        for coefficient, value in zip(self._state_coefficients, (q_k, dq_k, h), strict=True):
            if coefficient is not None:
                u += coefficient * value
        return u

    def torque(self, u: Array, q: Array, dq: Array) -> Array:
        """Return the torque of one control cycle, clipped to `torque_limit`."""
        return compute_pd_torque(u, self.kp, self.kd, q, dq).clip(-self.torque_limit, self.torque_limit)

    @cached_property
    def _feedforward_offset(self) -> Array:
        return -self.c1 * self.q0

    @cached_property
    def _state_coefficients(self) -> list[Array | None]:
        """The factors of `q_k`, `dq_k` and `h` in `u`. None marks a zero factor, as all are in position control."""
        return [factor if factor.any() else None for factor in (self.c1 + self.kp, self.c2 + self.kd, self.c4)]


def compute_pd_torque(u: Array, kp: Array, kd: Array, q: Array, dq: Array) -> Array:
    """Return the unclipped torque of a PD controller with the feedforward term `u`."""
    torque: Array = u - kp * q - kd * dq
    return torque


def compute_pd_targets(u: Array, kp: Array, kd: Array) -> tuple[Array, Array, Array]:
    """Split `u` into the position, velocity and torque targets of a PD servo.

    Each joint uses the first of the three that its gains allow, and zero for the others.
    """
    uses_position = kp > 0
    uses_velocity = (kp == 0) & (kd > 0)
    position = np.divide(u, kp, out=np.zeros_like(u), where=uses_position)
    velocity = np.divide(u, kd, out=np.zeros_like(u), where=uses_velocity)
    return position, velocity, np.where(uses_position | uses_velocity, 0.0, u)
