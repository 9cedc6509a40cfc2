"""The built-in tasks, by family, and the registry that finds a task by name."""
