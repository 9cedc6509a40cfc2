"""The features of `bench features` as Python calls.

`python -m jointloop.bench.api_calls FEATURE SIZE OUTPUT INPUT` runs one, and prints its duration and its baseline's as
JSON. Each `_measure_*` function imports what it needs before it starts the timer, so that durations exclude imports.
"""

import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import mujoco
from mujoco.batch import Batch

from jointloop import api
from jointloop.bench.features import IMPORT_DESCRIPTION_PATH, NAMESPACE
from jointloop.bench.timing import measure_duration, record_call_durations
from jointloop.demonstrations import datasets
from jointloop.evaluation.runtime import get_policy_task
from jointloop.evaluation.sim2sim import run_sim2sim_check
from jointloop.policy.importer import import_policy
from jointloop.policy.session import OnnxSession
from jointloop.sim.gazebo.simulator import GazeboSimulator
from jointloop.sysid.compare import compare_deployments
from jointloop.sysid.regime import estimate_gain_regimes
from jointloop.utils.scheduling import get_cpu_count

_STUDY_STEP_COUNT = 20_000


@dataclass(frozen=True)
class _Arguments:
    size: int
    output_path: Path
    input_path: Path


class _Durations(NamedTuple):
    seconds: float
    baseline_s: float = 0.0
    """The baseline's duration, or 0 if the caller knows it."""


def _measure_with_inner_baseline(call: Callable[[], object], owner: Any, attribute_name: str) -> _Durations:
    """Time `call`. Its baseline is the time that it spends in the function `attribute_name` of `owner`."""
    with record_call_durations(owner, attribute_name) as inner_durations_s:
        duration_s = measure_duration(call)
    return _Durations(duration_s, sum(inner_durations_s))


def _measure_with_physics_baseline(call: Callable[[], object]) -> _Durations:
    return _measure_with_inner_baseline(call, Batch, "rollout")


def _measure_with_reader_baseline(call: Callable[[], object], bag: Path) -> _Durations:
    """Time `call`. Its baseline is the time that rosbags needs to deserialise every message of `bag`."""
    from rosbags.highlevel import AnyReader

    def read_bag() -> None:
        with AnyReader([bag]) as reader:
            for connection, _, data in reader.messages():
                reader.deserialize(data, connection.msgtype)

    return _Durations(measure_duration(call), measure_duration(read_bag))


def _measure_with_runs_baseline(call: Callable[[], object], study_directory: Path) -> _Durations:
    """Time a study. Its baseline is the total duration of its runs, divided evenly among the CPUs."""
    duration_s = measure_duration(call)
    results = [json.loads(path.read_text()) for path in study_directory.glob("runs/*/result.json")]
    return _Durations(duration_s, sum(result["seconds"] for result in results) / get_cpu_count())


def _measure_new_robot(arguments: _Arguments) -> _Durations:
    urdf_path = f"limbs-{arguments.size}.urdf"
    duration_s = measure_duration(lambda: api.write_proposal(api.propose(urdf_path), f"{arguments.output_path}.yaml"))
    return _Durations(duration_s, measure_duration(lambda: mujoco.MjModel.from_xml_path(urdf_path)))


def _measure_inspect(arguments: _Arguments) -> _Durations:
    return _measure_with_reader_baseline(lambda: estimate_gain_regimes(arguments.input_path), arguments.input_path)


def _measure_fit(arguments: _Arguments) -> _Durations:
    return _measure_with_physics_baseline(
        lambda: api.fit_recordings(api.load_robot("fr3"), [arguments.input_path], arguments.output_path)
    )


def _measure_eval(arguments: _Arguments) -> _Durations:
    return _measure_with_physics_baseline(lambda: api.evaluate(api.load_policy("go1-walk"), arguments.size))


def _measure_sim2sim_check(arguments: _Arguments) -> _Durations:
    return _measure_with_inner_baseline(
        lambda: run_sim2sim_check(api.load_policy("fr3-reach"), arguments.size), GazeboSimulator, "step"
    )


def _measure_compare(arguments: _Arguments) -> _Durations:
    return _measure_with_reader_baseline(
        lambda: compare_deployments(api.load_policy("fr3-hold"), [arguments.input_path], arguments.output_path),
        arguments.input_path,
    )


def _measure_import(arguments: _Arguments) -> _Durations:
    network_path = Path(f"net-{arguments.size}.onnx")
    duration_s = measure_duration(lambda: import_policy(network_path, IMPORT_DESCRIPTION_PATH))
    return _Durations(duration_s, measure_duration(lambda: OnnxSession(network_path.read_bytes())))


