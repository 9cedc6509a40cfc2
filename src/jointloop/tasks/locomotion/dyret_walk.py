"""`dyret-walk`: a low-impact gait for the real DyRET's servos, as section 6.3 of its thesis proposes."""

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

# The encoders have 4096 counts per turn. The gyroscope noise is that of dyret_simulation.
_NOISE = {"joint_pos": 0.002, "joint_vel": 0.15, "gravity": 0.01, "ang_vel": 0.02}
_GAIT = Gait(frequency_hz=1.8, swing_height_m=0.04, offsets=(0.0, 0.5, 0.0, 0.5), soft=True, prior_lead_s=0.07)

TASK = Task(
    name="dyret-walk",
    robot="dyret",
    rate_hz=50,
    episode_s=10,
    fidelity=Fidelity(physics_hz=200, all_collisions=False),
    observations=(
        Feature("joint_pos", 4.0),
        Feature("joint_vel", 0.4),
        Feature("gravity", (8.0, 8.0, 1.0)),
        Feature("ang_vel", 1.5),
        Feature("command", (4.0, 6.0, 3.0)),
        Feature("clock", 1.5),
        Feature("last_action", 0.7),
    ),
    privileged={"lin_vel_b": 4.0, "foot_height": 30.0},
    observation_terms=GAIT_OBSERVATIONS,
    action_terms=(GAIT_PRIOR,),
    rewards={
        terms.alive: 14.0,
        terms.speed_error: -10.0,
        terms.yaw_error: -3.0,
        terms.swing_height: -25.0,
        terms.foot_slip: -0.5,
        terms.trunk_height: -200.0,
        terms.tilt: -20.0,
        terms.vertical_speed: -2.0,
        terms.roll_pitch_rate: -0.1,
        terms.pose: -0.2,
        terms.torque_change: -0.01,
        terms.vibration: -0.04,
        terms.landing_speed: -15.0,
    },
    terminations=(terms.has_fallen,),
    figures=(terms.speed_error, terms.yaw_error),
    peak_metrics=(terms.vibration, terms.landing_speed, terms.foot_load),
    randomisation=Randomisation(
        ground_friction=(0.5, 1.5),
        payload_kg=(0.0, 1.0),  # the model has no battery or computer
        com_shift_m=(-0.02, 0.02),
        motor_strength=(0.8, 1.2),  # the stiffness is an estimate
        joint_friction=(0.5, 2.0),
        delay_s=(0.0, 0.03),
        start_pose=(-0.05, 0.05),
        push_m_s=(-0.2, 0.2),
        push_every_s=5.0,
        noise=_NOISE,
        bias={"joint_pos": 0.01, "gravity": 0.01},
    ),
    trial=Randomisation(delay_s=(0.015, 0.015), start_pose=(-0.05, 0.05), noise=_NOISE),
    commands=Commands(
        ranges={"vx": (-0.4, 0.4), "vy": (-0.2, 0.2), "yaw_rate": (-0.6, 0.6)},
        hold_s=4.0,
        rest_share=0.1,
        axis_rest_share=0.1,
        end_share=0.2,
        ease_s=0.25,
    ),
    evaluator=GaitEvaluator(),
    parameters={"gait": _GAIT},
    robot_adapter=require_gait_feet,
    ppo=Ppo(
        worlds=512,
        horizon=8,
        epochs=3,
        minibatches=4,
        gamma=0.96,
        gae_lambda=0.85,
        kl_target=0.03,
        hidden=(96, 96),
        activation="relu",
        initial_std=0.4,
        entropy=0.0,
        steps=1_500_000,
        learning_rate=3e-3,
        anneal=0.05,
        symmetric=True,
    ),
)
