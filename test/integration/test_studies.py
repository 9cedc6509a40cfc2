"""The study runner: failures, resuming, and a user's task file."""

import csv
import json
import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from scipy.stats import sem

from jointloop.errors import InputError
from jointloop.policy.file import load_policy
from jointloop.studies.registry import STUDIES
from jointloop.studies.runner.local_pool import LocalPool
from jointloop.studies.tune import TuneStudy
from jointloop.utils.processes import get_descendant_pids, is_process_dead

from support.helpers import JOINTLOOP_COMMAND, ROOT, InProcessPool, run_expecting_error, run_json, wait_until
from support.toy_study import ToyStudy

USER_TASK_FILE = """
from dataclasses import replace

from jointloop import api

TASK = replace(api.find_task("{base_task}"), name="user-task", episode_s={episode_s})
SAME_TASK = TASK
"""


@pytest.fixture
def toy_study(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "test"), prepend=os.pathsep)
    return ToyStudy(seeds=6, log=str(tmp_path / "log"))


def read_only_row(path):
    (row,) = csv.DictReader(Path(path).read_text().splitlines())
    return row


def write_user_task(base_task="cartpole", episode_s=0.5):
    Path("user_task.py").write_text(USER_TASK_FILE.format(base_task=base_task, episode_s=episode_s))


def test_failed_runs_are_reported_excluded_from_means_and_retried(toy_study):
    for seed, failure_mode in ((1, "raise"), (2, "kill"), (4, "nan")):
        Path(f"log.{seed}").write_text(failure_mode)
    summary = toy_study.run("out", LocalPool(2))
    assert summary["failed"].keys() == {"seed1", "seed2", "seed4"}
    assert "SIGKILL" in summary["failed"]["seed2"]
    row = read_only_row("out/results.csv")
    assert (row["seeds"], row["failed"]) == ("3", "3")
    assert float(row["value"]) == pytest.approx(34 / 3)
    assert float(row["value_se"]) == pytest.approx(sem([0, 9, 25]))
    assert "seed1: ValueError: &lt;b&gt;no" in Path("out/report.html").read_text()
    assert toy_study.preview(Path("out"), worker_count=2) == {"runs": 6, "finished": 3, "workers": 2, "expected_s": 20}

    for path in Path().glob("log*"):
        path.unlink()
    assert toy_study.run("out")["table"][0]["value"] == pytest.approx(55 / 6)
    assert sorted(Path("log").read_text().split()) == ["1", "2", "4"]
    assert Path("out/runs/seed2/output.txt").read_text() == "2"
    assert json.loads(Path("out/runs/seed2/result.json").read_text())["figures"] == {"value": 4}


def test_directory_with_other_results_is_never_overwritten(toy_study):
    toy_study.changed(seeds=1).run("out")
    for study, directory, expected_error in (
        (toy_study.changed(log="other"), "out", "other options"),
        (toy_study.changed(task="other"), "out", "another study"),
        (toy_study, "out/runs", "not empty"),
    ):
        with pytest.raises(InputError, match=expected_error):
            study.run(directory)


def test_table_is_archived_before_a_smaller_study_replaces_it():
    for seed_count in (2, 3, 1, 1):
        ToyStudy(seeds=seed_count, log="log").run("out", InProcessPool())
    seed_counts = {path.name: int(read_only_row(path)["seeds"]) for path in Path("out").glob("*.csv")}
    assert seed_counts == {"results.csv": 1, "results-1.csv": 3}
    assert Path("out/report-1.html").exists()


def test_command_with_its_own_steps_does_not_erase_those_that_the_study_chose():
    step_counts = iter([100, 200])

    class SelfSizingStudy(ToyStudy):
        def resolve_steps(self, worker_count):
            return self.changed(steps=self.steps or next(step_counts))

    SelfSizingStudy(seeds=1, log="log").run("out", InProcessPool())
    with pytest.raises(InputError, match="other options"):
        SelfSizingStudy(seeds=1, log="other", steps=5).run("out", InProcessPool())
    SelfSizingStudy(seeds=1, log="log").run("out", InProcessPool())
    assert list(step_counts) == [200]


