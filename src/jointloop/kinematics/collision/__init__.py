"""Collision checks for an arm, in numpy alone, so that they also run on a robot's computer."""
