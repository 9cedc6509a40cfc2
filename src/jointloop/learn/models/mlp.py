"""A multilayer perceptron in one flat parameter vector, with its own Adam state and optional mirror symmetry."""

from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.adam import adam

from jointloop.learn.algorithm import Actor
from jointloop.learn.models.torch_utils import make_dense_actor
from jointloop.policy.mirror import MirrorMap
from jointloop.utils.arrays import Array

Layers = list[tuple[Tensor, Tensor]]
"""The weight [output, input] and the bias [output] of each layer."""

_IN_PLACE_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "elu": functional.elu_,
    "tanh": torch.tanh_,
}


class _ParameterBlock(NamedTuple):
    """A weight matrix or a vector. Mirrored, its flattened `values` are `mirror_sign * values[mirror_index]`."""

    values: Array
    mirror_index: Array
    mirror_sign: Array


class Mlp(torch.nn.Module):
    """A multilayer perceptron whose optimiser step is a few calls at any depth, because it has one parameter tensor.

    With `mirror_maps`, hidden units come in mirrored pairs and every weight equals its mirror image. The network is
    then exactly equivariant to the reflection, and learns both sides from each sample at no extra cost.
    """

    mirror_index: Tensor
    mirror_sign: Tensor
    input_gain: Tensor | None
    adam_moments: Tensor
    adam_step_count: Tensor

    def __init__(
        self,
        layer_sizes: Sequence[int],
        activation: str,
        output_gain: float,
        rng: np.random.Generator,
        mirror_maps: tuple[MirrorMap, MirrorMap] | None = None,
        log_std: float | None = None,
        input_gain: Sequence[float] = (),
    ) -> None:
        """Initialise the weights from `rng`.

        `layer_sizes` includes the input and the output, and `mirror_maps` has the reflections of those two.
        `output_gain` scales the last layer's initial weights. `log_std` adds a trainable log standard deviation for
        each output, with that initial value. `input_gain` has fixed factors on the first inputs.
        """
        super().__init__()
        self.activation = activation
        self._activate = _IN_PLACE_ACTIVATIONS[activation]
        self._is_symmetric = mirror_maps is not None
        self._weight_shapes = [(output_size, input_size) for input_size, output_size in pairwise(layer_sizes)]

        blocks = _make_parameter_blocks(layer_sizes, output_gain, rng, mirror_maps, log_std)
        self._block_sizes = [block.values.size for block in blocks]
        block_offsets = np.cumsum([0, *self._block_sizes[:-1]])
        values = np.concatenate([block.values.ravel() for block in blocks])
        mirror_sign = np.concatenate([block.mirror_sign.ravel() for block in blocks])
        mirror_index = np.concatenate([block.mirror_index.ravel() for block in blocks])
        mirror_index += np.repeat(block_offsets, self._block_sizes)
        is_first_of_pair = np.arange(len(values)) <= mirror_index
        values = np.where(is_first_of_pair, values, mirror_sign * values[mirror_index])

        padded_gain = [*input_gain, *[1.0] * (layer_sizes[0] - len(input_gain))]
        self.register_buffer("input_gain", torch.tensor(padded_gain) if input_gain else None)
        self.register_buffer("mirror_index", torch.tensor(mirror_index))
        self.register_buffer("mirror_sign", torch.tensor(mirror_sign, dtype=torch.float32))
        self.register_buffer("adam_moments", torch.zeros(2, len(values)))
        self.register_buffer("adam_step_count", torch.zeros(()))
        self.flat_parameters = torch.nn.Parameter(self._symmetrize(torch.tensor(values, dtype=torch.float32)))

    def forward(self, inputs: Tensor, layers: Layers | None = None) -> Tensor:
        """Return the outputs. `layers` from `unpack_parameters` saves unpacking them again."""
        *hidden_layers, output_layer = layers or self.unpack_parameters()[0]
        values = inputs
        for weight, bias in hidden_layers:
            values = self._activate(functional.linear(values, weight, bias))
        return functional.linear(values, *output_layer)

    def unpack_parameters(self) -> tuple[Layers, Tensor]:
        """Return the layers, and the log standard deviations if the network has them."""
        blocks = self.flat_parameters.split(self._block_sizes)
        layers = [
            (blocks[2 * index].view(shape), blocks[2 * index + 1]) for index, shape in enumerate(self._weight_shapes)
        ]
        if self.input_gain is not None:
            weight, bias = layers[0]
            layers[0] = weight * self.input_gain, bias
        return layers, blocks[-1]

    def get_log_std(self) -> Tensor:
        """Return a view of the log standard deviations of a network that was constructed with `log_std`."""
        return self.unpack_parameters()[1]

    def make_actor(self) -> Actor:
        """Return this network as an actor, for export."""
        return make_dense_actor(self.unpack_parameters()[0], self.activation, self)

    def minimize_loss(self, loss: Tensor, learning_rate: float) -> None:
        """Take one optimiser step on `loss`."""
        (gradient,) = torch.autograd.grad(loss, self.flat_parameters)
        self.apply_gradient(gradient, learning_rate)

    def apply_gradient(self, gradient: Tensor, learning_rate: float) -> None:
        """Take one Adam step, with the norm of `gradient` clipped to 1."""
        gradient = self._symmetrize(gradient)
        gradient /= gradient.norm().clamp(min=1.0)
        parameters: list[Any] = [self.flat_parameters.data]
        # This is the functional form, because the `Optimizer` class imports torch's compiler, which takes a second.
        adam(
            params=parameters,
            grads=[gradient],
            exp_avgs=[self.adam_moments[0]],
            exp_avg_sqs=[self.adam_moments[1]],
            max_exp_avg_sqs=[],
            state_steps=[self.adam_step_count],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=learning_rate,
            weight_decay=0,
            eps=1e-8,
            maximize=False,
        )

    def reset_optimizer(self) -> None:
        """Clear Adam's moments and step count."""
        self.adam_moments.zero_()
        self.adam_step_count.zero_()

    def _get_stored_tensors(self) -> dict[str, Tensor]:
        """Return the state of the network and its optimiser, by its keys in a checkpoint."""
        return {"flat": self.flat_parameters.data, "moments": self.adam_moments, "updates": self.adam_step_count}

    def _symmetrize(self, vector: Tensor) -> Tensor:
        """Average `vector` with its mirror image. Symmetric gradients keep symmetric weights symmetric."""
        if not self._is_symmetric:
            return vector
        return torch.addcmul(vector, self.mirror_sign, vector.index_select(0, self.mirror_index)).mul_(0.5)


