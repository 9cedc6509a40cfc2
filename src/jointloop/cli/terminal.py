"""Terminal output. Results go to standard output; status messages and progress go to standard error."""

import contextlib
import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from jointloop.report.formatting import format_metrics
from jointloop.utils.processes import read_process_stat

_STAT_START_TIME_INDEX = 19
_MIN_JOINT_COLUMN_WIDTH = 9


def print_result(result: Mapping[str, object], as_json: bool) -> None:
    """Print `result` as one JSON object, or as one line per key with its label and unit."""
    if as_json:
        print(json.dumps(result, allow_nan=False))
    else:
        print_table(format_metrics(result))


def print_joint_result(result: Mapping[str, Any]) -> None:
    """Print `result` as text, followed by a table of its `per_joint` columns with a row for each of its `joints`."""
    print_result({key: value for key, value in result.items() if key not in ("joints", "per_joint")}, as_json=False)
    print_joint_table(result["joints"], result["per_joint"])


def print_columns(metrics_by_title: Mapping[str, Mapping[str, object]]) -> None:
    """Print several sets of metrics with the same keys side by side."""
    columns = [format_metrics(metrics) for metrics in metrics_by_title.values()]
    rows = [["", *metrics_by_title]]
    for cells in zip(*columns, strict=True):
        label, _ = cells[0]
        rows.append([label, *(text for _, text in cells)])
    print_table(rows)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print `rows` in left-aligned columns."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)).rstrip())


def print_joint_table(joints: Sequence[str], columns: Mapping[str, Sequence[float]]) -> None:
    """Print a blank line and a table with one row per joint."""
    joint_width = max(map(len, joints))
    widths = {name: max(_MIN_JOINT_COLUMN_WIDTH, len(name)) for name in columns}
    print()
    print(" " * joint_width, *(name.rjust(width) for name, width in widths.items()))
    for index, joint in enumerate(joints):
        print(joint.ljust(joint_width), *(f"{values[index]:{widths[name]}.4g}" for name, values in columns.items()))


def print_status(text: str) -> None:
    """Print a message to standard error. Errors are ignored, so that a disconnected terminal cannot abort a run."""
    with contextlib.suppress(OSError):
        print(text, file=sys.stderr, flush=True)


def get_process_start_time() -> float:
    """Return the time at which this process started, on the clock of `time.monotonic`."""
    start_ticks = int(read_process_stat(os.getpid())[_STAT_START_TIME_INDEX])
    age_s = time.clock_gettime(time.CLOCK_BOOTTIME) - start_ticks / os.sysconf("SC_CLK_TCK")
    return time.monotonic() - max(age_s, 0.0)


@contextlib.contextmanager
def show_progress_bar() -> Iterator[Callable[[float, str], bool]]:
    """Yield a function that displays a completed fraction and a description.

    The function returns False, and displays nothing, if standard error is not a terminal.
    """
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    columns = (progress.BarColumn(16), progress.TaskProgressColumn(), progress.TextColumn("{task.description}"))
    with progress.Progress(*columns, console=console, refresh_per_second=4, disable=not console.is_terminal) as bar:
        task_id = bar.add_task("", total=1)

        def update_bar(fraction: float, description: str) -> bool:
            bar.update(task_id, completed=fraction, description=description)
            return not bar.disable

        yield update_bar


@contextlib.contextmanager
def show_training_progress() -> Iterator[Callable[[float, dict[str, float]], None]]:
    """Yield an `on_progress` callback for `train`. It updates a bar on a terminal, and else prints a line per 10 %."""
    last_printed_decile = 0
    with show_progress_bar() as update_bar:

        def report_progress(fraction: float, metrics: dict[str, float]) -> None:
            nonlocal last_printed_decile
            description = _format_training_metrics(metrics)
            is_displayed = update_bar(fraction, description)
            decile = int(10 * fraction)
            if not is_displayed and decile > last_printed_decile:
                last_printed_decile = decile
                print_status(f"{fraction:4.0%}  {description}")

        yield report_progress


def _format_training_metrics(metrics: Mapping[str, float]) -> str:
    fields = [f"{metrics['seconds']:3.0f} s", f"{metrics['steps']:9,} steps", f"return {metrics['return']:.0f}"]
    fields += [f"{key.replace('_', ' ')} {value:.2f}" for key, value in metrics.items() if key.endswith("_error")]
    return "  ".join(fields)
