"""The ROS 2 nodes, their message conversion and the environment client. The logic lives in the packages below."""
