"""`go1-getup`: a Go1 gets up from its side, and stands at a commanded height."""

import numpy as np

from jointloop import api
from jointloop_getup.scene import SCENE

HEIGHT_AXIS = 3
MAX_UPRIGHT_TIME_S = 1.0
LEVEL_STEP = 0.1


def compute_upright_time(context: api.ObservationContext) -> api.Tensor:
    """Return how long the base has been upright, up to 1 s. A tilt of 37 degrees or more resets it.

    This function becomes part of the policy's ONNX graph, which cannot branch, so the condition is a clipped ramp.
    """
    tilt_cosine = -context.get("gravity")[:, 2:]
    is_upright = ((tilt_cosine - 0.8) * 10).clip(0.0, 1.0)
    previous_time_s = context.get_state("upright_time", 1)
    time_s = np.minimum(previous_time_s + 1 / context.rate_hz, MAX_UPRIGHT_TIME_S) * is_upright
    context.set_state("upright_time", time_s)
    return time_s


UPRIGHT_TIME = api.ObservationTerm("upright_time", compute_upright_time, size=1, mirror=(1,))


@api.named_term("upright")
def upright(step: api.Step) -> api.Array:
    """Return 1 for a level base, 0.25 for one on its side, and 0 for one on its back."""
    return np.square((1 - step.now.gravity_b[:, 2]) / 2)


@api.named_term("height_error")
def height_error(step: api.Step) -> api.Array:
    """Return the distance of the base from its commanded height, in m."""
    return np.abs(step.now.position_w[:, 2] - step.command[:, HEIGHT_AXIS])


@api.named_term("is_standing")
def is_standing(step: api.Step) -> api.Array:
    """Return whether the base has been upright for half a second, and is within 8 cm of its commanded height."""
    return (step.get(UPRIGHT_TIME)[:, 0] >= 0.5) & (height_error(step) < 0.08)


def roll_base(event: api.Event) -> None:
    """Start each episode rolled to the left or to the right, by 90 degrees at the curriculum's highest level."""
    directions = event.rng.choice([-1.0, 1.0], len(event.env_ids))
    roll_rad = directions * event.get_levels("roll") * np.pi / 2
    zeros = np.zeros_like(roll_rad)
    quaternions = np.column_stack([np.cos(roll_rad / 2), np.sin(roll_rad / 2), zeros, zeros])
    event.initial_state.base = api.BaseState(quaternions)  # without a position, the robot rests on the ground


def update_roll_levels(step: api.Step, levels: api.Array) -> api.Array:
    """Raise the level of an environment whose episode ends standing, and lower it otherwise."""
    return levels + np.where(is_standing(step), LEVEL_STEP, -LEVEL_STEP)


NOISE = {"joint_pos": 0.005, "joint_vel": 1.0, "gravity": 0.01, "ang_vel": 0.1}

TASK = api.Task(
    name="go1-getup",
    robot="go1",
    # By default the bridge treats a tilted robot as fallen, and refuses to arm it.
    robot_changes={"safety": api.load_robot("go1").safety.changed(tilt_rad=3.2)},
    rate_hz=50,
    episode_s=3,
    fidelity=api.Fidelity(physics_hz=200, all_collisions=True),
    scene=SCENE,
    observations=(
        api.Feature("joint_pos", 2.0),
        api.Feature("joint_vel", 0.1),
        api.Feature("gravity", 2.0),
        api.Feature("ang_vel", 0.5),
        api.Feature("command", 10.0, columns=(HEIGHT_AXIS,)),
        api.Feature(UPRIGHT_TIME),
        api.Feature("last_action", 0.5),
    ),
    commands=api.Commands(
        ranges={"vx": (0, 0), "vy": (0, 0), "yaw_rate": (0, 0), "height": (0.22, 0.30)},
        rest={"height": 0.28},
        mirror_signs={"height": 1},
        hold_s=3.0,
        ease_s=0.2,
    ),
    rewards={
        upright: 10.0,
        is_standing: 5.0,
        height_error: -20.0,
        api.terms.speed_error: -1.0,
        api.terms.pose: -0.2,
        api.terms.joint_vel_limits: -20.0,
    },
    floored=False,
    events=(api.EventTerm("roll_base", roll_base, mode="reset"),),
    curriculum=(api.CurriculumTerm("roll", update_roll_levels),),
    randomisation=api.Randomisation(delay_s=(0, 0.02), start_pose=(-0.1, 0.1), noise=NOISE),
    trial=api.Randomisation(delay_s=(0.01, 0.01), noise=NOISE),
    figures=(upright, height_error),
    success=is_standing,
    ppo=api.find_task("go1-walk").ppo.changed(
        worlds=128, horizon=24, gamma=0.98, gae_lambda=0.92, kl_target=0.02, learning_rate=1e-3, steps=3_000_000
    ),
)
