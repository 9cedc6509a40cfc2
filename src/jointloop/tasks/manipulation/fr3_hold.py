"""`fr3-hold`: hold a pose under external torques, as in section III of Tune to Learn.

The reward weights select the stiffness of the learned policy.
"""

import numpy as np

from jointloop.control.action_space import ActionSpace
from jointloop.envs.algorithm_config import Ppo
from jointloop.envs.mdp.randomization import Randomisation
from jointloop.envs.step import Step, sum_squares
from jointloop.envs.task import Task
from jointloop.envs.term_names import named_term
from jointloop.policy.observations import Feature
from jointloop.sim.interface import Fidelity
from jointloop.tasks import terms
from jointloop.tasks.manipulation.reach import JOINT_SENSOR_NOISE
from jointloop.utils.arrays import Array

LOAD_FRACTION = 0.1
"""The largest external torque, as a fraction of each joint's effort limit."""
COMPLIANT_DEFLECTION_RAD = 0.25
"""The deflection that `compliance_error` asks for at that torque."""
# The paper gives no values for its kernel width λ, in rad².
_FINE_LAMBDA = 0.02
_COARSE_LAMBDA = 1.0
_SUCCESS_TOLERANCE_RAD = 0.05


@named_term("pose_error")
def pose_error(step: Step) -> Array:
    """Return the distance of the joint positions from `q0`, in rad."""
    return np.sqrt(terms.pose(step))


@named_term("pose_tracking_fine")
def pose_tracking_fine(step: Step) -> Array:
    """Return the paper's reward 1 - tanh(|q - q0|² / λ), with a narrow kernel."""
    return 1 - np.tanh(terms.pose(step) / _FINE_LAMBDA)


@named_term("pose_tracking_coarse")
def pose_tracking_coarse(step: Step) -> Array:
    """Return the paper's reward 1 - tanh(|q - q0|² / λ), with a wide kernel."""
    return 1 - np.tanh(terms.pose(step) / _COARSE_LAMBDA)


@named_term("compliance_error")
def compliance_error(step: Step) -> Array:
    """Return the distance from the pose to which the load would deflect a soft spring. It is not in the paper."""
    desired_deflection = step.load * (COMPLIANT_DEFLECTION_RAD / LOAD_FRACTION)
    return np.sqrt(sum_squares(step.now.q - step.q0 - desired_deflection))


@named_term("near_pose")
def near_pose(step: Step) -> Array:
    """Return whether every joint is within 0.05 rad of `q0`."""
    return np.abs(step.now.q - step.q0).max(1) < _SUCCESS_TOLERANCE_RAD


_RANDOMIZATION = Randomisation(
    delay_s=(0, 0.006), load=(-LOAD_FRACTION, LOAD_FRACTION), push_every_s=1.5, noise=JOINT_SENSOR_NOISE
)

TASK = Task(
    name="fr3-hold",
    robot="fr3",
    rate_hz=50,
    episode_s=6,
    fidelity=Fidelity(physics_hz=250, all_collisions=False),
    observations=(Feature("joint_pos", 8.0), Feature("joint_vel", 2.0), Feature("last_action", 1.0)),
    action=ActionSpace(scale=(0.15,)),
    rewards={pose_tracking_fine: 1.0, pose_tracking_coarse: 0.0},
    floored=False,
    # `pose_tracking_fine` is flat far from the pose, so at low PD gains nothing is learned without `pose_error`.
    shaping={pose_error: -3.0, terms.action_change: -0.02, compliance_error: 0.0},
    success=near_pose,
    figures=(pose_error,),
    randomisation=_RANDOMIZATION,
    trial=_RANDOMIZATION.changed(delay_s=(0.002, 0.002), push_every_s=3.0),
    ppo=Ppo(
        worlds=128,
        horizon=16,
        epochs=4,
        minibatches=4,
        gamma=0.95,
        gae_lambda=0.85,
        kl_target=0.03,
        hidden=(64, 64),
        activation="elu",
        initial_std=0.4,
        entropy=0.0,
        steps=500_000,
        learning_rate=2e-3,
        anneal=0.1,
    ),
)
