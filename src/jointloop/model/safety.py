"""The sections `safety`, `governor`, `calibration` and `payload` of a robot file.

Each class's `PER_JOINT` lists its fields that have one value per joint. Units are SI; for a prismatic joint, read
metres for radians and newtons for newton-metres.
"""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, SerializerFunctionWrapHandler, model_serializer

from jointloop.utils.arrays import NonNegativeVector, PositiveVector, Vector
from jointloop.utils.config import FrozenConfig


class Safety(FrozenConfig):
    """How the bridge starts and stops the robot, and the limits beyond which it faults.

    `docs/reference/formats.md` gives the default that each None stands for.
    """

    PER_JOINT: ClassVar = (
        "hold_kp",
        "hold_kd",
        "safe_kd",
        "rest_pose",
        "lower",
        "upper",
        "speed",
        "collision_torque",
    )

    safe_state: Literal["damp", "hold", "balance"] | None = None
    hold_kp: NonNegativeVector | None = None
    hold_kd: NonNegativeVector | None = None
    safe_kd: NonNegativeVector | None = None
    rest_pose: Vector | None = None
    ramp_speed: PositiveFloat = 0.5
    lower: Vector | None = None
    upper: Vector | None = None
    position_margin: NonNegativeFloat = 0.0
    speed: PositiveVector | None = None
    slew: PositiveFloat | None = None
    power_w: PositiveFloat | None = None
    tilt_rad: Annotated[float, Field(gt=0, le=3.2)] = 0.9
    collision_torque: PositiveVector | None = None
    collision_force_n: PositiveFloat = 40.0
    floor_m: float = 0.0
    """The table's height in the frame of the URDF's root. Zero stands for the surface that the base is mounted on."""
    contact_links: tuple[str, ...] = ()
    """Links that may touch the table and the base's fixed shapes, such as a tool that works on the table."""

    @model_serializer(mode="wrap")
    def _omit_empty_contact_links(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """A description that does not use the key keeps its bytes, and so a policy file keeps its digest."""
        content: dict[str, Any] = serialize(self)
        if not self.contact_links:
            content.pop("contact_links", None)
        return content


class Governor(FrozenConfig):
    """A torque bound that limits joint speed.

    The allowed speed is `share * min(velocity limit, sqrt(braking * distance to the position limit) - offset)`.
    """

    PER_JOINT: ClassVar = ("gain", "braking", "offset")

    gain: PositiveVector
    """The allowed torque per unit of speed below the allowed speed, in N m s/rad."""
    braking: PositiveVector | None = None
    offset: NonNegativeVector | None = None
    share: Annotated[float, Field(gt=0, le=1)]


class Calibration(FrozenConfig):
    """The actuator model from a fit: a joint applies the torque `strength * commanded torque - damping * dq`."""

    PER_JOINT: ClassVar = ("strength", "damping")

    strength: PositiveVector
    damping: Vector
    delay_s: Annotated[float, Field(ge=0, le=1)]
    """The delay of the PD target. The PD feedback is not delayed."""


class Payload(FrozenConfig):
    """A rigid body that is fixed to `link`, with its centre of mass `centre_m` in that link's frame."""

    link: str
    mass_kg: PositiveFloat
    centre_m: tuple[float, float, float]
    inertia: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    """The moments of inertia about the centre of mass, along the link's axes, in kg m²."""
