"""The base class of the studies, which plans the runs, resumes them from a directory and summarises them."""

import contextlib
import csv
import io
import itertools
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveInt

from jointloop.errors import InputError
from jointloop.learn.algorithm import never_stop
from jointloop.report.study import ReportSection, write_study_report
from jointloop.studies.run_groups import RunGroup, group_results
from jointloop.studies.runner.local_pool import LocalPool
from jointloop.studies.runner.results import Result, Run, load_result
from jointloop.studies.runner.scheduler import Pool, Progress, estimate_makespan_s, run_all
from jointloop.utils import files
from jointloop.utils.config import FrozenConfig
from jointloop.utils.outputs import require_empty_directory, reserve_directory
from jointloop.utils.scheduling import get_cpu_count

MAX_RUNS = 20_000
_MANIFEST_FILE_NAME = "study.json"
_TABLE_FILE_NAME = "results.csv"
_REPORT_FILE_NAME = "report.html"

SeedCount = Annotated[int, Field(ge=1, le=100)]


class _Manifest(FrozenConfig):
    """The contents of `study.json`, which identifies the study that a directory holds."""

    format: Literal[1] = 1
    study: str
    task: str
    task_config: dict[str, Any] | None = None
    """The configuration of a task from a user's file, which may be edited between two commands."""
    steps: PositiveInt | None = None
    """The step count that the study chose itself."""
    reported_runs: tuple[str, ...] = ()
    """The names of the finished runs that `results.csv` and `report.html` summarise."""


