"""The models of behaviour cloning. Each predicts a standardised action chunk from standardised observations."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from jointloop.learn.models.mlp import Mlp
from jointloop.symbolic.ops import concatenate, select_columns
from jointloop.utils.arrays import Array

_HIDDEN_SIZE = 192
_LATENT_SIZE = 8
_KL_WEIGHT = 0.1
_NOISE_LEVELS = np.linspace(1, 0, 7)
"""The diffusion sampler's schedule. At level t, a sample is cos(t π/2) times the chunk plus sin(t π/2) times noise."""


class PolicyHead(ABC):
    """A model of action chunks, made of one or more networks."""

    networks: list[Mlp]
    """The trainable networks. Those that `predict` needs come first."""

    def __init__(self, observation_size: int, output_size: int, rng: np.random.Generator) -> None:
        self._rng = rng
        self.networks = [
            Mlp(layer_sizes, "elu", output_gain=0.1, rng=rng)
            for layer_sizes in self._get_layer_sizes(observation_size, output_size)
        ]

    @abstractmethod
    def _get_layer_sizes(self, observation_size: int, output_size: int) -> list[tuple[int, ...]]:
        """Return the layer sizes of each network."""

    @abstractmethod
    def compute_loss(self, observations: Tensor, targets: Tensor) -> Tensor:
        """Return the training loss of a batch."""

    @abstractmethod
    def predict(self, networks: Sequence[Callable[[Any], Any]], observations: Any) -> Any:
        """Return the action chunk deterministically. `observations` and `networks` are both on arrays or on symbols."""

    def _sample_noise(self, shape: Sequence[int]) -> Tensor:
        return torch.from_numpy(self._rng.standard_normal(tuple(shape), np.float32))


class RegressionHead(PolicyHead):
    """One network with a mean squared error loss."""

    def _get_layer_sizes(self, observation_size: int, output_size: int) -> list[tuple[int, ...]]:
        return [(observation_size, _HIDDEN_SIZE, _HIDDEN_SIZE, output_size)]

    def compute_loss(self, observations: Tensor, targets: Tensor) -> Tensor:
        return mse_loss(self.networks[0](observations), targets)

    def predict(self, networks: Sequence[Callable[[Any], Any]], observations: Any) -> Any:
        return networks[0](observations)


class VaeHead(PolicyHead):
    """A conditional variational autoencoder. The policy decodes the mean of the prior."""

    def _get_layer_sizes(self, observation_size: int, output_size: int) -> list[tuple[int, ...]]:
        decoder_sizes = (observation_size + _LATENT_SIZE, _HIDDEN_SIZE, _HIDDEN_SIZE, output_size)
        encoder_sizes = (observation_size + output_size, _HIDDEN_SIZE // 3, 2 * _LATENT_SIZE)
        return [decoder_sizes, encoder_sizes]

    def compute_loss(self, observations: Tensor, targets: Tensor) -> Tensor:
        decoder, encoder = self.networks
        mean, log_std = encoder(torch.cat([observations, targets], 1)).chunk(2, 1)
        latent = mean + log_std.exp() * self._sample_noise(mean.shape)
        kl_divergence = (0.5 * (mean.square() + (2 * log_std).exp() - 1) - log_std).mean()
        reconstruction_loss = mse_loss(decoder(torch.cat([observations, latent], 1)), targets)
        return reconstruction_loss + _KL_WEIGHT * kl_divergence

    def predict(self, networks: Sequence[Callable[[Any], Any]], observations: Any) -> Any:
        decoder = networks[0]
        return decoder(concatenate(observations, _broadcast_row(np.zeros(_LATENT_SIZE), observations)))


class DiffusionHead(PolicyHead):
    """A diffusion model that predicts the clean chunk, and samples by DDIM from one fixed noise vector."""

    def __init__(self, observation_size: int, output_size: int, rng: np.random.Generator) -> None:
        self._initial_noise = rng.standard_normal(output_size)
        super().__init__(observation_size, output_size, rng)

    def _get_layer_sizes(self, observation_size: int, output_size: int) -> list[tuple[int, ...]]:
        encoder_sizes = (observation_size, _HIDDEN_SIZE, _HIDDEN_SIZE)
        denoiser_sizes = (_HIDDEN_SIZE + output_size + 2, _HIDDEN_SIZE, _HIDDEN_SIZE, output_size)
        return [encoder_sizes, denoiser_sizes]

    def compute_loss(self, observations: Tensor, targets: Tensor) -> Tensor:
        encoder, denoiser = self.networks
        # The exponent favours high noise levels, at which the prediction must come from the observations.
        noise_level = torch.from_numpy(self._rng.random((len(observations), 1), np.float32) ** 0.4)
        angle = noise_level * (np.pi / 2)
        noisy_targets = angle.cos() * targets + angle.sin() * self._sample_noise(targets.shape)
        denoiser_inputs = torch.cat([encoder(observations), noisy_targets * angle.cos(), angle.cos(), angle.sin()], 1)
        return mse_loss(denoiser(denoiser_inputs), targets)

    def predict(self, networks: Sequence[Callable[[Any], Any]], observations: Any) -> Any:
        encoder, denoiser = networks
        embedding = encoder(observations)
        sample = _broadcast_row(self._initial_noise, observations)
        for angle, next_angle in pairwise((_NOISE_LEVELS * np.pi / 2).tolist()):
            scaled_sample = sample * np.cos(angle)
            level_encoding = _broadcast_row(np.array([np.cos(angle), np.sin(angle)]), observations)
            denoised = denoiser(concatenate(embedding, scaled_sample, level_encoding))
            noise_ratio = np.sin(next_angle) / np.sin(angle)
            sample = denoised * np.cos(next_angle) + (sample - denoised * np.cos(angle)) * noise_ratio
        return sample


def _broadcast_row(row: Array, batch: Any) -> Any:
    """Return `row` once for each row of `batch`, which is an array or a symbol."""
    return select_columns(batch, [0] * len(row)) * 0.0 + row


HEADS: dict[str, type[PolicyHead]] = {"regression": RegressionHead, "vae": VaeHead, "diffusion": DiffusionHead}
