"""`joint-reach`: move every joint of any robot with a fixed base to a goal position."""

from dataclasses import replace

from jointloop.tasks.manipulation.goals import Goals
from jointloop.tasks.manipulation.reach import make_reach_task
from jointloop.tasks.manipulation.rewards import off_path_speed

TASK = replace(
    make_reach_task("joint-reach", Goals(tolerance=0.05), goal_ranges={}, max_start_offset_rad=1.0),
    shaping={off_path_speed: -1.0},
)
