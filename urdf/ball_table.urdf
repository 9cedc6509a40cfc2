<?xml version="1.0"?>
<!-- The tray of BallBalance. Sizes, densities and limits are those of isaac-sim/IsaacGymEnvs, tasks/ball_balance.py. -->
<robot name="ball_table">
  <material name="steel"><color rgba="0.6 0.63 0.68 1"/></material>
  <material name="paint"><color rgba="0.2 0.4 0.75 1"/></material>

  <link name="tray">
    <inertial>
      <origin xyz="0 0 0"/><mass value="1.5708"/>
      <inertia ixx="0.09823" iyy="0.09823" izz="0.19635" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 0" rpy="0 0 0"/><geometry><cylinder radius="0.5" length="0.02"/></geometry></collision>
    <visual><origin xyz="0 0 0" rpy="0 0 0"/><geometry><cylinder radius="0.5" length="0.02"/></geometry><material name="paint"/></visual>
  </link>

  <joint name="hip0" type="revolute">
    <parent link="tray"/><child link="upper0"/><origin xyz="0.4 0 -0.03" rpy="0 0.785398163 0"/>
    <axis xyz="0 1 0"/><limit lower="-0.7854" upper="0.7854" effort="1000" velocity="100"/>
  </joint>
  <link name="upper0">
    <inertial>
      <origin xyz="0 0 -0.18"/><mass value="0.4859"/>
      <inertia ixx="0.00606" iyy="0.00606" izz="0.0001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual><origin xyz="0 0 -0.18" rpy="0 0 0"/><geometry><cylinder radius="0.02" length="0.36"/></geometry><material name="steel"/></visual>
  </link>

  <joint name="knee0" type="revolute">
    <parent link="upper0"/><child link="lower0"/><origin xyz="0 0 -0.36" rpy="0 -1.570796327 0"/>
    <axis xyz="0 1 0"/><limit lower="-1.2217" upper="1.5708" effort="1000" velocity="100"/>
  </joint>
  <link name="lower0">
    <inertial>
      <origin xyz="0 0 -0.18"/><mass value="0.4859"/>
      <inertia ixx="0.00606" iyy="0.00606" izz="0.0001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual><origin xyz="0 0 -0.18" rpy="0 0 0"/><geometry><cylinder radius="0.02" length="0.36"/></geometry><material name="steel"/></visual>
    <collision><origin xyz="0 0 -0.36"/><geometry><sphere radius="0.02"/></geometry></collision>
  </link>

  <joint name="hip1" type="revolute">
    <parent link="tray"/><child link="upper1"/><origin xyz="-0.2 0.3464102 -0.03" rpy="0 0.785398163 2.094395102"/>
    <axis xyz="0 1 0"/><limit lower="-0.7854" upper="0.7854" effort="1000" velocity="100"/>
  </joint>
  <link name="upper1">
    <inertial>
      <origin xyz="0 0 -0.18"/><mass value="0.4859"/>
      <inertia ixx="0.00606" iyy="0.00606" izz="0.0001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual><origin xyz="0 0 -0.18" rpy="0 0 0"/><geometry><cylinder radius="0.02" length="0.36"/></geometry><material name="steel"/></visual>
  </link>

  <joint name="knee1" type="revolute">
    <parent link="upper1"/><child link="lower1"/><origin xyz="0 0 -0.36" rpy="0 -1.570796327 0"/>
    <axis xyz="0 1 0"/><limit lower="-1.2217" upper="1.5708" effort="1000" velocity="100"/>
  </joint>
  <link name="lower1">
    <inertial>
      <origin xyz="0 0 -0.18"/><mass value="0.4859"/>
      <inertia ixx="0.00606" iyy="0.00606" izz="0.0001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual><origin xyz="0 0 -0.18" rpy="0 0 0"/><geometry><cylinder radius="0.02" length="0.36"/></geometry><material name="steel"/></visual>
    <collision><origin xyz="0 0 -0.36"/><geometry><sphere radius="0.02"/></geometry></collision>
  </link>

  <joint name="hip2" type="revolute">
    <parent link="tray"/><child link="upper2"/><origin xyz="-0.2 -0.3464102 -0.03" rpy="0 0.785398163 4.188790205"/>
    <axis xyz="0 1 0"/><limit lower="-0.7854" upper="0.7854" effort="1000" velocity="100"/>
  </joint>
  <link name="upper2">
    <inertial>
      <origin xyz="0 0 -0.18"/><mass value="0.4859"/>
      <inertia ixx="0.00606" iyy="0.00606" izz="0.0001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual><origin xyz="0 0 -0.18" rpy="0 0 0"/><geometry><cylinder radius="0.02" length="0.36"/></geometry><material name="steel"/></visual>
  </link>

  <joint name="knee2" type="revolute">
    <parent link="upper2"/><child link="lower2"/><origin xyz="0 0 -0.36" rpy="0 -1.570796327 0"/>
    <axis xyz="0 1 0"/><limit lower="-1.2217" upper="1.5708" effort="1000" velocity="100"/>
  </joint>
  <link name="lower2">
    <inertial>
      <origin xyz="0 0 -0.18"/><mass value="0.4859"/>
      <inertia ixx="0.00606" iyy="0.00606" izz="0.0001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual><origin xyz="0 0 -0.18" rpy="0 0 0"/><geometry><cylinder radius="0.02" length="0.36"/></geometry><material name="steel"/></visual>
    <collision><origin xyz="0 0 -0.36"/><geometry><sphere radius="0.02"/></geometry></collision>
  </link>
</robot>