def test_killed_study_leaves_no_worker_and_resumes():
    command = ["study", "dyret", "cartpole", "--algos", "nes,cmaes", "--seeds", "2", "--steps", "1500", "--out", "out"]
    with subprocess.Popen(
        [*JOINTLOOP_COMMAND, *command, "--workers", "1"], stderr=subprocess.PIPE, text=True
    ) as process:
        assert "1 of 4 runs, about" in process.stderr.readline()
        worker_pids = get_descendant_pids(process.pid)
        process.send_signal(signal.SIGKILL)
    wait_until(lambda: all(map(is_process_dead, worker_pids)))
    (first_result_path,) = Path("out/runs").glob("*/result.json")
    modification_time_ns = first_result_path.stat().st_mtime_ns

    summary = run_json(*command)
    assert first_result_path.stat().st_mtime_ns == modification_time_ns
    assert [(row["learner"], row["seeds"]) for row in summary["table"]] == [("nes", 2), ("cmaes", 2)]
    assert Path(summary["report"]).read_text().count("<svg") == 1


def test_dry_run_counts_the_runs_and_writes_nothing():
    plan = run_json("study", "dyret", "--dry-run")
    assert (plan["runs"], plan["finished"]) == (18, 0)
    assert plan["expected_s"] > 0
    assert "unknown algorithm" in run_expecting_error("study", "dyret", "--algos", "ppo,sac")
    assert not any(Path().iterdir())


@pytest.mark.parametrize("task_argument", ["user_task.py", "user_task.py:SAME_TASK", "user_task:SAME_TASK"])
def test_worker_loads_a_user_task(task_argument, tmp_path, monkeypatch):
    if ".py" not in task_argument:
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    write_user_task()
    summary = run_json("study", "dyret", task_argument, "--algos", "nes", "--seeds", 1, "--steps", 1, "--workers", 1)
    assert summary["task"] == "user-task"
    assert load_policy("runs/dyret-user-task/runs/nes-seed0").meta.made["config"]["episode_s"] == 0.5


def test_tune_on_a_user_task_resumes_unless_its_configuration_has_changed():
    write_user_task()
    options = {"task": "user_task.py", "trials": 2, "steps": 1}
    summary = TuneStudy(**options).run("out", InProcessPool())
    assert summary["finished"] == 2
    run_json(*shlex.split(summary["findings"]["command"])[1:], "--steps", 1)
    assert load_policy("runs/tuned").meta.task == "user-task"
    assert TuneStudy(**options | {"task": str(Path("user_task.py").absolute())}).preview(Path("out"))["finished"] == 2

    write_user_task(episode_s=0.6)
    with pytest.raises(InputError, match="another configuration of the task user-task"):
        TuneStudy(**options).run("out", InProcessPool())


@pytest.mark.parametrize(
    ("name", "base_task", "options"),
    [
        ("explore", "cartpole", {"spaces": ("torque",)}),
        ("timing", "cartpole", {"spaces": ("torque",), "rates": (60,), "steps": 1}),
        ("capacity", "cartpole", {"spaces": (), "steps": 1}),
        ("impedance", "fr3-hold", {"kp": (128,), "kd": (8,), "steps": 1}),
        ("cloning", "fr3-lift", {"kp": (32,), "kd": (12,), "episodes": 1, "steps": 1}),
    ],
)
def test_study_job_runs_a_user_task(name, base_task, options):
    write_user_task(base_task, episode_s=5.0 if name == "cloning" else 0.5)
    summary = STUDIES.load(name)(task="user_task.py", seeds=1, **options).run("out", InProcessPool())
    assert summary["failed"] == {}
    assert summary["finished"] == summary["runs"] > 0
