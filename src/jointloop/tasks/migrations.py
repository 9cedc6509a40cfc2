"""Conversion of the reward names that earlier releases stored in runs and studies."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jointloop.envs.task import Task

RENAMED_REWARDS: Mapping[str, tuple[str, ...]] = {
    "bonuses": ("opening_bonus",),
    "carriage": ("upright_posture",),
    "closeness": ("handle_proximity",),
    "fell": ("has_fallen",),
    "hand_near": ("hand_proximity",),
    "haste": ("joint_vel_limits",),
    "held_loosely": ("pose_tracking_coarse",),
    "held_tightly": ("pose_tracking_fine",),
    "lean": ("roll_pitch_error",),
    "lined_up": ("hand_alignment",),
    "mean_miss": ("mean_goal_error",),
    "pulled": ("drawer_progress",),
    "restless": ("joint_vel_near_goal", "base_speed"),
    "shut_on_nothing": ("empty_grasp",),
    "squeezing": ("grasp_closure",),
    "straddle": ("fingers_around_handle",),
    "toppled": ("bad_orientation",),
    "unyielding": ("compliance_error",),
}
"""The current names by old name. There are several where different tasks used one name for different terms."""


def migrate_reward_names(weights: Mapping[str, float], task: "Task") -> dict[str, float]:
    """Return stored reward `weights` with the current names of the terms of `task`.

    A key is renamed only if the task lacks it and has its successor, so a user's own term keeps any name.
    """
    term_names = {term.name for term in task.all_reward_terms}
    migrated_weights = {}
    for name, weight in weights.items():
        candidates = (name, *RENAMED_REWARDS.get(name, ()))
        current_name = next((candidate for candidate in candidates if candidate in term_names), name)
        migrated_weights[current_name] = weight
    return migrated_weights
