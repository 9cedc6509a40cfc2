"""A complete task for your own robot: swing up a torque-limited pendulum, and balance it.

python examples/own_task.py runs/pendulum
jointloop play runs/pendulum/run --task examples/own_task.py:swing_up
"""

import sys
from pathlib import Path

import numpy as np

from jointloop import api


def height(step: api.Step) -> api.Array:
    """Return the pendulum's height, from 0 at the bottom to 1 at the top."""
    return (1 - np.cos(step.now.q[:, 0])) / 2


def upright(step: api.Step) -> api.Array:
    """Return whether the pendulum is within about 16 degrees of the top."""
    return height(step) > 0.98


def swing_up(robot: api.Robot) -> api.Task:
    """Return the task for `robot`, with torque actions that span its effort limit."""
    return api.Task(
        name="swing-up",
        robot=robot.name,
        rate_hz=25,
        episode_s=8,
        fidelity=api.Fidelity(physics_hz=100, all_collisions=False),
        observations=(api.Feature("joint_pos", 1.0), api.Feature("joint_vel", 0.3)),
        action=api.ActionSpace(name="torque", scale=tuple(robot.limit("effort"))),
        rewards={height: 1.0, upright: 1.0},
        success=upright,
        figures=(height,),
        randomisation=api.Randomisation(start_pose=(-3.5, 3.5), start_speed=(-2, 2), motor_strength=(0.9, 1.1)),
        trial=api.Randomisation(start_pose=(-0.1, 0.1)),
        ppo=api.find_task("cartpole").ppo.changed(initial_std=0.7, learning_rate=3e-3, steps=400_000),
    )


if __name__ == "__main__":
    output_directory = Path(sys.argv[1])
    output_directory.mkdir(parents=True)
    robot_path = output_directory / "pendulum.yaml"
    api.write_proposal(api.propose(Path(__file__).with_name("pendulum.urdf")), robot_path)
    setup = api.make_setup(swing_up, robot_path)
    policy = api.train(setup, output_directory / "run").policy
    print(api.evaluate(policy, episodes=20, task=setup.task))
