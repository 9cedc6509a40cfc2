"""The training loop, which runs an algorithm within a budget and keeps the run's directory complete."""

import contextlib
import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from jointloop.envs.algorithm_config import AlgorithmConfig, Ppo
from jointloop.envs.setup import Setup
from jointloop.envs.vector_env import BaseVectorEnv, VectorEnv
from jointloop.errors import InputError, JointloopError, WorkerLostError, join_names
from jointloop.evaluation.preview import record_preview
from jointloop.learn import run_directory
from jointloop.learn.algorithm import never_stop
from jointloop.learn.algorithms.ppo import PpoAlgorithm
from jointloop.learn.checkpoint import (
    CURRICULUM_KEY_PREFIX,
    METADATA_KEY,
    Checkpoint,
    RunConfig,
    load_checkpoint,
    save_checkpoint,
)
from jointloop.learn.imitation.initialization import imitate_action_space
from jointloop.learn.models.torch_utils import use_torch_threads, validate_device
from jointloop.learn.presets import make_algorithm_config
from jointloop.learn.registry import make_algorithm
from jointloop.learn.resume import (
    CONFIG_FILE_NAME,
    repeats_unfinished_run,
    resolve_target_steps,
    restore_reward_weights,
    resume_checkpoint,
)
from jointloop.policy.file import Policy
from jointloop.report.run import write_run_report
from jointloop.utils import files
from jointloop.utils.arrays import Array
from jointloop.utils.scheduling import get_cpu_count

_CHECKPOINT_INTERVAL_S = 20.0
_CURVE_RESOLUTION = 1000
"""An iteration enters the learning curves if the steps since the last entry are at least 1 / this of all steps."""
_MIN_MULTITHREADED_BATCH_SIZE = 8192

type ProgressCallback = Callable[[float, dict[str, float]], None]


@dataclass(frozen=True)
class TrainingResult:
    """The outcome of `train`. `steps`, `seconds` and `curves` include the earlier commands of a resumed run."""

    policy: Policy
    steps: int
    """The environment steps, summed over the environments."""
    seconds: float
    """The time spent in the training loop."""
    blown_up: int
    """The number of episodes that ended because the simulation diverged."""
    curves: tuple[dict[str, float], ...]
    """The metrics of a subsample of the iterations."""


def train(
    setup: Setup,
    out: str | Path,
    *,
    algo: str | AlgorithmConfig = "ppo",
    init_like: str | None = None,
    seed: int = 0,
    steps: int | None = None,
    seconds: float | None = None,
    resume: bool = False,
    device: str | None = None,
    env: BaseVectorEnv | None = None,
    report: bool = True,
    start_time: float | None = None,
    should_stop: Callable[[], bool] = never_stop,
    on_progress: ProgressCallback | None = None,
) -> TrainingResult:
    """Train a policy, and write its checkpoint, configuration, policy file and report to the directory `out`.

    Training ends when the run has `steps` in total, `seconds` after `start_time`, or when `should_stop` returns True.
    `start_time` is a value of `time.monotonic`, by default the current one. `algo` is an algorithm's name or its
    hyperparameters. After each iteration, `on_progress` gets the used fraction of the budget and the iteration's
    metrics. `env` replaces the environment that would be simulated in this process, and is left open.

    With `resume`, the run keeps its `device`, its unreached `steps` and the reward weights that `setup` does not set.
    Without it, a call that repeats an unfinished one in `out` continues from that one's checkpoint.
    """
    start_time = start_time or time.monotonic()
    directory = Path(out)
    _validate_budget(steps, seconds)
    with contextlib.ExitStack() as stack:
        stack.enter_context(run_directory.reserve_run_directory(directory, resume))
        stored_checkpoint, stored_arrays = load_checkpoint(directory) if resume else (None, None)
        if stored_checkpoint:
            setup = restore_reward_weights(setup, stored_checkpoint.recipe.weights)
        device = device or (stored_checkpoint.device if stored_checkpoint else "cpu")
        validate_device(device)
        run_config = _make_run_config(setup, algo, init_like, seed, env)
        if stored_checkpoint:
            checkpoint = resume_checkpoint(directory, stored_checkpoint, run_config)
        else:
            checkpoint = Checkpoint(recipe=run_config, learning_rate=run_config.ppo.learning_rate)
        target_steps = resolve_target_steps(directory, checkpoint, steps, seconds)
        checkpoint = checkpoint.changed(target_steps=target_steps, device=device)
        description = _describe_run(setup, checkpoint) | {"seconds": seconds, "device": device}
        if not resume and repeats_unfinished_run(directory, run_config, description):
            checkpoint, stored_arrays = load_checkpoint(directory)
            print(f"note: continuing the unfinished run in {directory} from {checkpoint.steps} steps", file=sys.stderr)

        # The seed depends on the step count, so that a resumed run does not repeat its earlier random numbers.
        attempt_seed = int(np.random.SeedSequence((seed, checkpoint.steps)).generate_state(1)[0])
        algorithm_config = run_config.algorithm_config
        if env is None:
            env = stack.enter_context(contextlib.closing(VectorEnv(setup, algorithm_config.worlds, attempt_seed)))
        else:
            env.reset(seed=attempt_seed)
        stack.enter_context(use_torch_threads(_get_torch_thread_count(algorithm_config)))
        loop = _TrainingLoop(directory, setup, env, checkpoint, attempt_seed, stored_arrays, should_stop)
        stack.callback(loop.algorithm.close)
        if init_like and stored_arrays is None and isinstance(loop.algorithm, PpoAlgorithm):
            imitate_action_space(loop.algorithm, init_like)

        run_directory.mark_unfinished(directory)
        files.write_yaml(directory / CONFIG_FILE_NAME, description)
        loop.save_run()
        loop.run(math.inf if seconds is None else start_time + seconds, on_progress)
        policy = loop.save_run()
        if report:
            write_run_report(directory / "report.html", policy, loop.curves, record_preview(policy, setup.task))
        if not should_stop():
            run_directory.mark_finished(directory)
        return TrainingResult(policy, loop.step_count, loop.elapsed_s, env.blown_up, tuple(loop.curves))


