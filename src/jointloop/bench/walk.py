"""`bench walk`: the time to train a walking Go1, relative to this machine's raw physics throughput."""

import json
import secrets
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch

from jointloop.bench.timing import measure_command, measure_duration, record_call_durations
from jointloop.envs.vector_env import VectorEnv
from jointloop.evaluation.evaluate import evaluate
from jointloop.evaluation.runtime import get_policy_task
from jointloop.policy.file import load_policy
from jointloop.sim.interface import Fidelity
from jointloop.sim.mujoco.model import build_world_spec, compile_spec, get_joint_addresses
from jointloop.tasks.setup_factory import make_setup
from jointloop.utils.processes import make_python_command
from jointloop.utils.scheduling import get_cpu_count

REFERENCE_STEP_COUNT = 15e6
"""The fastest public CPU recipe, mjbatch's Go1 example, walks after the time that raw physics needs for these steps."""
_TASK_NAME = "go1-walk"
_RAW_PHYSICS_ENV_COUNT = 1024
_RAW_PHYSICS_STEP_COUNT = 100
_ENVIRONMENT_STEP_COUNT = 400


def run_walk_benchmark(seed_count: int, on_status: Callable[[str], None]) -> dict[str, Any]:
    """Train with `seed_count` random seeds, and return the median time, the throughputs and each run's metrics."""
    on_status("raw physics")
    raw_steps_per_s = measure_raw_physics_throughput()
    on_status("the environment and its physics calls")
    physics_steps_per_s, environment_steps_per_s = measure_environment_throughput()
    runs = []
    for _ in range(seed_count):
        seed = secrets.randbelow(2**31)
        on_status(f"jointloop train {_TASK_NAME} --seed {seed}")
        runs.append(_measure_training(seed))

    training_s = statistics.median(run["seconds"] for run in runs)
    reference_s = REFERENCE_STEP_COUNT / raw_steps_per_s
    return {
        "cores": get_cpu_count(),
        "bare_physics_steps_per_s": raw_steps_per_s,
        "training_model_steps_per_s": physics_steps_per_s,
        "environment_steps_per_s": environment_steps_per_s,
        "environment_over_physics": environment_steps_per_s / physics_steps_per_s,
        "peer_s": reference_s,
        "train_s": training_s,
        "times_faster_than_peer": reference_s / training_s,
        "seeds": seed_count,
        "seeds_that_walk": sum(run["walks"] for run in runs),
        "peak_mb": max(run["peak_mb"] for run in runs),
        "runs": runs,
    }


def measure_raw_physics_throughput() -> float:
    """Return the policy steps per second of MuJoCo alone.

    A step is four substeps of 5 ms, with foot collisions only, pyramidal cones, 10 PGS iterations and `implicitfast`.
    """
    setup = make_setup(_TASK_NAME)
    robot = setup.robot
    law = setup.law
    spec = build_world_spec(robot, Fidelity(physics_hz=200, all_collisions=False))
    spec.option.solver = mujoco.mjtSolver.mjSOL_PGS
    spec.option.iterations = 10
    spec.option.tolerance = 1e-8
    for actuator, kp, kd in zip(spec.actuators, law.kp, law.kd, strict=True):
        actuator.biasprm[1:3] = -kp, -kd
    model = compile_spec(spec, robot)
    model.dof_frictionloss[:] = 0  # dry friction would cost the baseline a third of its throughput

    batch = Batch(model, _RAW_PHYSICS_ENV_COUNT, get_cpu_count())
    batch.qpos[:, 2] = 0.3
    batch.qpos[:, get_joint_addresses(model, robot)[0]] = law.q0
    rng = np.random.default_rng(0)
    elapsed_s = 0.0
    for _ in range(_RAW_PHYSICS_STEP_COUNT):
        batch.ctrl[:] = law.kp * rng.normal(law.q0, 0.05, batch.ctrl.shape)
        elapsed_s += measure_duration(lambda: batch.step(nstep=4))
    return _RAW_PHYSICS_STEP_COUNT * _RAW_PHYSICS_ENV_COUNT / elapsed_s


def measure_environment_throughput() -> tuple[float, float]:
    """Return the steps per second of the training environment's physics calls alone, and of its whole steps."""
    setup = make_setup(_TASK_NAME)
    env = VectorEnv(setup, setup.task.ppo.worlds, seed=0)
    env.reset()
    env.runtime.randomize_episode_lengths()
    action_shape = (_ENVIRONMENT_STEP_COUNT, env.num_envs, len(setup.robot.joints))
    actions = np.random.default_rng(0).normal(0, 0.3, action_shape).astype(np.float32)

    start_time = time.perf_counter()
    with record_call_durations(Batch, "rollout") as physics_durations_s:
        for action in actions:
            env.step(action)
    elapsed_s = time.perf_counter() - start_time
    step_count = _ENVIRONMENT_STEP_COUNT * env.num_envs
    return step_count / sum(physics_durations_s), step_count / elapsed_s


def _measure_training(seed: int) -> dict[str, Any]:
    """Measure the whole `train` command, from start-up to its report, and evaluate the policy."""
    with tempfile.TemporaryDirectory() as directory:
        arguments = ["train", _TASK_NAME, "--out", directory, "--seed", str(seed), "--json"]
        measurement = measure_command([*make_python_command("jointloop"), *arguments])
        policy = load_policy(Path(directory))
        metrics = evaluate(policy)
    verdict = get_policy_task(policy).get_evaluator().get_verdict(metrics)
    step_count = json.loads(measurement.stdout)["steps"]
    return {"seed": seed, "steps": step_count, **measurement.to_metrics(), **metrics, **verdict}
