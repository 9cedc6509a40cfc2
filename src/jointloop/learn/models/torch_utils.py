"""The device and the thread count of torch, and the conversion of torch layers to an `Actor`."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from jointloop.errors import InputError
from jointloop.learn.algorithm import Actor
from jointloop.learn.models.dense_graph import build_dense_graph
from jointloop.utils.arrays import Array


def validate_device(device: str) -> None:
    """Raise an `InputError` unless torch can use `device` on this machine."""
    if device not in ("cpu", "cuda"):
        raise InputError(f"unknown device {device!r}; choose from cpu, cuda")
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError(f"torch {torch.__version__} finds no CUDA device here; use --device cpu")


@contextlib.contextmanager
def use_torch_threads(thread_count: int) -> Iterator[None]:
    """Set the size of torch's thread pool inside the context."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(thread_count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)


def make_dense_actor(
    layers: Sequence[tuple[Tensor, Tensor]], activation: str, forward: Callable[[Tensor], Tensor]
) -> Actor:
    """Return an actor whose graph has `layers`, each a (weight, bias), and whose prediction calls `forward`."""
    layer_arrays = [(weight.detach().cpu().numpy(), bias.detach().cpu().numpy()) for weight, bias in layers]
    device = layers[0][0].device

    @torch.no_grad()
    def predict(observations: Array) -> Array:
        return forward(torch.from_numpy(observations).to(device)).cpu().numpy()

    return Actor(lambda observations: build_dense_graph(observations, layer_arrays, activation), predict)
