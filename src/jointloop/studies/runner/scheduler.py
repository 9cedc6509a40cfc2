"""The distribution of runs over a pool of workers, with an estimate of the remaining time."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from jointloop.studies.runner.results import Result, Run, RunOutcome, save_outcome

_POLL_TIMEOUT_S = 0.25


class Pool(Protocol):
    """A set of workers, each of which executes one run at a time."""

    @property
    def worker_count(self) -> int:
        """The number of runs that can execute at once."""

    def submit(self, run: Run) -> None:
        """Start `run`, and return at once."""

    def poll_outcomes(self, timeout_s: float) -> list[RunOutcome]:
        """Return the outcomes that have not been returned yet, after waiting up to `timeout_s` for one."""

    def close(self) -> None:
        """Cancel the unfinished runs, and release the workers."""


@dataclass(frozen=True)
class Progress:
    """The state of a list of runs."""

    completed_count: int
    total_count: int
    remaining_s: float
    new_results: Sequence[Result]
    """The results that arrived since the previous report."""


def estimate_makespan_s(durations_s: Sequence[float], worker_count: int) -> float:
    """Return the total time if the longest remaining run always goes to the next free worker."""
    end_times = [0.0] * max(1, min(worker_count, len(durations_s)))
    for duration_s in sorted(durations_s, reverse=True):
        end_times[end_times.index(min(end_times))] += duration_s
    return max(end_times)


def run_all(
    runs: Sequence[Run],
    stored_results: Mapping[str, Result],
    study_directory: Path,
    pool: Pool,
    on_progress: Callable[[Progress], None] | None,
    should_stop: Callable[[], bool],
) -> list[Result]:
    """Execute the `runs` whose names `stored_results` lacks, longest first, and save each when it ends.

    Return the results in the order of `runs`, without those that `should_stop` prevented.
    """
    results = dict(stored_results)
    pending_runs = sorted((run for run in reversed(runs) if run.name not in results), key=lambda run: run.expected_s)
    active_runs: dict[str, tuple[Run, float]] = {}  # with their start times
    # The ratio of these sums over the successful runs corrects the other runs' estimates.
    total_actual_s = 1.0
    total_expected_s = 1.0
    while (pending_runs or active_runs) and not should_stop():
        while pending_runs and len(active_runs) < pool.worker_count:
            run = pending_runs.pop()
            pool.submit(run)
            active_runs[run.name] = run, time.monotonic()

        outcomes = pool.poll_outcomes(_POLL_TIMEOUT_S)
        for outcome in outcomes:
            save_outcome(study_directory, outcome)
            result = outcome.result
            results[result.run.name] = result
            del active_runs[result.run.name]
            if not result.error:
                total_actual_s += result.seconds
                total_expected_s += result.run.expected_s

        if on_progress:
            correction = total_actual_s / total_expected_s
            now = time.monotonic()
            durations_s = [correction * run.expected_s for run in pending_runs]
            for run, start_time in active_runs.values():
                durations_s.append(max(0.0, correction * run.expected_s - (now - start_time)))
            remaining_s = estimate_makespan_s(durations_s, pool.worker_count)
            on_progress(Progress(len(results), len(runs), remaining_s, [outcome.result for outcome in outcomes]))
    return [results[run.name] for run in runs if run.name in results]
