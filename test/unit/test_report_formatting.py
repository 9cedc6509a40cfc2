"""The text form of metrics and result tables."""

import pytest

from jointloop.model.fit import load_fit
from jointloop.report.formatting import format_metrics, format_table, get_fit_metrics

from support.helpers import FORMAT1_DIRECTORY


@pytest.mark.parametrize(
    ("key", "value", "expected"),
    [
        ("speed_error", 0.04213, ("speed error", "0.0421 m/s")),
        ("delay_ms", 7.0, ("delay", "7 ms")),
        ("steps_per_s", 30123.4, ("steps per s", "30,123")),
        ("falls", 0.025, ("falls", "2.5%")),
        ("drift", None, ("drift", "-")),
        ("blown_up", 0, ("diverged episodes", "0")),
        ("passed", False, ("passed", "no")),
        ("oscillating", [], ("oscillating", "-")),
        ("ros", {"loop_hz": 1000.0, "actions": 5}, ("ros", "loop 1,000 Hz; actions 5")),
    ],
)
def test_metric_has_its_label_and_unit(key, value, expected):
    assert format_metrics({key: value}) == [expected]


def test_table_merges_standard_errors_and_omits_empty_columns():
    rows = [
        {"algo": "ppo", "mean_return": 1.5, "mean_return_se": 0.25, "drift": None, "failed": 0},
        {"algo": "nes", "mean_return": None, "mean_return_se": None, "drift": None, "failed": 0},
    ]
    assert format_table(rows) == [["algo", "mean return"], ["ppo", "1.5 ± 0.25"], ["nes", "-"]]


def test_parameter_that_is_held_for_all_joints_is_listed_once():
    fit = load_fit(FORMAT1_DIRECTORY)
    held = (*(f"damping of {joint}" for joint in fit.joints), f"kp of {fit.joints[0]}", "delay")
    expected = ["damping of every joint", f"kp of {fit.joints[0]}", "delay"]
    assert get_fit_metrics(fit.changed(held=held))["held_at_prior"] == expected
