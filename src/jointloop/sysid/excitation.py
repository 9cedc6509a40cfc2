"""The excitation signals that `record` plays as position targets."""

from typing import Literal

import numpy as np

from jointloop.model.robot import Robot
from jointloop.utils.arrays import Array

Signal = Literal["multisine", "chirp", "sine"]

RATE_HZ = 50
DEFAULT_DURATIONS_S = {"multisine": 12.0, "chirp": 12.0, "sine": 4.0}
_MAX_DEFAULT_AMPLITUDE = 0.15
_REST_S = 0.5
_FADE_S = 0.5


def compute_default_amplitudes(robot: Robot) -> Array:
    """Return each joint's peak offset: 0.15 rad, or less for a joint with a short range or a low speed limit."""
    ranges = robot.limit("upper") - robot.limit("lower")
    return np.minimum(np.minimum(0.1 * ranges, 0.07 * robot.velocity_limits), _MAX_DEFAULT_AMPLITUDE)


def generate_excitation(signal: Signal, joint_count: int, amplitude: float | Array, duration_s: float) -> Array:
    """Return the offsets from the centre pose as [step, joint] at `RATE_HZ`, with a rest before and after them.

    The bridge blends in the gains during the first rest.
    """
    time = np.arange(round(duration_s * RATE_HZ))[:, None] / RATE_HZ
    envelope = np.sin(np.pi / 2 * (np.minimum(time, duration_s - time) / _FADE_S).clip(0, 1)) ** 2
    if signal == "sine":
        # Tune to Learn's signal: 0.5 Hz, all joints in phase. After whole seconds it ends at zero without fading.
        wave = np.sin(np.pi * time) * np.ones(joint_count)
        if duration_s % 1:
            wave *= envelope
    elif signal == "chirp":
        wave = _generate_chirp(time, joint_count, duration_s) * envelope
    else:
        wave = _generate_multisine(time, joint_count) * envelope
        wave /= np.abs(wave).max(axis=0)
    rest = np.zeros((round(_REST_S * RATE_HZ), joint_count))
    return np.vstack([rest, amplitude * wave, rest])


def _generate_chirp(time: Array, joint_count: int, duration_s: float) -> Array:
    """Return an exponential sweep from 0.2 to 3 Hz, whose peak speed is constant above 0.6 Hz."""
    frequency_hz = 0.2 * 15 ** (time / duration_s)
    phase = 2 * np.pi * (np.cumsum(frequency_hz)[:, None] / RATE_HZ + 0.38 * np.arange(joint_count))
    return np.sin(phase) * np.minimum(1, 0.6 / frequency_hz)


def _generate_multisine(time: Array, joint_count: int) -> Array:
    """Return sums of six sines. The frequencies differ by joint, so that neighbours' inertias can be separated."""
    generator = np.random.default_rng(0)
    joint_factors = 1.15 ** generator.permutation(np.linspace(-1, 1, joint_count))
    frequencies_hz = np.geomspace(0.2, 2.6, 6)[:, None] * joint_factors
    phases = generator.random(frequencies_hz.shape)
    components = np.sin(2 * np.pi * (time[:, :, None] * frequencies_hz + phases)) / frequencies_hz**0.7
    return components.sum(axis=1)
