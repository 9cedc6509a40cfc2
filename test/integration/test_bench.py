"""`jointloop bench features`, on its two quickest features."""

from jointloop.bench import api_calls, features

from support.helpers import run_expecting_error


def test_feature_is_measured_through_each_interface(monkeypatch):
    monkeypatch.setattr(features, "SIZE_FACTORS", (1,))

    rows = features.run_feature_benchmarks(["list", "new-robot"], print)

    expected = [("", "CLI"), ("12 joints", "CLI"), ("12 joints", "Python")]
    assert [(row["size"], row["interface"]) for row in rows] == expected
    assert all(row[key] > 0 for row in rows for key in ("seconds", "peak_mb", "baseline_s"))


def test_every_feature_with_an_api_call_has_a_measurement():
    expected = {name for name, feature in features.FEATURES.items() if feature.has_api_call}
    assert api_calls.MEASUREMENTS.keys() == expected


def test_unknown_feature_is_rejected():
    assert "unknown feature" in run_expecting_error("bench", "features", "--only", "flying")
