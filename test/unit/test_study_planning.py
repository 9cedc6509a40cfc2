"""The runs that the studies plan, and the tables that they derive from results. Nothing is trained."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import rankdata

from jointloop.errors import InputError
from jointloop.studies.impedance import ImpedanceStudy
from jointloop.studies.registry import STUDIES
from jointloop.studies.run_groups import RunGroup
from jointloop.studies.runner.results import Result, RunOutcome, save_outcome
from jointloop.studies.runner.scheduler import estimate_makespan_s
from jointloop.studies.shaping import ShapingStudy
from jointloop.studies.sweep import SweepStudy, load_published_returns
from jointloop.studies.transfer import TransferStudy
from jointloop.studies.tune import TuneStudy
from jointloop.tasks.setup_factory import make_setup

from support.helpers import InProcessPool


@given(st.lists(st.floats(0.1, 100), max_size=30), st.integers(1, 8))
def test_makespan_is_within_grahams_bound(durations_s, worker_count):
    mean_load_s = sum(durations_s) / worker_count
    longest_s = max(durations_s, default=0)
    makespan_s = estimate_makespan_s(durations_s, worker_count)
    assert max(mean_load_s, longest_s) - 1e-9 <= makespan_s <= mean_load_s + longest_s + 1e-9


@pytest.mark.parametrize("name", STUDIES.builtin_entries)
def test_study_stores_its_registered_name(name):
    assert name == STUDIES.load(name).NAME


@pytest.mark.parametrize(
    ("name", "options", "expected_job"),
    [
        ("sweep", {"task": "cartpole"}, "jointloop.studies.training:train_and_score"),
        ("dyret", {"task": "cartpole"}, "jointloop.studies.dyret:learn"),
        ("explore", {"task": "cartpole"}, "jointloop.studies.explore:roll_out"),
        ("capacity", {"task": "cartpole"}, "jointloop.studies.capacity:teach"),
        ("cloning", {"task": "fr3-reach"}, "jointloop.studies.cloning:clone_and_score"),
        ("noise", {"task": "fr3-reach"}, "jointloop.studies.noise:replay_noisily"),
        ("shaping", {}, "jointloop.studies.search:train_and_judge"),
        ("impedance", {}, "jointloop.studies.impedance:train_and_push"),
        ("transfer", {"driver": "mujoco", "kp": (128,), "kd": (8,)}, "jointloop.studies.transfer:transfer"),
    ],
)
def test_job_names_are_those_that_existing_results_store(name, options, expected_job):
    runs = STUDIES.load(name)(seeds=1, **options).make_runs()
    assert {run.job for run in runs} == {expected_job}
    assert list(runs[0].model_dump()) == ["name", "job", "arguments", "labels", "expected_s"]


def test_tune_reuses_results_that_store_an_old_reward_name(tmp_path):
    def rename_to_old(values):
        return {"restless" if name == "joint_vel_near_goal" else name: value for name, value in values.items()}

    study = TuneStudy(task="joint-reach", trials=2)
    directory = tmp_path / "out"
    study.run(directory, InProcessPool(), should_stop=lambda: True)
    for run in study.make_runs():
        factors = rename_to_old(run.arguments["factors"])
        options = run.arguments["choices"] | {"weights": rename_to_old(run.arguments["choices"]["weights"])}
        assert "restless" in factors
        old_run = run.changed(arguments=run.arguments | {"choices": options, "factors": factors})
        save_outcome(directory, RunOutcome(Result(run=old_run, metrics={"objective": 1.0, "factors": factors}), {}))

    assert study.preview(directory)["finished"] == 2
    assert "--reward joint_vel_near_goal=" in study.run(directory, InProcessPool())["findings"]["command"]


def test_rank_correlation_is_1_for_the_published_order():
    published = load_published_returns("go1-walk-paper")
    assert len(published) == 100
    assert published[-20, -1, 15, 0] == 1.0
    assert published[-10, -3, 10, 0] == 0.04
    ranks = rankdata(list(published.values()))
    groups = [
        RunGroup(dict(enumerate(cell)), [{"normalised": rank}]) for cell, rank in zip(published, ranks, strict=True)
    ]
    assert SweepStudy(task="go1-walk-paper").make_findings(groups)["rank_correlation"] == pytest.approx(1)


def test_full_sweep_has_the_size_of_the_paper():
    runs = SweepStudy(task="go1-walk-paper", full=True).make_runs()
    assert len(runs) == 300
    assert runs[0].arguments["learner"]["hidden"] == [512, 256, 128]


def test_shaping_searches_each_corner_of_the_grid():
    runs = ShapingStudy(trials=2).make_runs()
    wrist_kp_and_kd = {(run.arguments["choices"]["action"]["kp"][6], run.labels["kd"]) for run in runs}
    assert wrist_kp_and_kd == {(9.6, 1), (9.6, 24), (307.2, 1), (307.2, 24)}


def test_shaping_selects_the_trial_by_its_objective_and_not_by_its_success():
    groups = [
        RunGroup({"kp": 16, "kd": 1, "trial": trial}, [{"objective": objective, "success": success}])
        for trial, (objective, success) in enumerate([(0.1, 0.2), (0.9, 0.7), (0.5, 1.0)])
    ]
    (row,) = ShapingStudy().make_table_groups(groups)
    assert row.compute_mean("success_before") == 0.2
    assert row.compute_mean("success_after") == 0.7


def test_impedance_variants_select_their_tracking_reward():
    tracking_weights = []
    for run in ImpedanceStudy(kp=(16,), kd=(8,), seeds=1).make_runs():
        weights = make_setup("fr3-hold", weights=run.arguments["choices"]["weights"]).describe()["rewards"]
        tracking_weights.append((weights["pose_tracking_fine"], weights["pose_tracking_coarse"]))
    assert tracking_weights == [(1, 0), (0, 1), (0, 0)]


@pytest.mark.parametrize(
    ("study_class", "expected_error"), [(ImpedanceStudy, "which the task fr3-reach lacks"), (TransferStudy, "the axes")]
)
def test_study_for_one_kind_of_task_refuses_another_kind(study_class, expected_error):
    with pytest.raises(InputError, match=expected_error):
        study_class(task="fr3-reach").make_runs()
