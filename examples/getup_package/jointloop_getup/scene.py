"""The scene that the task and the driver share."""

import numpy as np

from jointloop import api

_BALL_RADIUS_M = 0.06


def sample_ball_states(rng: np.random.Generator, num_envs: int) -> api.InitialStates:
    """Place the ball at rest on the ground, in front of the robot."""
    positions = rng.uniform((0.5, -0.3, _BALL_RADIUS_M), (0.7, 0.3, _BALL_RADIUS_M), (num_envs, 3))
    return {"ball": (positions, np.zeros((num_envs, 3)))}


BALL = api.SceneObject("ball", (0.6, 0, _BALL_RADIUS_M), (api.Shape((_BALL_RADIUS_M,), kind="sphere"),), mass_kg=0.2)
SCENE = api.SceneConfig(objects=(BALL,), sample_initial_states=sample_ball_states)
