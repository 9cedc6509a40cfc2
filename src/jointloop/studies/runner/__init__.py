"""The execution of a study's runs: scheduling, worker pools, stored results and time estimates."""