class _TrainingLoop:
    """The algorithm and the progress of one training command."""

    def __init__(
        self,
        directory: Path,
        setup: Setup,
        env: BaseVectorEnv,
        checkpoint: Checkpoint,
        seed: int,
        stored_arrays: dict[str, Array] | None,
        should_stop: Callable[[], bool],
    ) -> None:
        """Construct the algorithm of `checkpoint`. A resumed run's `stored_arrays` restore it and the curriculum."""
        self._directory = directory
        self._setup = setup
        self._env = env
        self._initial_checkpoint = checkpoint
        self._deadline = math.inf
        self.step_count = checkpoint.steps
        self.elapsed_s = checkpoint.seconds
        self.curves = list(checkpoint.curves)

        algorithm_arrays = dict(stored_arrays or {})
        curriculum_keys = [key for key in algorithm_arrays if key.startswith(CURRICULUM_KEY_PREFIX)]
        if curriculum_keys:  # the algorithm's first reset samples from the restored levels
            env.load_state_dict({key: algorithm_arrays.pop(key) for key in curriculum_keys})
        self.algorithm = make_algorithm(
            env,
            checkpoint.recipe.algorithm_config,
            seed,
            checkpoint.device,
            lambda: should_stop() or time.monotonic() > self._deadline,
        )
        if stored_arrays is not None:
            self._restore_algorithm(algorithm_arrays)

    def run(self, end_time: float, on_progress: ProgressCallback | None) -> None:
        """Run iterations until the target steps, a stop request, or the last moment to finish by `end_time`."""
        loop_start_time = time.monotonic()
        last_save_time = loop_start_time
        if end_time < math.inf:
            self._deadline = end_time - _estimate_finishing_time_s(self._setup)
        time_budget_s = max(self._deadline - loop_start_time, 1e-9)
        target_steps = self._initial_checkpoint.target_steps or math.inf
        budget_fraction = 0.0
        while self.step_count < target_steps:
            # With target steps the schedule ignores the clock, so that the run is reproducible.
            progress = self.step_count / target_steps if target_steps < math.inf else budget_fraction
            metrics = self._run_iteration(progress)
            if metrics is None:
                return
            now = time.monotonic()
            self.step_count += int(metrics["steps"])
            self.elapsed_s = self._initial_checkpoint.seconds + now - loop_start_time
            time_fraction = (now - loop_start_time) / time_budget_s
            budget_fraction = min(1.0, max(self.step_count / target_steps, time_fraction))
            metrics = metrics | {"steps": self.step_count, "seconds": self.elapsed_s}
            if not self.curves or self.step_count - self.curves[-1]["steps"] >= self.step_count / _CURVE_RESOLUTION:
                self.curves.append(metrics)
            if on_progress:
                on_progress(budget_fraction, metrics)
            if now - last_save_time > _CHECKPOINT_INTERVAL_S:
                self.save_run()
                last_save_time = now

    def save_run(self) -> Policy:
        """Write the checkpoint and the policy file, and return the policy."""
        arrays = self.algorithm.state_dict()
        _validate_state_dict(arrays, self.algorithm.config.algo)
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise JointloopError(
                f"training diverged after {self.step_count} steps; {self._directory} keeps the last finite checkpoint"
            )
        checkpoint = self._initial_checkpoint.changed(
            steps=self.step_count,
            seconds=self.elapsed_s,
            learning_rate=self.algorithm.learning_rate,
            curves=self.curves,
        )
        save_checkpoint(self._directory, checkpoint, arrays | self._env.state_dict())

        provenance = {
            "seed": checkpoint.recipe.seed,
            "steps": checkpoint.steps,
            "config": _describe_run(self._setup, checkpoint),
            **checkpoint.recipe.model_dump(mode="json", include={"fit"}),
        }
        actor = self.algorithm.get_actor()
        policy = self._setup.export_policy(actor.build_graph, actor.predict, provenance)
        files.write_bytes(self._directory / "policy.onnx", policy.model)
        return policy

    def _run_iteration(self, progress: float) -> dict[str, float] | None:
        algorithm = self.algorithm
        if algorithm.should_stop():  # a plug-in might never poll it
            return None
        try:
            metrics = algorithm.run_iteration(progress)
        except WorkerLostError as error:
            self.save_run()
            raise WorkerLostError(
                f"{error}; {self._directory} keeps the run at {self.step_count} steps, and --resume continues it"
            ) from error
        if metrics is not None and not (isinstance(metrics, dict) and metrics.get("steps", 0) > 0):
            raise InputError(
                f"run_iteration of the algorithm {algorithm.config.algo!r} returned {metrics!r}; "
                "it must call self.step at least once, and return self.collect_metrics()"
            )
        return metrics

    def _restore_algorithm(self, arrays: dict[str, Array]) -> None:
        try:
            self.algorithm.load_state_dict(arrays)
        except (KeyError, IndexError, ValueError, RuntimeError) as error:
            self.algorithm.close()
            raise InputError(f"the checkpoint in {self._directory} does not fit this task's networks") from error
        self.algorithm.learning_rate = self._initial_checkpoint.learning_rate


