"""The shipped robots' names and summaries. This module has no imports, so that `jointloop list` starts quickly."""

ROBOTS = {
    "ball-table": "a tray on three legs; simulated only",
    "cartpole": "a pole on a cart; simulated only, with estimated masses",
    "dyret": "DyRET, a quadruped whose legs change length",
    "evobot": "evoBOT, which balances on two wheels; a stand-in, with estimated parameters",
    "fr3": "a Franka FR3",
    "fr3-hand": "a Franka FR3 with a Franka Hand",
    "go1": "a Unitree Go1",
}
