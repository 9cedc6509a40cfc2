"""Gazebo with its physics engine DART, as a second simulator."""
