"""The robot description: its robot file, URDF, safety limits and fit file."""
