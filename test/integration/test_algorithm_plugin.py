"""An installed package's algorithm. Its code is the example of docs/extend/algorithms.md."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from jointloop import api
from jointloop.learn.checkpoint import load_checkpoint
from jointloop.utils import files

from support.helpers import run_cli, run_expecting_error, run_json
from support.plugin_packages import read_documented_example

FAULTY_PLUGINS = """
from my_algorithms import RandomSearch


class NoSteps(RandomSearch):
    def run_iteration(self, progress):
        return self.collect_metrics()


class ListState(RandomSearch):
    def state_dict(self):
        return {"weights": [1.0]}


class ReservedKey(RandomSearch):
    def state_dict(self):
        return {"checkpoint": self.weights}


class Incomplete(RandomSearch.__base__):
    pass
"""
ENTRY_POINTS = """
[jointloop.algorithms]
random-search = my_algorithms:RandomSearch
no-steps = faulty_algorithms:NoSteps
list-state = faulty_algorithms:ListState
reserved-key = faulty_algorithms:ReservedKey
incomplete = faulty_algorithms:Incomplete
not-a-class = faulty_algorithms:__name__
missing = faulty_algorithms:Missing
"""


@pytest.fixture(scope="module")
def site_directory(tmp_path_factory):
    """A directory with the files that pip would install."""
    directory = tmp_path_factory.mktemp("site")
    (directory / "my_algorithms.py").write_text(read_documented_example("algorithms"))
    (directory / "faulty_algorithms.py").write_text(FAULTY_PLUGINS)
    metadata_directory = directory / "my_algorithms-1.0.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Metadata-Version: 2.1\nName: my-algorithms\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text(ENTRY_POINTS)
    return directory


@pytest.fixture(autouse=True)
def _install_plugin(site_directory, monkeypatch):
    monkeypatch.syspath_prepend(site_directory)
    monkeypatch.setenv("PYTHONPATH", str(site_directory), prepend=os.pathsep)


def test_plugin_is_listed_and_loads_without_torch():
    assert "random-search" in run_json("list")["learners"]
    code = "import sys, my_algorithms; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_plugin_learns_exports_and_resumes_with_its_own_hyperparameters():
    from my_algorithms import RandomSearchConfig

    config = RandomSearchConfig(algo="random-search", worlds=32, steps=30_000, sigma=0.3)
    result = api.train(api.make_setup("cartpole"), "run", algo=config, report=False)
    assert result.curves[-1]["return"] > 2 * result.curves[0]["return"]
    assert files.read_yaml(Path("run/config.yaml"))["learner"]["sigma"] == 0.3

    _, arrays = load_checkpoint(Path("run"))
    restored = api.train(
        api.make_setup("cartpole"), "run", algo=config, steps=10**6, resume=True, should_stop=lambda: True, report=False
    )
    assert arrays["weights"].any()
    assert np.array_equal(restored.policy.meta.replay.actions, result.policy.meta.replay.actions)

    run_cli("train", "cartpole", "--resume", "--steps", result.steps + 1, "--out", "run")
    checkpoint, _ = load_checkpoint(Path("run"))
    assert checkpoint.recipe.algorithm_config == config
    assert checkpoint.steps > result.steps


def test_study_compares_a_plugin_with_a_builtin_algorithm():
    options = ["--algos", "random-search,nes", "--seeds", 1, "--steps", 1, "--workers", 1]
    table = run_json("study", "dyret", "cartpole", *options)["table"]
    assert [(row["learner"], row["iterations"]) for row in table] == [("random-search", 1), ("nes", 1)]


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["no-steps"], "it must call self.step"),
        (["list-state"], "the key 'weights' in the state_dict"),
        (["reserved-key"], "the key 'checkpoint' in the state_dict"),
        (["incomplete"], "does not implement get_actor, load_state_dict, run_iteration, state_dict"),
        (["not-a-class"], "must be a subclass of jointloop.api.Algorithm"),
        (["missing"], "cannot load the algorithm"),
        (["random-search", "--preset", "thesis"], "the preset 'thesis' covers"),
    ],
)
def test_mistake_in_a_plugin_gives_one_error_that_names_it(arguments, expected_error):
    error = run_expecting_error("train", "cartpole", "--worlds", 4, "--out", "run", "--algo", *arguments)
    assert expected_error in error
    assert repr(arguments[0]) in error
