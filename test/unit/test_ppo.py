"""The parts of PPO: advantage estimation, the learning-rate rule and the network."""

import numpy as np
import pytest
import torch

from jointloop.envs.symmetry import build_mirror_maps
from jointloop.learn.algorithms.ppo import adapt_learning_rate, compute_gae
from jointloop.learn.models.mlp import Mlp, export_arrays, import_arrays
from jointloop.tasks.setup_factory import make_setup


def make_mlp(layer_sizes=(3, 8, 2), seed=0):
    return Mlp(layer_sizes, "elu", output_gain=1.0, rng=np.random.default_rng(seed))


def test_gae_bootstraps_a_timeout_but_not_a_termination():
    rewards = np.ones((2, 3))
    values = np.array([[1.0] * 3, [2.0] * 3, [4.0] * 3])
    terminated = np.array([[False, True, False], [False] * 3])
    truncated = np.array([[False, False, True], [False] * 3])
    # With gamma and lambda at 0.5, the last step's advantage is 1 + 2 - 2 = 1.
    expected = np.array([[1 + 0.25 * 1, 0, 1], [1, 1, 1]])
    assert compute_gae(rewards, values, terminated, truncated, gamma=0.5, gae_lambda=0.5) == pytest.approx(expected)


@pytest.mark.parametrize(("kl_divergence", "expected"), [(0.03, 1e-3 / 1.5), (0.01, 1e-3), (0.004, 1.5e-3)])
def test_learning_rate_adapts_to_the_kl_divergence(kl_divergence, expected):
    assert adapt_learning_rate(1e-3, kl_divergence, kl_target=0.01) == pytest.approx(expected)


def test_optimizer_step_equals_torch_adam_with_gradient_clipping():
    network = make_mlp()
    reference = make_mlp()
    optimizer = torch.optim.Adam(reference.parameters(), 0.01)
    inputs = torch.linspace(-1, 1, 30).view(10, 3)
    for _ in range(5):
        network.minimize_loss(network(inputs).square().sum(), 0.01)
        optimizer.zero_grad()
        reference(inputs).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(reference.parameters(), 1.0)
        optimizer.step()
    assert torch.allclose(network.flat_parameters, reference.flat_parameters, atol=1e-5)


def test_symmetric_network_stays_equivariant_during_training():
    observation_map, _, output_map = build_mirror_maps(make_setup("go1-walk"))
    observation_index, observation_sign = observation_map
    output_index, output_sign = output_map
    rng = np.random.default_rng(0)
    network = Mlp((len(observation_index), 16, 16, 12), "relu", 1.0, rng, (observation_map, output_map))
    observations = rng.normal(size=(20, len(observation_index))).astype(np.float32)
    for _ in range(3):
        network.minimize_loss(network(torch.tensor(observations))[:, 0].sum(), 0.01)

    predict = network.make_actor().predict
    mirrored_observations = (observation_sign * observations[:, observation_index]).astype(np.float32)
    expected = output_sign * predict(observations)[:, output_index]
    assert predict(mirrored_observations) == pytest.approx(expected, abs=1e-4)


def test_exported_arrays_have_the_stored_keys_and_restore_the_optimizer():
    inputs = torch.linspace(-1, 1, 30).view(10, 3)
    original = make_mlp()
    original.minimize_loss(original(inputs).square().sum(), 0.01)
    arrays = export_arrays({"actor": original})
    assert list(arrays) == ["actor.flat", "actor.moments", "actor.updates"]

    restored = make_mlp(seed=1)
    import_arrays({"actor": restored}, arrays)
    for network in (original, restored):
        network.minimize_loss(network(inputs).square().sum(), 0.01)
    assert torch.equal(restored.flat_parameters, original.flat_parameters)
    with pytest.raises(ValueError, match="shapes"):
        import_arrays({"actor": make_mlp((3, 9, 2))}, arrays)
