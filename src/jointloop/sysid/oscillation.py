"""Detect sustained oscillation above about 10 Hz, which indicates a control loop that is close to instability."""

from itertools import compress

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from jointloop.model.robot import Robot
from jointloop.utils.arrays import Array

_MOVING_AVERAGE_S = 0.06
_BLOCK_S = 0.2
_MIN_BLOCK_COUNT = 3
"""The number of consecutive blocks that must exceed a threshold. The transient of one step is shorter."""
DETECTION_WINDOW_S = _MOVING_AVERAGE_S + _BLOCK_S * _MIN_BLOCK_COUNT
"""The shortest signal in which an oscillation can be detected."""
_SPEED_LIMIT_FRACTION = 0.03
_EFFORT_LIMIT_FRACTION = 0.1


def find_oscillating_joints(robot: Robot, rate_hz: float, dq: Array, torque: Array) -> list[str]:
    """Return the joints whose high-pass filtered `dq` or `torque`, as [sample, joint], stays above its threshold."""
    filter_size = max(3, round(_MOVING_AVERAGE_S * rate_hz) | 1)  # odd, so that the average is centred
    block_size = max(1, round(_BLOCK_S * rate_hz))
    block_count = (len(dq) - filter_size + 1) // block_size
    if block_count < _MIN_BLOCK_COUNT:
        return []

    def compute_block_rms(values: Array) -> Array:
        sums = np.cumsum(np.vstack([np.zeros_like(values[0]), values]), axis=0)
        moving_average = (sums[filter_size:] - sums[:-filter_size]) / filter_size
        sample_count = block_count * block_size
        high_pass = values[filter_size // 2 :][:sample_count] - moving_average[:sample_count]
        return np.sqrt(np.square(high_pass).reshape(block_count, block_size, -1).mean(axis=1))

    exceeds_threshold = compute_block_rms(dq) > _SPEED_LIMIT_FRACTION * robot.limit("velocity")
    exceeds_threshold |= compute_block_rms(torque) > _EFFORT_LIMIT_FRACTION * robot.limit("effort")
    is_sustained: Array = sliding_window_view(exceeds_threshold, _MIN_BLOCK_COUNT, axis=0).all(axis=2).any(axis=0)
    return list(compress(robot.joints, is_sustained))
