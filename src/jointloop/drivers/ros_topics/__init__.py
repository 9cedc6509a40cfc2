"""The `topics` driver for any robot with ROS 2 topics."""
