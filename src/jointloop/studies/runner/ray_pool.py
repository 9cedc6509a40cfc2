"""A pool on an existing Ray cluster. Its nodes need this release of jointloop, but no shared file system."""

import logging
import socket
from typing import Any
from urllib.parse import urlsplit

import ray

from jointloop import __version__
from jointloop.errors import InputError
from jointloop.studies.runner.results import Result, Run, RunOutcome, execute_run

_CONNECT_TIMEOUT_S = 5.0


def _execute_on_node(run: Run, client_version: str) -> RunOutcome:
    if client_version != __version__:
        error = f"a node has jointloop {__version__}, and this machine {client_version}"
        return RunOutcome(Result(run=run, error=error), {})
    return execute_run(run)


class RayPool:
    """A `Pool` of Ray tasks with one CPU each. A run whose worker or node is lost restarts up to three times."""

    def __init__(self, address: str, worker_count: int | None = None) -> None:
        _check_reachable(address)
        try:
            ray.init(address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            raise InputError(f"cannot join the Ray cluster at {address}: {' '.join(str(error).split())}") from error
        self._fixed_worker_count = worker_count
        self._remote_function = ray.remote(num_cpus=1, max_retries=3)(_execute_on_node)
        self._active_runs: dict[Any, Run] = {}

    @property
    def worker_count(self) -> int:
        """The constructor's value, or else the cluster's current number of CPUs."""
        return self._fixed_worker_count or max(1, int(ray.cluster_resources().get("CPU", 0)))

    def submit(self, run: Run) -> None:
        self._active_runs[self._remote_function.remote(run, __version__)] = run

    def poll_outcomes(self, timeout_s: float) -> list[RunOutcome]:
        ready_references, _ = ray.wait(list(self._active_runs), timeout=timeout_s)
        outcomes = []
        for reference in ready_references:
            run = self._active_runs.pop(reference)
            try:
                outcomes.append(ray.get(reference))
            except ray.exceptions.RayError as error:
                last_line = str(error).strip().splitlines()[-1]
                outcomes.append(RunOutcome(Result(run=run, error=last_line), {}))
        return outcomes

    def close(self) -> None:
        for reference in self._active_runs:
            ray.cancel(reference, force=True)
        ray.shutdown()


def _check_reachable(address: str) -> None:
    """Raise an `InputError` if nothing listens at `address`. Ray itself would retry for minutes."""
    if address == "auto":
        return
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        if not (url.hostname and url.port):
            raise ValueError("give HOST:PORT, or auto")
        socket.create_connection((url.hostname, url.port), _CONNECT_TIMEOUT_S).close()
    except (OSError, ValueError) as error:
        raise InputError(f"no Ray cluster answers at {address}: {error}") from error
