"""`fr3-reach`: move an FR3's flange to a point above its table."""

from jointloop.tasks.manipulation.goals import Goals
from jointloop.tasks.manipulation.reach import make_reach_task

TASK = make_reach_task(
    "fr3-reach",
    Goals(tolerance=0.02, tip="fr3_link8"),
    goal_ranges={"x": (0.25, 0.65), "y": (-0.45, 0.45), "z": (0.15, 0.7)},
    max_start_offset_rad=0.5,
)
