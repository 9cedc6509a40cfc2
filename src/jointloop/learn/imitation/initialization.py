"""Initialisation of an actor with the exploration of another action space (section 4.2 of Eßer and others)."""

from dataclasses import replace

import numpy as np
import torch

from jointloop.envs.setup import get_action_space
from jointloop.learn.algorithms.ppo import PpoAlgorithm
from jointloop.learn.imitation.teacher_data import TEACHER_ENV_COUNT, collect_distillation_dataset, fit_network
from jointloop.policy.observations import Tensor

_SAMPLE_COUNT = 40_000
_UPDATE_COUNT = 1000


def imitate_action_space(algorithm: PpoAlgorithm, action_space_name: str) -> None:
    """Fit the untrained actor of `algorithm` to the torques and the noise of an untrained policy in another space.

    An untrained network outputs only noise, so the teacher consists of that space's law and the task's prior.
    """
    setup = algorithm.env.setup
    teacher_setup = replace(setup, action=get_action_space(setup.task, action_space_name))
    zero_weights = np.zeros((teacher_setup.pipeline.observation_size, teacher_setup.pipeline.output_size))

    def compute_zero_output(observations: Tensor) -> Tensor:
        return observations @ zero_weights

    teacher = teacher_setup.export_policy(compute_zero_output, compute_zero_output, {})
    torque_noise_std = algorithm.config.initial_std * np.abs(teacher_setup.law.c3)
    disturbance_std = np.tile(torque_noise_std, (TEACHER_ENV_COUNT, 1))
    dataset = collect_distillation_dataset(teacher, setup, disturbance_std, _SAMPLE_COUNT, algorithm.rng)

    observations = torch.from_numpy(dataset.observations).to(algorithm.device, torch.float32)
    actor_observations = algorithm.compute_actor_observations(observations).cpu().numpy()
    fit_network(algorithm.actor, actor_observations, dataset.outputs, _UPDATE_COUNT, algorithm.rng)
    log_std = np.log(torque_noise_std / np.abs(dataset.torque_per_output))
    with torch.no_grad():
        algorithm.actor.get_log_std().copy_(torch.from_numpy(log_std))
