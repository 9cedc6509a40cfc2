"""The `mujoco` and `gazebo` drivers, which simulate the robot in the control loop."""
