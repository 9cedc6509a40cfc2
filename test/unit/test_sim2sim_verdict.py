"""The diagnosis of a failed sim-to-sim check."""

import pytest

from jointloop.evaluation.sim2sim import get_sim2sim_verdict

GOOD_METRICS = {"return": 50.0, "falls": 0.0}
FALLING_METRICS = {"return": 20.0, "falls": 0.5}


@pytest.mark.parametrize(
    ("metrics", "reference_metrics", "sine_mismatch", "expected_verdict"),
    [
        (FALLING_METRICS, GOOD_METRICS, 0.01, "a fragile policy"),
        (FALLING_METRICS, GOOD_METRICS, 0.3, "a model mismatch"),
        (FALLING_METRICS, FALLING_METRICS, 0.01, "poor in both"),
        (GOOD_METRICS | {"speed_error": None}, GOOD_METRICS, 0.01, "a fragile policy"),
    ],
)
def test_verdict_names_the_cause_of_a_failure(metrics, reference_metrics, sine_mismatch, expected_verdict):
    passed, verdict = get_sim2sim_verdict(metrics, reference_metrics, sine_mismatch)
    assert not passed
    assert expected_verdict in verdict
