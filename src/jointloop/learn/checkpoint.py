"""A training run's checkpoint: numeric arrays and JSON in one .npz file, which is read without unpickling."""

import io
import zipfile
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, SerializeAsAny, field_validator

from jointloop.envs.algorithm_config import AlgorithmConfig, Ppo
from jointloop.envs.setup import EnvOptions
from jointloop.errors import InputError
from jointloop.learn.registry import parse_algorithm_config
from jointloop.utils import files
from jointloop.utils.arrays import Array
from jointloop.utils.config import FrozenConfig

CHECKPOINT_FILE_NAME = "checkpoint.npz"
METADATA_KEY = "checkpoint"
"""The key of the array that holds the `Checkpoint` as UTF-8 JSON."""
CURRICULUM_KEY_PREFIX = "curriculum/"
"""The prefix of the keys of the environment's arrays. All other arrays are the algorithm's."""


class RunConfig(EnvOptions):
    """The options that a resumed run must share with the run that it continues. The field names are stored keys."""

    seed: NonNegativeInt
    ppo: Ppo
    """The hyperparameters of a PPO run. For another algorithm they are the task's."""
    init_like: str | None = None
    """The action space whose untrained policy the actor imitated before training."""
    learner: SerializeAsAny[AlgorithmConfig] | None = None
    """The hyperparameters of an algorithm other than PPO."""

    @field_validator("learner", mode="before")
    @classmethod
    def _parse_algorithm_config(cls, value: Any) -> Any:
        return parse_algorithm_config(value) if isinstance(value, dict) else value

    @property
    def algorithm_config(self) -> AlgorithmConfig:
        return self.learner or self.ppo


class Checkpoint(FrozenConfig):
    """The part of a checkpoint that is not an array. The field names are stored keys."""

    format: Literal[1] = 1
    recipe: RunConfig
    steps: NonNegativeInt = 0
    """The environment steps so far, summed over the environments."""
    target_steps: PositiveInt | None = None
    """The value of `steps` at which the run ends, or None if only a time limit ends it."""
    seconds: float = 0.0
    """The training time so far."""
    device: Literal["cpu", "cuda"] = "cpu"
    learning_rate: PositiveFloat
    curves: tuple[dict[str, float], ...] = ()
    """The metrics of a subsample of the iterations."""


def save_checkpoint(run_directory: Path, checkpoint: Checkpoint, arrays: dict[str, Array]) -> None:
    """Replace the checkpoint in `run_directory` atomically."""
    metadata = np.frombuffer(checkpoint.model_dump_json().encode(), np.uint8)
    contents: dict[str, Any] = {METADATA_KEY: metadata} | arrays
    buffer = io.BytesIO()
    np.savez(buffer, **contents)
    files.write_bytes(run_directory / CHECKPOINT_FILE_NAME, buffer.getvalue())


def load_checkpoint(run_directory: Path) -> tuple[Checkpoint, dict[str, Array]]:
    """Return the checkpoint in `run_directory`, and the arrays of its algorithm and its environment."""
    path = run_directory / CHECKPOINT_FILE_NAME
    if not path.exists():
        raise InputError(f"there is no run to resume in {run_directory}: it has no {CHECKPOINT_FILE_NAME}")
    try:
        arrays = dict(np.load(io.BytesIO(files.read_bytes(path, limit_mb=1024)), allow_pickle=False))
        metadata = arrays.pop(METADATA_KEY).tobytes().decode()
    except (ValueError, TypeError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is damaged, or is not a jointloop checkpoint") from error
    return Checkpoint.parse(metadata, path), arrays
