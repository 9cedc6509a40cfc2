"""The built-in reward, metric and termination terms that `jointloop.api.terms` exports.

`has_fallen`, `swing_height` and `trunk_height` need a task with a gait. `docs/reference/terms.md` lists all terms.
"""

from jointloop.envs.mdp.rewards import (
    action_change,
    alive,
    bad_orientation,
    compute_overspeed,
    effort_change,
    foot_load,
    foot_slip,
    joint_acceleration,
    joint_travel,
    joint_vel_limits,
    landing_speed,
    near_speed_limit,
    pose,
    power,
    roll_pitch_rate,
    speed_error,
    speed_tracking,
    tilt,
    torque_change,
    vertical_speed,
    vibration,
    yaw_error,
    yaw_tracking,
)
from jointloop.tasks.locomotion.rewards import has_fallen, swing_height, trunk_height

__all__ = [
    "action_change", "alive", "bad_orientation", "compute_overspeed", "effort_change", "foot_load", "foot_slip",
    "has_fallen", "joint_acceleration", "joint_travel", "joint_vel_limits", "landing_speed", "near_speed_limit", "pose",
    "power", "roll_pitch_rate", "speed_error", "speed_tracking", "swing_height", "tilt", "torque_change",
    "trunk_height", "vertical_speed", "vibration", "yaw_error", "yaw_tracking",
]  # fmt: skip