def _make_run_config(
    setup: Setup, algo: str | AlgorithmConfig, init_like: str | None, seed: int, env: BaseVectorEnv | None
) -> RunConfig:
    config = make_algorithm_config(algo, setup.task) if isinstance(algo, str) else algo
    if env is not None:
        if differences := setup.options.list_differences(env.setup.options):
            raise InputError(f"the environment has another {join_names(differences)}; leave those options out")
        config = config.changed(worlds=env.num_envs)
    fields = dict(setup.options) | {"seed": seed, "init_like": init_like}
    if isinstance(config, Ppo):
        return RunConfig.parse(fields | {"ppo": config}, "train")
    if init_like:
        raise InputError(f"only ppo takes init_like, but the algorithm is {config.algo}; leave --init-like out")
    return RunConfig.parse(fields | {"ppo": setup.task.ppo, "learner": config}, "train")


def _describe_run(setup: Setup, checkpoint: Checkpoint) -> dict[str, Any]:
    """Return the contents of config.yaml that the policy file also stores."""
    run_config = checkpoint.recipe
    unused_config_key = "ppo" if run_config.learner else "learner"
    return {
        **run_config.model_dump(mode="json", exclude={"robot", "fit", unused_config_key}),
        "algo": run_config.algorithm_config.algo,
        "robot": setup.robot.name,
        "steps": checkpoint.target_steps,
        **setup.describe(),
    }


def _estimate_finishing_time_s(setup: Setup) -> float:
    """Return the expected time for the export, the report and the exit, from a sample of this interpreter's speed."""
    start_time = time.perf_counter()
    setup.pipeline.build_postprocessor()
    sum(number * number for number in range(500_000))
    return 80 * (time.perf_counter() - start_time)


def _get_torch_thread_count(config: AlgorithmConfig) -> int:
    """Return 1 for small batches, which gain nothing from torch's pool, whose idle threads compete with MuJoCo's."""
    if (
        isinstance(config, Ppo)
        and config.worlds * config.horizon // config.minibatches >= _MIN_MULTITHREADED_BATCH_SIZE
    ):
        return max(1, get_cpu_count() // 2)
    return 1


def _validate_budget(steps: int | None, seconds: float | None) -> None:
    if steps is not None and steps < 1:
        raise InputError(f"steps must be positive, not {steps}")
    if seconds is not None and not 0 < seconds < math.inf:
        raise InputError(f"seconds must be positive and finite, not {seconds}")


def _validate_state_dict(arrays: dict[str, Array], algo: str) -> None:
    for key, array in arrays.items():
        description = f"the key {key!r} in the state_dict of the algorithm {algo!r}"
        if key in (METADATA_KEY, "file", "allow_pickle") or key.startswith(CURRICULUM_KEY_PREFIX):
            raise InputError(f"{description} is reserved; choose another")  # `numpy.savez` takes two as arguments
        if not (isinstance(array, np.ndarray | np.generic) and array.dtype.kind in "biuf"):
            raise InputError(f"{description} holds a {type(array).__name__}; expected a numeric numpy array")
