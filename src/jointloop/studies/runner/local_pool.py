"""A pool of worker processes on this machine."""

import os
import tempfile
from multiprocessing.connection import wait

from jointloop.errors import JointloopError
from jointloop.studies.runner.results import Result, Run, RunOutcome, execute_run
from jointloop.utils.worker import WorkerProcess


class RunExecutor:
    """The object that a worker process serves."""

    def __init__(self, temporary_directory: str) -> None:
        """Put temporary files under `temporary_directory`, which the pool removes even if this process is killed."""
        os.environ["TMPDIR"] = temporary_directory
        tempfile.tempdir = temporary_directory

    def execute(self, run: Run) -> RunOutcome:
        return execute_run(run)


class LocalPool:
    """A `Pool` whose processes start on demand and are reused. A process that dies fails only its own run."""

    def __init__(self, worker_count: int) -> None:
        self.worker_count = worker_count
        self._idle_workers: list[WorkerProcess] = []
        self._active_runs: dict[WorkerProcess, Run] = {}
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="jointloop-", ignore_cleanup_errors=True)

    def submit(self, run: Run) -> None:
        self._idle_workers = [worker for worker in self._idle_workers if worker.process.poll() is None]
        worker = self._idle_workers.pop() if self._idle_workers else self._start_worker()
        worker.send("execute", run)
        self._active_runs[worker] = run

    def poll_outcomes(self, timeout_s: float) -> list[RunOutcome]:
        ready_connections = wait([worker.connection for worker in self._active_runs], timeout_s)
        ready_workers = [worker for worker in self._active_runs if worker.connection in ready_connections]
        outcomes = []
        for worker in ready_workers:
            try:
                outcome = worker.receive()
            except JointloopError as error:
                worker.close()
                outcome = RunOutcome(Result(run=self._active_runs[worker], error=str(error)), {})
            else:
                if outcome is None:  # a new worker first answers for its constructor
                    continue
                self._idle_workers.append(worker)
            del self._active_runs[worker]
            outcomes.append(outcome)
        return outcomes

    def close(self) -> None:
        for worker in (*self._idle_workers, *self._active_runs):
            worker.close()
        self._temporary_directory.cleanup()

    def _start_worker(self) -> WorkerProcess:
        return WorkerProcess("its worker", f"{__name__}:RunExecutor", self._temporary_directory.name)
