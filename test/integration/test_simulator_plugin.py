"""The example of docs/extend/simulators.md as an installed plug-in, and mistakes in it."""

import numpy as np
import pytest

from jointloop.envs.vector_env import VectorEnv
from jointloop.errors import InputError
from jointloop.policy.file import load_policy
from jointloop.tasks.setup_factory import make_setup

from support.helpers import run_cli, run_expecting_error, run_json
from support.plugin_packages import install_plugin, read_documented_example, replace_once

EXAMPLE = read_documented_example("simulators")


def install_simulator(monkeypatch, source=EXAMPLE):
    install_plugin(monkeypatch, "jointloop.simulators", "decoupled", source, "DecoupledSimulator")


def test_environment_steps_the_plugin(monkeypatch):
    install_simulator(monkeypatch)
    setup = make_setup("joint-reach", sim="decoupled")
    env = VectorEnv(setup, 2, seed=0)
    env.reset()
    simulator = env.runtime.sim
    assert type(simulator).__name__ == "DecoupledSimulator"
    assert setup.task.fidelity.physics_hz == simulator.min_physics_hz
    target = np.tile(setup.law.q0 + 0.1, (2, 1))
    for _ in range(round(5 * setup.task.rate_hz)):
        simulator.step(setup.law.kp * target)
    assert simulator.get_state().q == pytest.approx(target, abs=1e-3)


def test_cli_lists_the_plugin_and_trains_in_it(monkeypatch):
    install_simulator(monkeypatch)
    assert "decoupled" in run_json("list")["simulators"]
    run_cli("train", "joint-reach", "--sim", "decoupled", "--worlds", 8, "--steps", 500, "--out", "run")
    provenance = load_policy("run").meta.made
    assert provenance["config"]["sim"] == "decoupled"
    assert provenance["steps"] >= 500


def test_undeclared_capability_is_rejected(monkeypatch):
    install_simulator(monkeypatch)
    error = run_expecting_error("train", "go1-walk", "--sim", "decoupled", "--out", "run")
    assert "DecoupledSimulator does not simulate the floating base of go1" in error


def test_unknown_name_lists_the_installed_simulators(monkeypatch):
    install_simulator(monkeypatch)
    with pytest.raises(InputError, match=r"'bullet'.*mujoco, gazebo, decoupled"):
        make_setup("joint-reach", sim="bullet")


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_message"),
    [
        ("(api.Simulator)", "", "must be a subclass of jointloop.api.Simulator"),
        ("def get_state", "def read_state", "does not implement get_state"),
        ("min_physics_hz = 1000.0", "supports_floating_base = True", "does not implement add_base_velocity"),
        (", initial_states=None, base=None", "", r"failed in reset\(\): TypeError"),
        ("return has_diverged", "return None", r"step\(\) .* must be an array of shape \(2,\), not NoneType"),
        ("return has_diverged", "return 1.0 * has_diverged", "must have the dtype bool, not float64"),
        ("self.robot, self.q,", "self.robot, self.q[:, :6],", r"State.q .* shape \(2, 7\), not \(2, 6\)"),
        ("import numpy as np", "import absent_engine", "No module named 'absent_engine'"),
    ],
)
def test_mistake_gives_an_input_error_that_names_the_plugin(monkeypatch, old_text, new_text, expected_message):
    install_simulator(monkeypatch, replace_once(EXAMPLE, old_text, new_text))
    with pytest.raises(InputError, match=expected_message) as error:
        VectorEnv(make_setup("joint-reach", sim="decoupled"), 2).reset()
    assert "the simulator 'decoupled'" in str(error.value)
