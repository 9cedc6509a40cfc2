"""A study with trivial runs, whose failures a test selects through files."""

import os
import signal
from pathlib import Path

from jointloop.studies.runner.results import Run
from jointloop.studies.study import Study


def execute_toy_run(run, output_directory):
    """Append the seed to the log file and return its square, or fail as the file `LOG.SEED` says."""
    seed = run.arguments["seed"]
    log_path = run.arguments["log"]
    with open(log_path, "a") as log_file:
        log_file.write(f"{seed}\n")
    failure_path = Path(f"{log_path}.{seed}")
    failure_mode = failure_path.read_text() if failure_path.exists() else None
    if failure_mode == "raise":
        raise ValueError("<b>no</b>")
    if failure_mode == "kill":
        os.kill(os.getpid(), signal.SIGKILL)
    (output_directory / "output.txt").write_text(str(seed))
    return {"value": float("nan") if failure_mode == "nan" else seed**2}


class ToyStudy(Study):
    NAME = "toy"
    COLUMNS = ("value",)

    task: str = "none"
    log: str

    def make_runs(self):
        return [
            Run(
                name=f"seed{seed}",
                job="toy",
                function=execute_toy_run,
                arguments={"seed": seed, "log": self.log},
                labels={"kind": "toy"},
                expected_s=10.0,
            )
            for seed in self.seed_range
        ]

    def make_report_sections(self, groups):
        return []
