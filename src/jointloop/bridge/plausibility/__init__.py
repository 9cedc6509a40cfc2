"""Checks that the robot's signals agree with each other, and that it follows its commands."""
