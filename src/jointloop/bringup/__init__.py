"""Starts the nodes of a job, with `ros2 launch` or as subprocesses, and configures their middleware."""
