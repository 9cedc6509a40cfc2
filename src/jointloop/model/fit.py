"""The fit file, which is the result of system identification. `docs/reference/formats.md` explains each key."""

import re
from itertools import compress
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, field_validator, model_validator

from jointloop.errors import InputError, join_names
from jointloop.model.robot import Robot
from jointloop.model.safety import Calibration
from jointloop.utils import files
from jointloop.utils.arrays import Array, NonNegativeVector, PositiveVector
from jointloop.utils.config import FrozenConfig

PER_JOINT_PARAMETERS = ("kp", "kd", "armature", "damping", "friction")
_NOTE_DIRECTORIES = re.compile(r"^[^:]*/(?=[^/:]+: )")
"""Matches the parent directories in a note of the form `RECORDING: TEXT`."""


class PdGains(FrozenConfig):
    """The proportional and derivative gain of each joint."""

    kp: PositiveVector
    kd: NonNegativeVector

    @property
    def sort_key(self) -> tuple[float, float]:
        """The key that orders gain settings from soft to stiff."""
        return sum(self.kp), sum(self.kd)

    @property
    def directory_name(self) -> str:
        """A name for this gain setting, made from the first joint's gains."""
        return f"kp{self.kp[0]:g}_kd{self.kd[0]:g}"


class FittedParameters(PdGains):
    """The identified model: effective PD gains, joint parameters and the delay of the target."""

    armature: NonNegativeVector
    damping: NonNegativeVector
    friction: NonNegativeVector
    delay_s: Annotated[float, Field(ge=0, le=1)]


class ResidualMetrics(FrozenConfig):
    """The root mean square differences between a simulated and a recorded trajectory."""

    model_config = ConfigDict(extra="ignore")

    position_rms: float
    velocity_rms: float


class Fit(FrozenConfig):
    """The content of `fit.json`. `gains` were commanded during the recording, and `parameters` were identified."""

    model_config = ConfigDict(extra="ignore")  # format 1 may gain keys

    format: Literal[1] = 1
    robot: str
    joints: tuple[str, ...]
    gains: PdGains
    parameters: FittedParameters
    error: dict[str, ResidualMetrics]
    any_gains: bool = False
    """Whether the fit spans several gain settings, so that the ratio of `parameters` to `gains` holds for any gains."""
    held: tuple[str, ...] = ()
    at_bound: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    made: dict[str, Any] = Field(default_factory=dict)

    @field_validator("made")
    @classmethod
    def _strip_recording_directories(cls, provenance: dict[str, Any]) -> dict[str, Any]:
        """Fit files of 0.1.0 have the recordings' paths as typed, which must not reach a policy file."""
        recordings = provenance.get("recordings")
        if not isinstance(recordings, list):
            return provenance
        return provenance | {"recordings": [Path(str(recording)).name for recording in recordings]}

    @field_validator("notes")
    @classmethod
    def _strip_note_directories(cls, notes: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(_NOTE_DIRECTORIES.sub("", note) for note in notes)

    @model_validator(mode="after")
    def _check_vector_lengths(self) -> Self:
        vectors = {"gains.kp": self.gains.kp, "gains.kd": self.gains.kd}
        vectors |= {f"parameters.{key}": getattr(self.parameters, key) for key in PER_JOINT_PARAMETERS}
        for key, vector in vectors.items():
            if len(vector) != len(self.joints):
                raise ValueError(f"{key} needs one value for each of `joints` ({len(self.joints)}), not {len(vector)}")
        return self

    def get_commanded_gains(self, robot: Robot) -> tuple[Array, Array]:
        """Return the recording's kp and kd in the order of `robot.joints`. Raise `InputError` for another robot."""
        pd_joints = compress(robot.joints, robot.pd_joint_mask)
        if self.robot != robot.name or sorted(self.joints) != sorted(pd_joints):
            raise InputError(
                f"the fit is for {self.robot} with the joints {join_names(self.joints)}, not for {robot.name}"
            )
        return self._get_joint_values(self.gains, "kp", robot), self._get_joint_values(self.gains, "kd", robot)

    def calibrate_robot(self, robot: Robot, kp: Array, kd: Array) -> Robot:
        """Return `robot` with the identified parameters, as it behaves when it is commanded with `kp` and `kd`."""
        recorded_kp, recorded_kd = self.get_commanded_gains(robot)
        # Wheels are recorded under position control, and are then driven by velocity or torque.
        drives_wheels = np.isinf(robot.limit("upper")).all() and not kp.any()
        if not (self.any_gains or drives_wheels or np.allclose((kp, kd), (recorded_kp, recorded_kd))):
            raise InputError(
                f"the fit holds only for position control at kp {_format_gains(recorded_kp)} and "
                f"kd {_format_gains(recorded_kd)}; record and fit other gains first"
            )

        parameters = {key: self._get_joint_values(self.parameters, key, robot) for key in PER_JOINT_PARAMETERS}
        fitted_kp = parameters.pop("kp")
        fitted_kd = parameters.pop("kd")
        strength = fitted_kp / recorded_kp
        if drives_wheels and not (self.any_gains or np.allclose(kd, recorded_kd)):
            passive_damping = np.maximum(fitted_kd - strength * recorded_kd, 0)  # does not scale with `kd`
            effective_kd = strength * kd + passive_damping
        else:
            effective_kd = fitted_kd * np.divide(kd, recorded_kd, out=np.ones_like(kd), where=recorded_kd > 0)
        calibration = {
            "strength": strength,
            "damping": effective_kd - strength * kd,
            "delay_s": self.parameters.delay_s,
        }
        return robot.changed(calibration=Calibration.parse(calibration, "the fit"), **parameters)

    def _get_joint_values(self, section: PdGains, key: str, robot: Robot) -> Array:
        """Return a field of `section` in the order of `robot.joints`. A gripper is not fitted, and keeps its value."""
        values = dict(zip(robot.joints, getattr(robot, key), strict=True))
        values |= zip(self.joints, getattr(section, key), strict=True)
        return np.array([values[name] for name in robot.joints])


def load_fit(path: str | Path) -> Fit:
    """Load a fit file, or the `fit.json` in the output directory of `jointloop fit`."""
    path = Path(path)
    if path.is_dir():
        path /= "fit.json"
    return Fit.parse(files.read_text(path, limit_mb=8), path)


def _format_gains(gains: Array) -> str:
    return join_names(f"{gain:g}" for gain in gains)
