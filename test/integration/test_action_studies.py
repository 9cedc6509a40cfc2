"""The studies of the action-space paper, at a size that shows only that they work."""

import shlex
from pathlib import Path

import pytest

from jointloop.policy.file import load_policy
from jointloop.studies.capacity import CapacityStudy
from jointloop.studies.explore import ExploreStudy
from jointloop.studies.init import InitStudy
from jointloop.studies.timing import TimingStudy

from support.helpers import InProcessPool, run_expecting_error, run_json

SMALL_STUDY = {"task": "evobot-drive-paper", "seeds": 1, "steps": 6000}


def run_study(study):
    """Run `study` in this process, and return its table."""
    summary = study.run("out", InProcessPool())
    assert summary["failed"] == {}
    return summary["table"]


def read_report():
    return Path("out/report.html").read_text()


def test_sweep_trains_the_law_of_each_cell_and_compares_with_the_published_returns():
    grid = ["--c1", "-20,0", "--c2", "-1,0", "--c3", 10]
    summary = run_json("study", "sweep", "evobot-drive-paper", *grid, "--seeds", 1, "--steps", 6000)
    assert max(row["normalised"] for row in summary["table"]) == 1
    assert summary["findings"]["cells_compared"] == 4
    laws = [load_policy(directory).law for directory in Path(summary["csv"]).parent.glob("runs/*")]
    coefficients = sorted((law.c1[0], law.c2[0], law.c3[0]) for law in laws)
    assert coefficients == [(-20, -1, 10), (-20, 0, 10), (0, -1, 10), (0, 0, 10)]
    report = Path(summary["report"]).read_text()
    assert "published" in report
    assert "stand-in" in report


def test_integrating_action_space_explores_a_wider_range():
    table = run_study(ExploreStudy(task="go1-walk-paper", seeds=1, spaces=("position", "delta-position")))
    position_std = {row["action"]: row["position_std"] for row in table}
    assert position_std["delta-position"] > 1.5 * position_std["position"]
    assert read_report().count("<svg") == 2


def test_position_policy_that_imitates_torque_control_explores_like_it(long):
    if not long:
        pytest.skip("imitation takes most of a minute: use --long")
    table = run_study(ExploreStudy(task="go1-walk-paper", seeds=1, spaces=("position", "torque")))
    position_std = {(row["action"], row["starts_like"]): row["position_std"] for row in table}
    assert position_std["torque", "torque"] > 2 * position_std["position", "position"]
    assert position_std["position", "torque"] > 1.5 * position_std["position", "position"]
    assert read_report().count("<svg") == 4


def test_init_has_the_four_curves_of_the_paper():
    table = run_study(InitStudy(**SMALL_STUDY))
    assert len({row["return"] for row in table}) == 4
    assert "torque like position" in read_report()


def test_timing_keeps_horizons_in_seconds_and_holds_the_torque():
    study = TimingStudy(**SMALL_STUDY, rates=(25, 200), spaces=("velocity",))
    for run in study.make_runs():
        ppo = run.arguments["learner"]
        rate_hz = run.labels["rate_hz"]
        assert ppo["gamma"] ** rate_hz == pytest.approx(study.ppo.gamma**50)
        assert ppo["horizon"] / rate_hz == pytest.approx(study.ppo.horizon / 50)
    assert len(run_study(study)) == 4
    held_policy = load_policy("out/runs/velocity_held_rate_hz=200-seed0")
    recomputed_policy = load_policy("out/runs/velocity_recomputed_rate_hz=200-seed0")
    assert held_policy.meta.rate_hz == 200
    assert held_policy.law.kd[0] == 0
    assert recomputed_policy.law.kd[0] == 1


def test_capacity_has_a_row_for_each_student():
    teacher, student = run_study(CapacityStudy(**SMALL_STUDY | {"steps": 20_000}, spaces=("velocity",)))
    assert teacher["normalised"] == 1
    assert student["policy"] == "velocity student"
    assert student["normalised"] == pytest.approx(student["return"] / teacher["return"])


def test_advise_keeps_the_best_candidates_and_prints_a_command_that_trains_the_winner():
    options = ["--spaces", "velocity,torque", "--steps", 54_000, "--seeds", 1, "--out", "out"]
    summary = run_json("study", "advise", "evobot-drive", *options)
    rows = sorted(summary["table"], key=lambda row: row["return"], reverse=True)
    first_ranking, second_ranking, final_ranking = (
        [row["options"] for row in rows if row["round"] == round_number] for round_number in (1, 2, 3)
    )
    assert (len(first_ranking), len(second_ranking), len(final_ranking)) == (6, 2, 2)
    assert set(second_ranking) == set(first_ranking[:2])

    command = summary["findings"]["command"]
    assert final_ranking[0] in command
    run_json(*shlex.split(command)[1:], "--steps", 1)
    final_laws = [load_policy(directory).meta.law for directory in Path("out/runs").glob("round3*")]
    assert load_policy("runs/advised").meta.law in final_laws


@pytest.mark.parametrize(
    ("arguments", "expected_error"),
    [
        (["sweep"], "task: Field required"),
        (["sweep", "evobot-drive", "--c1", "5"], "c1 <= 0"),
        (["timing", "evobot-drive", "--rates", "30,200"], "multiple"),
        (["init", "evobot-drive", "--rates", "50"], "takes no --rates"),
        (["init", "evobot-drive", "--ray-address", "127.0.0.1:1"], "no Ray cluster answers"),
    ],
)
def test_invalid_options_are_refused_before_anything_runs(arguments, expected_error):
    assert expected_error in run_expecting_error("study", *arguments)
    assert not any(Path().iterdir())
