"""`evobot-drive-paper`: the evoBOT task of Eßer and others (Tables 3, 5, 7, 9 and 11), on the stand-in.

They give no rates, command ranges or tracking sigmas. These are those of their Go1 task, with wider command ranges.
"""

from jointloop.control.action_space import ActionSpace
from jointloop.envs.mdp.commands import Commands
from jointloop.envs.mdp.randomization import Randomisation
from jointloop.envs.task import Task
from jointloop.policy.observations import Feature
from jointloop.sim.interface import Fidelity
from jointloop.tasks import terms
from jointloop.tasks.locomotion import go1_walk_paper
from jointloop.tasks.wheeled.observations import AXLE_OBSERVATIONS

_NOISE = {"lin_vel": 0.0003, "ang_vel": 0.0005, "gravity": 0.005, "joint_pos": 0.001, "joint_vel": 0.01}
_PPO = go1_walk_paper.TASK.ppo.changed(hidden=(128, 64), input_gain=(0.5, 0.5, 0.5, 4, 4, 14, 0.02, 0.02, 1, 1))

TASK = Task(
    name="evobot-drive-paper",
    robot="evobot",
    rate_hz=50,
    episode_s=20,
    settle_s=2.0,
    fidelity=Fidelity(physics_hz=200, all_collisions=False),
    observations=(
        Feature("command", 2.0, columns=(0, 2)),
        Feature("lin_vel", 2.0, columns=(0,)),
        Feature("ang_vel", 0.25, columns=(1, 2)),
        Feature("pitch", 0.5),
        Feature("joint_pos", 0.5),
        Feature("joint_vel", 0.05),
    ),
    observation_terms=AXLE_OBSERVATIONS,
    action=ActionSpace(name="torque"),
    rewards={
        terms.speed_tracking: 1.0,
        terms.yaw_tracking: 0.5,
        terms.joint_acceleration: -1e-4,
        terms.torque_change: -1e-4,
    },
    # Under exploration noise the acceleration penalty floors Table 7's sum at zero, so a fall would cost nothing.
    shaping={terms.alive: 1.0},
    terminations=(terms.bad_orientation,),
    figures=(terms.speed_error, terms.yaw_error),
    randomisation=Randomisation(
        ground_friction=(0.5, 1.0),
        restitution=(0.0, 1.0),
        start_speed=(-0.1, 0.1),
        push_m_s=(-0.5, 0.5),
        push_every_s=4.0,
        noise=_NOISE,
    ),
    trial=Randomisation(start_speed=(-0.1, 0.1), noise=_NOISE),
    commands=Commands(ranges={"vx": (-1.5, 1.5), "vy": (0.0, 0.0), "yaw_rate": (-1.5, 1.5)}, hold_s=10.0),
    ppo=_PPO,
    quick_ppo=_PPO.changed(
        worlds=128,
        horizon=24,
        epochs=4,
        minibatches=4,
        gamma=0.98,
        gae_lambda=0.92,
        kl_target=0.03,
        hidden=(48, 48),
        initial_std=0.25,
        entropy=0.0,
        learning_rate=3e-3,
        anneal=0.1,
        steps=500_000,
        reward_scale=2.0,
    ),
)
