"""Tasks for legged robots, and their gait terms."""
