"""The task definition that `joint-reach` and `fr3-reach` share."""

from dataclasses import replace

import numpy as np

from jointloop.envs.algorithm_config import Ppo
from jointloop.envs.mdp.randomization import Randomisation
from jointloop.envs.task import Task
from jointloop.model.robot import Robot
from jointloop.policy.metadata import get_range_bounds
from jointloop.policy.observations import Feature
from jointloop.sim.interface import Fidelity
from jointloop.tasks import terms
from jointloop.tasks.manipulation import rewards
from jointloop.tasks.manipulation.goals import Goals, ReachCommands, compute_joint_goal_ranges
from jointloop.tasks.manipulation.reach_evaluator import ReachEvaluator
from jointloop.tasks.manipulation.reach_prior import CRUISE_SPEED_FRACTION, REACH_OBSERVATIONS, REACH_PRIOR
from jointloop.tasks.robot_checks import require_fixed_base

JOINT_SENSOR_NOISE = {"joint_pos": 0.0005, "joint_vel": 0.02}
_REFERENCE_TOLERANCE = 0.05  # at which the weights of the goal errors apply unscaled
_MAX_INITIAL_STD_WITH_GRAVITY = 0.1


def make_reach_task(
    name: str, goals: Goals, goal_ranges: dict[str, tuple[float, float]], max_start_offset_rad: float
) -> Task:
    """Return a reaching task. For joint goals, `goal_ranges` is empty until the task is adapted to its robot."""
    error_weight = -0.5 * (_REFERENCE_TOLERANCE / goals.tolerance)
    start_offsets = (-max_start_offset_rad, max_start_offset_rad)
    return Task(
        name=name,
        robot="fr3",
        rate_hz=50,
        episode_s=8,
        fidelity=Fidelity(physics_hz=250, all_collisions=False),
        observations=(
            Feature("joint_pos", 0.5),
            Feature("joint_vel", 1.0),
            Feature("goal_error", 0.7),
            Feature("goal_error_fine", 1.0),
            Feature("last_action", 0.5),
        ),
        observation_terms=REACH_OBSERVATIONS,
        action_terms=(REACH_PRIOR,),
        rewards={
            terms.alive: 4.0,
            rewards.goal_error: error_weight,
            rewards.mean_goal_error: error_weight,
            rewards.near_goal: 2.0,
            rewards.overspeed: -10.0,
            rewards.near_end_stop: -2.0,
            terms.effort_change: -2.0,
            rewards.joint_vel_near_goal: -2.0,
        },
        commands=ReachCommands(ranges=goal_ranges, hold_s=5.0),
        randomisation=Randomisation(delay_s=(0, 0.006), start_pose=start_offsets, noise=JOINT_SENSOR_NOISE),
        trial=Randomisation(delay_s=(0.002, 0.002), start_pose=(-0.05, 0.05), noise=JOINT_SENSOR_NOISE),
        evaluator=ReachEvaluator(),
        figures=(rewards.goal_error,),
        success=rewards.at_goal,
        parameters={"goals": goals},
        robot_adapter=_adapt_reach_task,
        ppo=Ppo(
            worlds=256,
            horizon=16,
            epochs=3,
            minibatches=4,
            gamma=0.95,
            gae_lambda=0.85,
            kl_target=0.015,
            hidden=(64, 64),
            activation="relu",
            initial_std=0.3,
            entropy=0.0,
            steps=600_000,
            anneal=0.1,
        ),
    )


def _adapt_reach_task(task: Task, robot: Robot) -> Task:
    """Take the ranges of joint goals from `robot`, and hold each goal for long enough that a slow robot arrives."""
    require_fixed_base(task, robot)
    if task.get_parameters(Goals).tip:
        return task

    goal_ranges = compute_joint_goal_ranges(robot)
    low, high = get_range_bounds(goal_ranges)
    crossing_s = ((high - low) / (CRUISE_SPEED_FRACTION * robot.limit("velocity"))).max()
    hold_s = max(task.commands.hold_s, float(np.floor(crossing_s)))

    # The FR3's exploration noise also serves studies at poor PD gains. On other arms it only degrades a good prior.
    ppo = task.ppo
    if not robot.cancels_gravity:
        ppo = ppo.changed(initial_std=min(ppo.initial_std, _MAX_INITIAL_STD_WITH_GRAVITY))
    return replace(
        task,
        episode_s=task.episode_s * hold_s / task.commands.hold_s,
        commands=task.commands.changed(ranges=goal_ranges, hold_s=hold_s),
        ppo=ppo,
    )
