"""The `Simulator` interface, the scene description, and the MuJoCo and Gazebo simulators."""
