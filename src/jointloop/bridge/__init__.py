"""The real-time control loop, its state machine and its safety checks. Nothing here imports ROS."""
