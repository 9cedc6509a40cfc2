"""The task-independent environment: task configuration, runtime and Gymnasium wrappers."""