def export_arrays(networks: Mapping[str, Mlp]) -> dict[str, Array]:
    """Return the state of `networks` under checkpoint keys such as `actor.flat`."""
    return {key: tensor.cpu().numpy() for key, tensor in _collect_stored_tensors(networks).items()}


def import_arrays(networks: Mapping[str, Mlp], arrays: Mapping[str, Array]) -> None:
    """Restore what `export_arrays` returned. Raise a ValueError if a key or a shape differs."""
    tensors = _collect_stored_tensors(networks)
    expected_shapes = {key: tuple(tensor.shape) for key, tensor in tensors.items()}
    actual_shapes = {key: array.shape for key, array in arrays.items()}
    if actual_shapes != expected_shapes:
        raise ValueError(f"expected arrays of the shapes {expected_shapes}, but got {actual_shapes}")
    for key, tensor in tensors.items():
        tensor.copy_(torch.tensor(arrays[key]))


def _collect_stored_tensors(networks: Mapping[str, Mlp]) -> dict[str, Tensor]:
    return {
        f"{network_name}.{key}": tensor
        for network_name, network in networks.items()
        for key, tensor in network._get_stored_tensors().items()
    }


def _make_parameter_blocks(
    layer_sizes: Sequence[int],
    output_gain: float,
    rng: np.random.Generator,
    mirror_maps: tuple[MirrorMap, MirrorMap] | None,
    log_std: float | None,
) -> list[_ParameterBlock]:
    """Return the weight and the bias of each layer, with He initialisation, and then the log standard deviations."""
    unit_maps: list[MirrorMap] = [(np.arange(size), np.ones(size)) for size in layer_sizes]
    if mirror_maps:
        input_map, output_map = mirror_maps
        hidden_maps = [(index[::-1], sign) for index, sign in unit_maps[1:-1]]
        unit_maps = [input_map, *hidden_maps, output_map]

    blocks = []
    layer_count = len(layer_sizes) - 1
    for layer, ((input_index, input_sign), (output_index, output_sign)) in enumerate(pairwise(unit_maps), 1):
        input_size = len(input_index)
        output_size = len(output_index)
        gain = output_gain if layer == layer_count else np.sqrt(2)
        weight = rng.normal(0, gain / np.sqrt(input_size), (output_size, input_size))
        weight_index = output_index[:, None] * input_size + input_index
        blocks.append(_ParameterBlock(weight, weight_index, np.outer(output_sign, input_sign)))
        blocks.append(_ParameterBlock(np.zeros(output_size), output_index, output_sign))
    if log_std is not None:
        output_index, _ = unit_maps[-1]
        blocks.append(_ParameterBlock(np.full(layer_sizes[-1], log_std), output_index, np.ones(layer_sizes[-1])))
    return blocks
