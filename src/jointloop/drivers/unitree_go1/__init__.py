"""The `go1` driver for a Unitree Go1, its UDP protocol, and an emulator of the robot."""