def _measure_deploy(arguments: _Arguments) -> _Durations:
    from jointloop.bringup.deployment import DeploymentConfig
    from jointloop.bringup.subprocess_launcher import run_deployment

    config = DeploymentConfig(
        policy="fr3-hold", driver="mujoco", seconds=arguments.size, namespace=NAMESPACE, bag=str(arguments.output_path)
    )
    return _Durations(measure_duration(lambda: run_deployment(config)))


def _measure_video(arguments: _Arguments) -> _Durations:
    from jointloop.viewer.simulation_source import SimulationSource
    from jointloop.viewer.video import write_video

    def export_video() -> None:
        policy = api.load_policy("go1-walk")
        source = SimulationSource(policy, get_policy_task(policy))
        write_video(source, arguments.output_path.with_suffix(".mp4"), arguments.size)

    return _Durations(measure_duration(export_video))


def _measure_replay(arguments: _Arguments) -> _Durations:
    from jointloop.viewer.bag_source import BagSource
    from jointloop.viewer.video import write_video

    def export_video() -> None:
        write_video(BagSource(api.load_robot("fr3"), arguments.input_path), arguments.output_path.with_suffix(".mp4"))

    return _Durations(measure_duration(export_video))


def _measure_retarget(arguments: _Arguments) -> _Durations:
    def retarget_expert() -> None:
        options = datasets.DatasetOptions("fr3-lift")
        dataset = datasets.read_torque_dataset(["expert"], options, None, arguments.size, 0, print)
        datasets.write_retargeted_dataset(dataset, 50.0, arguments.output_path, ["expert"])

    return _measure_with_physics_baseline(retarget_expert)


def _measure_train(arguments: _Arguments) -> _Durations:
    import_module("torch")  # `train` would import it while the timer runs
    train = api.train
    return _measure_with_physics_baseline(
        lambda: train(api.make_setup("joint-reach"), arguments.output_path, steps=arguments.size)
    )


def _measure_distill(arguments: _Arguments) -> _Durations:
    from jointloop.learn.imitation.distillation import distill_policy

    action_space = api.ActionSpace(name="velocity")
    return _measure_with_physics_baseline(
        lambda: distill_policy(api.load_policy("evobot-drive"), action_space, 0, arguments.size)
    )


def _measure_clone(arguments: _Arguments) -> _Durations:
    import torch

    from jointloop.envs.algorithm_config import BehaviorCloningConfig
    from jointloop.learn.imitation.behavior_cloning import clone_behavior

    def clone_demonstrations() -> None:
        dataset = datasets.read_target_dataset([arguments.input_path], datasets.DatasetOptions(), None)
        config = BehaviorCloningConfig(updates=arguments.size)
        clone_behavior(dataset.demonstrations, dataset.robot, dataset.law, dataset.task, config)

    return _measure_with_inner_baseline(clone_demonstrations, torch.autograd, "grad")


def _measure_study(arguments: _Arguments) -> _Durations:
    from jointloop.studies.dyret import DyretStudy

    study = DyretStudy(task="cartpole", algos=("ppo",), steps=_STUDY_STEP_COUNT, seeds=arguments.size)
    return _measure_with_runs_baseline(lambda: study.run(arguments.output_path), arguments.output_path)


def _measure_tune(arguments: _Arguments) -> _Durations:
    from jointloop.studies.tune import TuneStudy

    study = TuneStudy(task="joint-reach", steps=_STUDY_STEP_COUNT, trials=arguments.size)
    return _measure_with_runs_baseline(lambda: study.run(arguments.output_path), arguments.output_path)


MEASUREMENTS: dict[str, Callable[[_Arguments], _Durations]] = {
    "new-robot": _measure_new_robot,
    "inspect": _measure_inspect,
    "fit": _measure_fit,
    "train": _measure_train,
    "eval": _measure_eval,
    "gate": _measure_sim2sim_check,
    "deploy": _measure_deploy,
    "compare": _measure_compare,
    "video": _measure_video,
    "replay": _measure_replay,
    "import": _measure_import,
    "distill": _measure_distill,
    "retarget": _measure_retarget,
    "clone": _measure_clone,
    "study": _measure_study,
    "tune": _measure_tune,
}


def main() -> None:
    feature, size, output_path, input_path = sys.argv[1:]
    durations = MEASUREMENTS[feature](_Arguments(int(size), Path(output_path), Path(input_path)))
    print(json.dumps(durations._asdict()))


if __name__ == "__main__":
    main()
