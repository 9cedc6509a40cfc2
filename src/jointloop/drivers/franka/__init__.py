"""The `franka` driver for a Franka FR3 and its hand."""
