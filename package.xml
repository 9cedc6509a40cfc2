<?xml version="1.0"?>
<package format="3">
  <name>jointloop</name>
  <version>0.1.0</version>
  <description>From a recording of a robot's joints to a learned policy running on it at 1 kHz</description>
  <maintainer email="maintainers@jointloop.invalid">The jointloop project</maintainer>
  <license>Apache-2.0</license>

  <!-- The libraries in pyproject.toml come from pip; see docs/deploy.md. -->
  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>lifecycle_msgs</exec_depend>
  <exec_depend>nav_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>rosgraph_msgs</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>trajectory_msgs</exec_depend>

  <!-- gz_sim.launch.py also needs ros_gz_bridge. -->

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
