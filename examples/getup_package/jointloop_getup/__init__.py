"""A task and a driver for jointloop. `pyproject.toml` registers both as entry points."""
