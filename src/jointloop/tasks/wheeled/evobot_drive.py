"""`evobot-drive`: a residual policy on the balance controller, for the evoBOT stand-in.

It estimates its speed by wheel odometry, and never observes the wheel angles, which grow without bound.
"""

from jointloop.control.action_space import ActionSpace
from jointloop.envs.algorithm_config import Ppo
from jointloop.envs.mdp.commands import Commands
from jointloop.envs.mdp.randomization import Randomisation
from jointloop.envs.task import Task
from jointloop.policy.observations import Feature
from jointloop.sim.interface import Fidelity
from jointloop.tasks import terms
from jointloop.tasks.wheeled.observations import AXLE_OBSERVATIONS
from jointloop.tasks.wheeled.priors import BALANCE_PRIOR

_NOISE = {"joint_vel": 0.05, "gravity": 0.005, "ang_vel": 0.01}

TASK = Task(
    name="evobot-drive",
    robot="evobot",
    rate_hz=50,
    episode_s=10,
    settle_s=2.0,
    fidelity=Fidelity(physics_hz=200, all_collisions=False),
    observations=(
        Feature("pitch", 6.0),
        Feature("ang_vel", 1.0, columns=(1, 2)),
        Feature("odometry", 1.0),
        Feature("command", 1.0, columns=(0, 2)),
        Feature("forward_velocity_error", 2.0),
        Feature("velocity_error_integral", 5.0),
        Feature("last_action", 0.5),
    ),
    observation_terms=AXLE_OBSERVATIONS,
    action=ActionSpace(name="torque"),
    action_limit=2.0,
    action_terms=(BALANCE_PRIOR,),  # without it, some seeds still fall after 30 s
    privileged={"lin_vel_b": 1.0},
    rewards={
        terms.alive: 7.0,
        terms.speed_error: -3.0,
        terms.yaw_error: -3.0,
        terms.roll_pitch_rate: -0.1,
        terms.torque_change: -0.002,
    },
    terminations=(terms.bad_orientation,),
    figures=(terms.speed_error, terms.yaw_error),
    randomisation=Randomisation(
        ground_friction=(0.5, 1.0),
        payload_kg=(-8.0, 10.0),
        com_shift_m=(-0.02, 0.02),
        motor_strength=(0.85, 1.15),
        joint_damping=(0.0, 0.05),
        delay_s=(0.0, 0.025),
        start_speed=(-0.1, 0.1),
        push_m_s=(-0.5, 0.5),
        push_every_s=8.0,
        noise=_NOISE,
        bias={"gravity": 0.015, "ang_vel": 0.005},
    ),
    trial=Randomisation(
        com_shift_m=(-0.01, 0.01), delay_s=(0.01, 0.01), start_speed=(-0.1, 0.1), noise=_NOISE, bias={"gravity": 0.01}
    ),
    commands=Commands(
        ranges={"vx": (-1.5, 1.5), "vy": (0.0, 0.0), "yaw_rate": (-1.5, 1.5)},
        hold_s=8.0,
        rest_share=0.1,
        axis_rest_share=0.1,
        end_share=0.1,
        ease_s=0.4,
    ),
    ppo=Ppo(
        worlds=256,
        horizon=24,
        epochs=3,
        minibatches=4,
        gamma=0.98,
        gae_lambda=0.92,
        kl_target=0.02,
        hidden=(48, 48),
        activation="elu",
        initial_std=0.15,
        entropy=0.0,
        steps=900_000,
        learning_rate=3e-3,
        anneal=0.1,
        symmetric=True,
    ),
)
