"""A policy file in your own control loop, here around a pendulum that this script integrates.

python examples/own_loop.py runs/pendulum/run
"""

import sys

import numpy as np

from jointloop.api import load_policy

DURATION_S = 8
GRAVITY_TORQUE_N_M = 9.81 * 0.3  # on the horizontal pendulum
LINK_INERTIA_KG_M2 = 0.11

policy = load_policy(sys.argv[1])
law = policy.law
cycles_per_step = round(policy.meta.control_hz / policy.meta.rate_hz)
cycle_s = 1 / policy.meta.control_hz
inertia = LINK_INERTIA_KG_M2 + policy.robot.armature[0]

q = np.full((1, 1), 0.05)
dq = np.zeros((1, 1))
memory = policy.memory()
h = law.start(q, dq)  # the integrator of a multi-step action space

for _ in range(round(DURATION_S * policy.meta.rate_hz)):
    action, memory = policy({"joint_pos": q, "joint_vel": dq}, memory)
    feedforward = law.drive(q, dq, action, h)
    h = law.advance(h, action)
    for _ in range(cycles_per_step):
        torque = law.torque(feedforward, q, dq)
        dq = dq + cycle_s * (torque - GRAVITY_TORQUE_N_M * np.sin(q)) / inertia
        q = q + cycle_s * dq

print(f"{abs(q.item()):.2f} rad from the bottom")
