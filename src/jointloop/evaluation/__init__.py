"""Rollouts of a policy file, their metrics, and the sim-to-sim check."""
