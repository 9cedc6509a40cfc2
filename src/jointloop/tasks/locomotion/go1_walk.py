"""`go1-walk`: a residual policy on a trot for the Go1. The shipped policy comes from the thorough variant."""

from dataclasses import replace

from jointloop.envs.algorithm_config import Ppo
from jointloop.envs.mdp.commands import Commands
from jointloop.envs.mdp.randomization import Randomisation
from jointloop.envs.task import Task
from jointloop.policy.observations import Feature
from jointloop.sim.interface import Fidelity
from jointloop.tasks import terms
from jointloop.tasks.locomotion.evaluator import GaitEvaluator
from jointloop.tasks.locomotion.gait import Gait, require_gait_feet
from jointloop.tasks.locomotion.gait_prior import GAIT_PRIOR
from jointloop.tasks.locomotion.observations import GAIT_OBSERVATIONS

# The noise on the joints and on gravity is that of Table 8 in Eßer and others.
_NOISE = {"joint_pos": 0.005, "joint_vel": 1.0, "gravity": 0.01, "ang_vel": 0.1}

_GAIT = Gait(frequency_hz=3.0, swing_height_m=0.08, trunk_height_m=0.29, prior_lead_s=0.04, feedback=2.0)

QUICK_TASK = Task(
    name="go1-walk",
    robot="go1",
    rate_hz=50,
    episode_s=10,
    fidelity=Fidelity(physics_hz=150, all_collisions=False),  # at 100 Hz some seeds fail on the fine model
    observations=(
        Feature("joint_pos", 4.0),
        Feature("joint_vel", 0.2),
        Feature("gravity", (8.0, 8.0, 1.0)),
        Feature("ang_vel", 1.0),
        Feature("command", (2.0, 3.0, 2.0)),
        Feature("clock", 1.5),
        Feature("last_action", 0.7),
    ),
    privileged={"lin_vel_b": 2.5, "foot_height": 25.0},
    observation_terms=GAIT_OBSERVATIONS,
    action_terms=(GAIT_PRIOR,),
    rewards={
        terms.alive: 12.0,
        terms.speed_error: -6.0,
        terms.yaw_error: -3.0,
        terms.swing_height: -25.0,  # at -16, one seed in five drags a foot
        terms.foot_slip: -0.2,
        terms.trunk_height: -200.0,
        terms.tilt: -20.0,
        terms.vertical_speed: -1.0,
        terms.roll_pitch_rate: -0.05,
        terms.pose: -0.2,
        terms.torque_change: -0.002,
    },
    terminations=(terms.has_fallen,),
    figures=(terms.speed_error, terms.yaw_error),
    randomisation=Randomisation(
        ground_friction=(0.4, 1.25),
        payload_kg=(-0.5, 2.5),
        com_shift_m=(-0.02, 0.02),
        motor_strength=(0.9, 1.1),
        joint_friction=(0.0, 1.5),
        joint_damping=(0.0, 0.35),  # a real Go1's actuator network has a damping of 0.83 at kd = 0.5
        delay_s=(0.0, 0.03),
        start_pose=(-0.1, 0.1),
        start_speed=(-0.5, 0.5),
        push_m_s=(-0.5, 0.5),
        push_every_s=4.0,
        noise=_NOISE,
        bias={"joint_pos": 0.01, "gravity": 0.01},
    ),
    trial=Randomisation(delay_s=(0.01, 0.01), start_pose=(-0.05, 0.05), noise=_NOISE),
    commands=Commands(
        ranges={"vx": (-1.0, 1.0), "vy": (-0.5, 0.5), "yaw_rate": (-1.0, 1.0)},
        hold_s=4.0,
        rest_share=0.1,
        axis_rest_share=0.1,
        end_share=0.25,
        ease_s=0.25,
    ),
    evaluator=GaitEvaluator(),
    parameters={"gait": _GAIT},
    robot_adapter=require_gait_feet,
    ppo=Ppo(
        worlds=384,
        horizon=8,
        epochs=4,
        minibatches=4,
        gamma=0.94,
        gae_lambda=0.85,
        kl_target=0.04,
        hidden=(96, 96),
        activation="relu",
        initial_std=0.8,
        entropy=0.0,
        steps=600_000,
        learning_rate=3e-3,
        anneal=0.05,
        symmetric=True,
    ),
)
THOROUGH_TASK = replace(
    QUICK_TASK,
    observations=(
        *QUICK_TASK.observations,
        Feature("velocity_error_fast", (5.0, 5.0, 2.0)),
        Feature("velocity_error_slow", 10.0),
    ),
    privileged={"lin_vel_error": 5.0, "foot_height": 25.0},
    commands=QUICK_TASK.commands.changed(rest_share=0.17),
    rewards={
        **QUICK_TASK.rewards,
        terms.alive: 65.0,
        terms.speed_error: -50.0,
        terms.yaw_error: -11.0,
        terms.joint_vel_limits: -120.0,
    },
    shaping={terms.has_fallen: -600.0},  # a fall takes longer than the discount horizon
    randomisation=QUICK_TASK.randomisation.changed(
        ground_friction=(0.38, 1.6), payload_kg=(-0.5, 3.2), push_m_s=(-1.1, 1.1), push_every_s=2.5
    ),
    parameters={"gait": _GAIT.changed(frequency_hz=4.0, swing_height_m=0.07, reflex=True)},
    ppo=QUICK_TASK.ppo.changed(
        worlds=1280,  # with smaller batches, gradient noise stops progress after 3 M steps
        horizon=12,
        epochs=3,
        gamma=0.955,
        kl_target=0.025,
        anneal=0.02,
        hidden=(128, 128),
        estimator=(64, 64),
        initial_std=0.6,
        learning_rate=1.5e-3,
        reward_scale=0.2,
        steps=18_000_000,
    ),
)
TASK = replace(QUICK_TASK, thorough=THOROUGH_TASK)
