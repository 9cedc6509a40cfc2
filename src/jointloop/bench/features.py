"""`bench features`: the time and memory of every feature through each of its interfaces, at two problem sizes.

This module must import nothing large, because a child's peak memory includes that of the process that starts it.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jointloop.bench.timing import measure_command
from jointloop.errors import lookup_name
from jointloop.utils import files
from jointloop.utils.processes import make_python_command

NAMESPACE = f"bench_{os.getpid()}"
"""The ROS namespace, which isolates the benchmark from any robot that is running."""
IMPORT_DESCRIPTION_PATH = files.PACKAGE_DIRECTORY / "config" / "imports" / "playground_go1.yaml"
SIZE_FACTORS = (1, 10)
_DRIVER_OPTIONS = f"--driver mujoco --namespace {NAMESPACE}"
_MOTION_BASELINE = "motion duration"
_READER_BASELINE = "rosbags' reader"
_RUNS_BASELINE = "run time without overhead"


@dataclass(frozen=True)
class FeatureBenchmark:
    """How to run one feature, and what to compare it with."""

    command: str
    """The arguments of `jointloop`. `{size}` is the problem size, `{out}` a new path and `{input}` the input's path."""
    base_size: int = 0
    """The problem size in `unit`, or 0 if the feature has none."""
    unit: str = ""
    baseline: str = "MuJoCo's steps"
    """A description of the part of the work that no implementation could avoid."""
    input_feature: str = ""
    """The feature whose output is this one's input."""
    stop_log_prefix: str = ""
    """The start of the log line at which the measurement ends, for a command that would keep running."""
    has_api_call: bool = True
    """Whether `bench/api_calls.py` has the feature as a Python call, which also measures the baseline."""
    baseline_module: str = ""
    """The module whose import time is the baseline, for a feature that measures start-up."""


def _make_startup_benchmark(command: str, module: str, stop_log_prefix: str = "") -> FeatureBenchmark:
    return FeatureBenchmark(
        command,
        baseline=f"importing {module}",
        stop_log_prefix=stop_log_prefix,
        has_api_call=False,
        baseline_module=module,
    )


FEATURES = {
    "help": _make_startup_benchmark("--help", "typer"),
    "list": _make_startup_benchmark("list", "typer"),
    "ready": _make_startup_benchmark(f"deploy go1-walk {_DRIVER_OPTIONS}", "rclpy", stop_log_prefix="ramp"),
    "new-robot": FeatureBenchmark("new-robot limbs-{size}.urdf --out {out}.yaml", 12, "joints", "MuJoCo's import"),
    "record": FeatureBenchmark(
        f"record fr3 {_DRIVER_OPTIONS} --seconds {{size}} --out {{out}}", 6, "s", _MOTION_BASELINE, has_api_call=False
    ),
    "inspect": FeatureBenchmark("inspect {input}", 6, "s", _READER_BASELINE, input_feature="record"),
    "fit": FeatureBenchmark("fit fr3 {input} --out {out}", 6, "s", input_feature="record"),
    "train": FeatureBenchmark("train joint-reach --steps {size} --out {out}", 100_000, "steps"),
    "eval": FeatureBenchmark("eval go1-walk --episodes {size}", 25, "episodes"),
    "gate": FeatureBenchmark("eval fr3-reach --sim gazebo --episodes {size}", 2, "episodes", "Gazebo's steps"),
    "deploy": FeatureBenchmark(
        f"deploy fr3-hold {_DRIVER_OPTIONS} --seconds {{size}} --bag {{out}}", 2, "s", _MOTION_BASELINE
    ),
    "compare": FeatureBenchmark(
        "compare fr3-hold {input} --out {out}", 2, "s", _READER_BASELINE, input_feature="deploy"
    ),
    "video": FeatureBenchmark("play go1-walk --seconds {size} --video {out}.mp4", 2, "s", _MOTION_BASELINE),
    "replay": FeatureBenchmark(
        "play fr3 --bag {input} --video {out}.mp4", 2, "s", _MOTION_BASELINE, input_feature="deploy"
    ),
    "import": FeatureBenchmark(
        "import net-{size}.onnx {description} --out {out}.onnx", 256, "hidden units", "onnxruntime's load"
    ),
    "distill": FeatureBenchmark(
        "distill evobot-drive --action velocity --samples {size} --out {out}", 15_000, "samples"
    ),
    "retarget": FeatureBenchmark("retarget expert --task fr3-lift --episodes {size} --out {out}", 10, "episodes"),
    "clone": FeatureBenchmark(
        "clone {input} --updates {size} --out {out}", 300, "updates", "backward passes", input_feature="retarget"
    ),
    "study": FeatureBenchmark(
        "study dyret cartpole --algos ppo --steps 20000 --seeds {size} --out {out}", 2, "runs", _RUNS_BASELINE
    ),
    "tune": FeatureBenchmark("tune joint-reach --steps 20000 --trials {size} --out {out}", 2, "trials", _RUNS_BASELINE),
}


