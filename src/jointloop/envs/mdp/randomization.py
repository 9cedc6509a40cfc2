"""Domain randomisation: the ranges of physical parameters, disturbances and sensor errors."""

from collections.abc import Mapping
from dataclasses import fields

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat

from jointloop.sim.interface import DomainParameters
from jointloop.utils.arrays import Array
from jointloop.utils.config import FrozenConfig

Range = tuple[float, float]
_NOISE_TABLE_ROWS = 2**14


class Randomisation(FrozenConfig):
    """Uniform ranges. The fields up to `delay_s` are sampled once for each environment, as its `DomainParameters`."""

    ground_friction: Range = (1.0, 1.0)
    restitution: Range = (0.0, 0.0)
    payload_kg: Range = (0.0, 0.0)
    com_shift_m: Range = (0.0, 0.0)
    motor_strength: Range = (1.0, 1.0)
    joint_friction: Range = (1.0, 1.0)
    joint_damping: Range = (0.0, 0.0)
    armature: Range = (1.0, 1.0)
    damper: Range = (1.0, 1.0)
    """The factor on the law's `kd`."""
    delay_s: Range = (0.0, 0.0)
    start_pose: Range = (0.0, 0.0)
    """The offset of each joint's initial position from `q0`."""
    start_speed: Range = (0.0, 0.0)
    """The initial velocity of each joint."""
    push_m_s: Range = (0.0, 0.0)
    """The velocity that a push adds to the base, along each horizontal axis."""
    load: Range = (0.0, 0.0)
    """The external torque on each joint, as a fraction of its effort limit. Each reset and push resamples it."""
    push_every_s: PositiveFloat = 10.0
    """The mean interval between pushes."""
    shove_m_s: NonNegativeFloat = 0.0
    """The speed of one push in a random direction, within 0.2 s of the episode's middle, to cover all gait phases."""
    noise: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    """The standard deviation of the white noise on each input, in its SI unit."""
    bias: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    """The standard deviation of a constant offset on each input, such as an encoder's zero or an IMU's mounting."""


def sample_domain_parameters(
    randomization: Randomisation, num_envs: int, joint_count: int, rng: np.random.Generator
) -> DomainParameters:
    """Sample the physical parameters of `num_envs` environments."""
    trailing_shapes = {
        "com_shift_m": (3,),
        "joint_friction": (1,),
        "joint_damping": (1,),
        "motor_strength": (joint_count,),
        "armature": (joint_count,),
        "damper": (joint_count,),
    }
    samples = {}
    for parameter in fields(DomainParameters):
        low, high = getattr(randomization, parameter.name)
        shape = (num_envs, *trailing_shapes.get(parameter.name, ()))
        samples[parameter.name] = rng.uniform(low, high, shape) if low < high else np.full(shape, low)
    return DomainParameters(**samples)


class SensorErrorModel:
    """Adds noise and bias to inputs. Each step takes a random window of one table, which is cheaper than sampling."""

    def __init__(
        self, randomization: Randomisation, input_sizes: Mapping[str, int], num_envs: int, rng: np.random.Generator
    ) -> None:
        self._num_envs = num_envs
        self._rng = rng
        self._noise_tables: dict[str, Array] = {}
        self._biases: dict[str, Array] = {}
        for name in sorted({*randomization.noise, *randomization.bias}):
            noise = rng.standard_normal((_NOISE_TABLE_ROWS + num_envs, input_sizes[name]), np.float32)
            bias = rng.standard_normal((num_envs, input_sizes[name]), np.float32)
            self._noise_tables[name] = noise * randomization.noise.get(name, 0.0)
            self._biases[name] = bias * randomization.bias.get(name, 0.0)

    def add_errors(self, true_inputs: Mapping[str, Array]) -> dict[str, Array]:
        """Return the inputs as the sensors measure them."""
        inputs = dict(true_inputs)
        first_rows = self._rng.integers(_NOISE_TABLE_ROWS, size=len(self._noise_tables))
        for (name, noise_table), first_row in zip(self._noise_tables.items(), first_rows, strict=True):
            inputs[name] = np.add(inputs[name], self._biases[name], order="C")
            inputs[name] += noise_table[first_row : first_row + self._num_envs]
        return inputs
