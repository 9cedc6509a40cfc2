"""`bench gazebo`: environment throughput in Gazebo against `gz sim -s`, and the overhead of `env_node`."""

import contextlib
import os
import subprocess
from collections.abc import Callable
from typing import Any

import numpy as np

from jointloop.bench.timing import measure_call_rate
from jointloop.bench.world_control import measure_world_control_throughput
from jointloop.envs.setup import Setup
from jointloop.envs.vector_env import BaseVectorEnv, VectorEnv
from jointloop.nodes.env_client import RosVectorEnv
from jointloop.sim.gazebo.server import MAX_ROBOTS_PER_SERVER
from jointloop.tasks.setup_factory import make_setup
from jointloop.utils.processes import make_python_command
from jointloop.utils.scheduling import get_cpu_count

_TASK_NAME = "dyret-balance"
_ROUND_COUNT = 4


def run_gazebo_benchmark(on_status: Callable[[str], None]) -> dict[str, Any]:
    """Return the steps per second of the baseline, and of one and of many environments with and without ROS."""
    setup = make_setup(_TASK_NAME, sim="gazebo")
    cpu_count = get_cpu_count()
    metrics: dict[str, Any] = {"cores": cpu_count}
    for name, server_count in (("world_control", 1), ("world_control_per_core", cpu_count)):
        on_status(f"gz sim -s, server count {server_count}")
        metrics[f"{name}_steps_per_s"] = measure_world_control_throughput(setup, server_count)

    max_num_envs = MAX_ROBOTS_PER_SERVER * cpu_count
    for num_envs in (1, max_num_envs):
        on_status(f"environment count {num_envs}, directly and through env_node")
        direct_steps_per_s, ros_steps_per_s = _measure_direct_and_ros_throughput(setup, num_envs)
        metrics[f"worlds_{num_envs}"] = {
            "steps_per_s": direct_steps_per_s,
            "ros_steps_per_s": ros_steps_per_s,
            "hop": direct_steps_per_s / ros_steps_per_s - 1,
        }

    steps_per_s = metrics[f"worlds_{max_num_envs}"]["steps_per_s"]
    metrics["times_faster"] = steps_per_s / metrics["world_control_steps_per_s"]
    metrics["times_faster_per_core"] = steps_per_s / metrics["world_control_per_core_steps_per_s"]
    return metrics


def _measure_direct_and_ros_throughput(setup: Setup, num_envs: int) -> tuple[float, float]:
    """Return the median steps per second without and with `env_node`. Both alternate, with equal seeds and actions."""
    namespace = f"/bench_{os.getpid()}"
    arguments = ["env", _TASK_NAME, "--sim=gazebo", f"--worlds={num_envs}", f"--namespace={namespace}"]
    with contextlib.ExitStack() as stack:
        node_process = stack.enter_context(
            subprocess.Popen([*make_python_command("jointloop"), *arguments], stderr=subprocess.DEVNULL)
        )
        stack.callback(node_process.terminate)
        ros_env = stack.enter_context(contextlib.closing(RosVectorEnv(f"{namespace}/env_node", owns_process=True)))
        direct_env = stack.enter_context(contextlib.closing(VectorEnv(setup, num_envs, seed=0)))
        rounds = [(_measure_throughput(direct_env), _measure_throughput(ros_env)) for _ in range(_ROUND_COUNT)]
    direct_steps_per_s, ros_steps_per_s = np.median(rounds, axis=0).tolist()
    return direct_steps_per_s, ros_steps_per_s


def _measure_throughput(env: BaseVectorEnv) -> float:
    """Return the steps per second, summed over the environments, under random actions."""
    env.reset()
    rng = np.random.default_rng(0)
    action_shape = (env.num_envs, len(env.setup.robot.joints))
    return env.num_envs * measure_call_rate(lambda: env.step(rng.normal(0, 0.3, action_shape)))