def run_feature_benchmarks(names: Sequence[str], on_status: Callable[[str], None]) -> list[dict[str, Any]]:
    """Measure the features `names`, or all if it is empty, and return one row per feature, size and interface."""
    features = {name: lookup_name("feature", name, FEATURES) for name in names} or FEATURES
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        measure_command(make_python_command("jointloop.bench.inputs"), Path(directory))
        for name, feature in features.items():
            for size_factor in SIZE_FACTORS if feature.base_size else (1,):
                case = _BenchmarkCase(name, size_factor, Path(directory))
                on_status(f"{name} {case.size_label}")
                rows += case.measure_interfaces()
    return rows


class _BenchmarkCase:
    """One feature at one problem size. Its commands run in `directory`."""

    def __init__(self, name: str, size_factor: int, directory: Path) -> None:
        self._name = name
        self._feature = FEATURES[name]
        self._size_factor = size_factor
        self._directory = directory
        self._size = self._feature.base_size * size_factor
        self._output_name = f"{name}-{size_factor}"
        self._input_name = f"{self._feature.input_feature}-{size_factor}"
        self.size_label = f"{self._size:,} {self._feature.unit}" if self._size else ""

    def measure_interfaces(self) -> list[dict[str, Any]]:
        """Return one result row for each interface that the feature has."""
        feature = self._feature
        if feature.input_feature and not (self._directory / self._input_name).exists():
            _BenchmarkCase(feature.input_feature, self._size_factor, self._directory)._measure_cli()

        metrics_by_interface = {"CLI": self._measure_cli()}
        baseline_s = 0.0
        if feature.has_api_call:
            metrics_by_interface["Python"], baseline_s = self._measure_api_call()
        if self._name == "record":
            metrics_by_interface["ROS"] = self._measure_sysid_node()
        if self._name == "train":
            metrics_by_interface["ROS"] = self._measure_env_node()

        if feature.baseline == _MOTION_BASELINE:
            baseline_s = float(self._size)
        elif feature.baseline_module:
            baseline_s = measure_command([sys.executable, "-P", "-c", f"import {feature.baseline_module}"]).duration_s
        baseline = {"baseline": feature.baseline, "baseline_s": baseline_s}
        return [
            {"feature": self._name, "size": self.size_label, "interface": interface, **metrics, **baseline}
            for interface, metrics in metrics_by_interface.items()
        ]

    def _build_command(self, output_name: str) -> list[str]:
        placeholders = {
            "size": self._size,
            "out": output_name,
            "input": self._input_name,
            "description": IMPORT_DESCRIPTION_PATH,
        }
        arguments = [argument.format_map(placeholders) for argument in self._feature.command.split()]
        return [*make_python_command("jointloop"), *arguments]

    def _measure_cli(self) -> dict[str, float]:
        command = self._build_command(self._output_name)
        return measure_command(command, self._directory, self._feature.stop_log_prefix).to_metrics()

    def _measure_api_call(self) -> tuple[dict[str, float], float]:
        """Return the metrics of the Python call, whose time excludes its imports, and its baseline in seconds."""
        arguments = [self._name, str(self._size), f"{self._output_name}-py", self._input_name]
        measurement = measure_command([*make_python_command("jointloop.bench.api_calls"), *arguments], self._directory)
        durations = json.loads(measurement.stdout.splitlines()[-1])
        return measurement.to_metrics() | {"seconds": durations["seconds"]}, durations["baseline_s"]

    def _measure_sysid_node(self) -> dict[str, float]:
        """Measure `sysid_node` until it has recorded and starts to fit."""
        parameters = {
            "robot": "fr3",
            "driver": "mujoco",
            "seconds": float(self._size),
            "out": f"sysid-{self._size_factor}",
        }
        command = [*make_python_command("jointloop.nodes.sysid_node"), "--ros-args", "-r", f"__ns:=/{NAMESPACE}"]
        for name, value in parameters.items():
            command += ["-p", f"{name}:={value}"]
        return measure_command(command, self._directory, stop_log_prefix="fitting").to_metrics()

    def _measure_env_node(self) -> dict[str, float]:
        """Measure a training whose environments run in an `env_node`."""
        server_arguments = ["env", "joint-reach", "--worlds", "256", "--namespace", NAMESPACE]
        client_command = [*self._build_command(f"{self._output_name}-ros"), "--env-node", f"/{NAMESPACE}/env_node"]
        with subprocess.Popen(
            [*make_python_command("jointloop"), *server_arguments], stderr=subprocess.DEVNULL
        ) as server:
            try:
                return measure_command(client_command, self._directory).to_metrics()
            finally:
                server.terminate()
