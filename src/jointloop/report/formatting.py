"""Formatting of metrics and result tables as text, for reports and for the terminal.

Every command imports this module at start-up, so it must import nothing that is slow to load.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jointloop.model.fit import Fit

_UNITS_BY_KEY = {
    "speed_error": "m/s",
    "yaw_error": "rad/s",
    "drift": "m/s",
    "forward_speed": "m/s",
    "peak_landing_speed": "m/s",
    "peak_vibration": "rad/s²",
    "peak_foot_load": "body weights",
    "foot_lift": "m",
    "trunk_height": "m",
    "seconds": "s",
}
_UNITS_BY_SUFFIX = {"_hz": "Hz", "_us": "µs", "_ms": "ms", "_mb": "MB", "_mrad": "mrad", "_s": "s"}
_PERCENTAGE_KEYS = ("falls", "standing_falls", "success")
_LABELS_BY_KEY = {
    "blown_up": "diverged episodes",
    "foot_lift": "foot clearance",
    "peer_s": "reference recipe",
    "top_speed_share": "peak joint velocity / limit",
    "trunk_height": "minimum base height",
}
"""The standard terms for those JSON keys that are not one. Any other label is its key, with spaces for underscores."""
_STANDARD_ERROR_SUFFIX = "_se"
_FIT_ERROR_KEYS = {
    "check": "held_out_error_mrad",
    "unfitted_check": "held_out_error_before_fit_mrad",
    "fit": "training_error_mrad",
}


def format_metrics(metrics: Mapping[str, object]) -> list[tuple[str, str]]:
    """Return a (label, value with its unit) pair for each metric."""
    return [_format_metric(key, value) for key, value in metrics.items()]


def format_table(rows: Sequence[Mapping[str, object]]) -> list[list[str]]:
    """Return a header row and the formatted `rows`.

    A column `x_se` is merged into the column `x` as its standard error. Empty columns are omitted.
    """
    all_keys = rows[0] if rows else ()
    keys = [key for key in all_keys if not key.endswith(_STANDARD_ERROR_SUFFIX) and not _is_column_empty(rows, key)]
    header = [key.replace("_", " ") for key in keys]
    return [header, *([_format_cell(row, key) for key in keys] for row in rows)]


def get_fit_accuracy(fit: "Fit") -> dict[str, object]:
    """Return the RMS position errors of `fit`, and its delay."""
    accuracy: dict[str, object] = {
        key: 1000 * fit.error[split].position_rms for split, key in _FIT_ERROR_KEYS.items() if split in fit.error
    }
    accuracy["delay_ms"] = 1000 * fit.parameters.delay_s
    return accuracy


def get_fit_metrics(fit: "Fit") -> dict[str, object]:
    """Return the accuracy of `fit`, and the parameters that stayed at their prior or reached a bound."""
    return get_fit_accuracy(fit) | {
        "held_at_prior": _merge_joint_parameters(fit.held, len(fit.joints)),
        "at_bound": _merge_joint_parameters(fit.at_bound, len(fit.joints)),
    }


def _merge_joint_parameters(names: Sequence[str], joint_count: int) -> list[str]:
    """Replace the names "PARAMETER of JOINT" with one "PARAMETER of every joint" where all joints are listed."""
    parameters = [name.partition(" of ")[0] for name in names]
    counts = Counter(parameters)
    merged_names = [
        f"{parameter} of every joint" if counts[parameter] == joint_count > 1 else name
        for parameter, name in zip(parameters, names, strict=True)
    ]
    return list(dict.fromkeys(merged_names))


def _format_metric(key: str, value: object) -> tuple[str, str]:
    quantity, unit = _split_unit(key)
    label = _LABELS_BY_KEY.get(key, quantity.replace("_", " "))
    if value is None:
        return label, "-"
    if key in _PERCENTAGE_KEYS and isinstance(value, float):
        return label, f"{value:.1%}"
    return label, f"{_format_value(value)} {unit}".rstrip()


def _split_unit(key: str) -> tuple[str, str]:
    """Return `key` without its unit suffix, and its unit. A rate such as `steps_per_s` keeps its suffix."""
    if "_per_" not in key:
        for suffix, unit in _UNITS_BY_SUFFIX.items():
            if key.endswith(suffix):
                return key.removesuffix(suffix), unit
    return key, _UNITS_BY_KEY.get(key, "")


def _is_column_empty(rows: Sequence[Mapping[str, object]], key: str) -> bool:
    if key == "failed":  # a count of failed runs, which is of no interest while it is 0
        return not any(row[key] for row in rows)
    return all(row[key] is None for row in rows)


def _format_cell(row: Mapping[str, object], key: str) -> str:
    values = (row[key], row.get(key + _STANDARD_ERROR_SUFFIX))
    return " ± ".join(_format_value(value) for value in values if value is not None) or "-"


def _format_value(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    if isinstance(value, list | tuple):
        return ", ".join(map(_format_value, value)) or "-"
    if isinstance(value, dict):
        return "; ".join(f"{label} {text}" for label, text in format_metrics(value))
    return str(value)