class Study(FrozenConfig, ABC):
    """An experiment made of independent runs. Its fields are the options of `jointloop study`."""

    NAME: ClassVar[str]
    """The study's name on the command line and in `study.json`."""
    COLUMNS: ClassVar[tuple[str, ...]]
    """The metrics that the table shows."""

    task: str
    """A task's name, `FILE.py`, `FILE.py:NAME` or `module:NAME`."""
    seeds: SeedCount = 3
    first_seed: NonNegativeInt = 0
    steps: PositiveInt | None = None

    @property
    def task_name(self) -> str:
        """The name of the task that `task` selects."""
        return self.task

    @property
    def robot_description(self) -> str:
        """The text with which the report names the robot."""
        return ""

    @property
    def is_simulated(self) -> bool:
        """Whether no real robot takes part."""
        return True

    @property
    def seed_range(self) -> range:
        return range(self.first_seed, self.first_seed + self.seeds)

    @abstractmethod
    def make_runs(self) -> list[Run]:
        """Return the first runs. Every invalid option must raise its `InputError` here, before anything is written."""

    def make_next_runs(self, results: Sequence[Result]) -> list[Run]:
        """Return the runs that depend on the `results` so far. An empty list ends the study."""
        return []

    def resolve_steps(self, worker_count: int) -> Self:
        """Return the study with `steps` set, if it chooses them by this machine's speed. A resumed study keeps them."""
        return self

    def describe_user_task(self) -> dict[str, Any] | None:
        """Return the configuration of a task from a user's file, or None for a registered task."""
        return None

    def migrate_result(self, result: Result) -> Result:
        """Return a stored `result` with the names of this release."""
        return result

    def make_table_groups(self, groups: list[RunGroup]) -> list[RunGroup]:
        """Return the rows of the table, with the metrics that compare runs. Each of `groups` has a successful run."""
        return groups

    def make_findings(self, groups: Sequence[RunGroup]) -> dict[str, Any]:
        """Return the conclusions that are printed below the table, from the result of `make_table_groups`."""
        return {}

    @abstractmethod
    def make_report_sections(self, groups: Sequence[RunGroup]) -> list[ReportSection]:
        """Return the plots of the report, from the result of `make_table_groups`."""

    def preview(self, output_directory: Path | None = None, worker_count: int | None = None) -> dict[str, Any]:
        """Return the number of runs, and the expected time for those that `output_directory` lacks."""
        worker_count = worker_count or get_cpu_count()
        study = self._resolve_for_directory(output_directory, worker_count)
        results: list[Result] = []
        expected_s = 0.0
        while runs := study._plan_runs(results):
            stored_results = study._load_results(output_directory, runs) if output_directory else {}
            durations_s = [run.expected_s for run in runs if run.name not in stored_results]
            expected_s += estimate_makespan_s(durations_s, worker_count)
            results += [stored_results.get(run.name) or Result(run=run) for run in runs]
        finished_count = sum(bool(result.metrics) for result in results)
        return {"runs": len(results), "finished": finished_count, "workers": worker_count, "expected_s": expected_s}

    def run(
        self,
        output_directory: str | Path,
        pool: Pool | None = None,
        on_progress: Callable[[Progress], None] | None = None,
        should_stop: Callable[[], bool] = never_stop,
    ) -> dict[str, Any]:
        """Execute the runs that `output_directory` lacks, write the table and the report there, and close `pool`."""
        directory = Path(output_directory)
        with (
            contextlib.closing(pool or LocalPool(get_cpu_count())) as pool,
            reserve_directory(directory, resume=(directory / _MANIFEST_FILE_NAME).exists()),
        ):
            study = self._resolve_for_directory(directory, pool.worker_count)
            runs = study._plan_runs([])
            manifest = _load_manifest(directory) or self._make_manifest()
            if study.steps != self.steps:
                manifest = manifest.changed(steps=study.steps)
            _save_manifest(directory, manifest)

            results: list[Result] = []
            planned_count = 0
            while runs:
                planned_count += len(runs)
                stored_results = study._load_results(directory, runs)
                results += run_all(runs, stored_results, directory, pool, on_progress, should_stop)
                was_stopped = len(results) < planned_count
                runs = [] if was_stopped else study._plan_runs(results)

            finished_runs = [result.run.name for result in results if not result.error]
            if not set(manifest.reported_runs) <= set(finished_runs):
                _archive_summary(directory)
            _save_manifest(directory, manifest.changed(reported_runs=finished_runs))
            return study._write_summary(directory, planned_count, results)

    def _make_manifest(self) -> _Manifest:
        task_config = json.loads(json.dumps(self.describe_user_task()))  # as it will be read back
        return _Manifest(study=self.NAME, task=self.task_name, task_config=task_config)

    def _resolve_for_directory(self, directory: Path | None, worker_count: int) -> Self:
        """Return the study with its final `steps`. Raise an `InputError` if `directory` holds anything else."""
        if directory is None:
            return self.resolve_steps(worker_count)
        stored_manifest = _load_manifest(directory)
        if stored_manifest is None:
            require_empty_directory(directory)
            return self.resolve_steps(worker_count)
        manifest = self._make_manifest()
        if (stored_manifest.study, stored_manifest.task) != (manifest.study, manifest.task):
            raise InputError(
                f"{directory} holds another study ({stored_manifest.study} on {stored_manifest.task}) "
                "and is never overwritten; choose another directory"
            )
        if stored_manifest.task_config != manifest.task_config:
            raise InputError(
                f"{directory} holds runs with another configuration of the task {manifest.task} than {self.task} has, "
                "and is never overwritten; choose another directory"
            )
        return self.changed(steps=self.steps or stored_manifest.steps).resolve_steps(worker_count)

    def _plan_runs(self, results: Sequence[Result]) -> list[Run]:
        runs = self.make_next_runs(results) if results else self.make_runs()
        check_run_count(len(runs))
        names: set[str] = set()
        for run in runs:
            if run.name in names:
                raise InputError(f"a value is given twice, so two runs would be named {run.name}")
            names.add(run.name)
        return runs

    def _load_results(self, directory: Path, runs: Sequence[Run]) -> dict[str, Result]:
        results = {run.name: load_result(directory, run, self.migrate_result) for run in runs}
        return {name: result for name, result in results.items() if result}

    def _write_summary(self, directory: Path, planned_count: int, results: Sequence[Result]) -> dict[str, Any]:
        """Write the table and the report, and return what `--json` prints."""
        all_groups = group_results(results)
        failed_groups = [group for group in all_groups if not group.metrics]
        groups = [group for group in all_groups if group.metrics]
        if groups:
            groups = self.make_table_groups(groups)
        table = self._make_table(groups, failed_groups)
        failures = {result.run.name: result.error for result in results if result.error}
        summary = {
            "study": self.NAME,
            "task": self.task_name,
            "runs": planned_count,
            "finished": len(results) - len(failures),
            "failed": failures,
            "table": table,
            "findings": self.make_findings(groups) if groups else {},
        }
        table_path = directory / _TABLE_FILE_NAME
        report_path = directory / _REPORT_FILE_NAME
        files.write_bytes(table_path, _format_csv(table))
        options = self.model_dump(mode="json", exclude={"task"}) | {"robot": self.robot_description}
        sections = self.make_report_sections(groups) if groups else []
        write_study_report(report_path, summary | {"simulated": self.is_simulated}, options, sections)
        return summary | {"csv": str(table_path), "report": str(report_path)}

    def _make_table(self, groups: Sequence[RunGroup], failed_groups: Sequence[RunGroup]) -> list[dict[str, Any]]:
        """Return a row for each group. A metric that no run has is omitted, unless all runs have failed."""
        columns = [name for name in self.COLUMNS if not groups or any(len(group.get_values(name)) for group in groups)]
        table = []
        for group in (*groups, *failed_groups):
            row = group.labels | {"seeds": len(group.metrics), "failed": group.failed_count}
            for name in columns:
                row[name] = group.compute_mean(name)
                row[f"{name}_se"] = group.compute_standard_error(name)
            table.append(row)
        return table


def check_run_count(run_count: int) -> None:
    """Raise an `InputError` if a study would be too large. Call this before building a long list of runs."""
    if run_count > MAX_RUNS:
        raise InputError(f"a study has up to {MAX_RUNS} runs, not {run_count}")


def _load_manifest(directory: Path) -> _Manifest | None:
    path = directory / _MANIFEST_FILE_NAME
    return _Manifest.parse(files.read_text(path, limit_mb=16), path) if path.exists() else None


def _save_manifest(directory: Path, manifest: _Manifest) -> None:
    files.write_bytes(directory / _MANIFEST_FILE_NAME, manifest.model_dump_json(exclude_none=True).encode())


def _archive_summary(directory: Path) -> None:
    """Rename `results.csv` and `report.html` to `results-<number>.csv` and `report-<number>.html`."""
    paths = [path for path in (directory / _TABLE_FILE_NAME, directory / _REPORT_FILE_NAME) if path.exists()]
    for number in itertools.count(1):
        destinations = {path: path.with_stem(f"{path.stem}-{number}") for path in paths}
        if not any(destination.exists() for destination in destinations.values()):
            break
    for path, destination in destinations.items():
        path.rename(destination)


def _format_csv(table: Sequence[dict[str, Any]]) -> bytes:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(table[0]) if table else [])
    writer.writeheader()
    writer.writerows(table)
    return text.getvalue().encode()
