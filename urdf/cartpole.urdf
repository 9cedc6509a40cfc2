<?xml version="1.0"?>
<!-- The masses and lengths of OmniIsaacGymEnvs' Cartpole are not published, so these are our estimates. -->
<robot name="cartpole">
  <material name="steel"><color rgba="0.6 0.63 0.68 1"/></material>
  <material name="paint"><color rgba="0.2 0.4 0.75 1"/></material>

  <link name="rail">
    <visual><origin xyz="0 0 1.1" rpy="0 0 0"/><geometry><box size="8 0.03 0.03"/></geometry><material name="steel"/></visual>
  </link>

  <joint name="cart_joint" type="prismatic">
    <parent link="rail"/><child link="cart"/><origin xyz="0 0 1.1" rpy="0 0 0"/>
    <axis xyz="1 0 0"/><limit lower="-4" upper="4" effort="400" velocity="100"/>
  </joint>
  <link name="cart">
    <inertial>
      <origin xyz="0 0 0"/><mass value="1"/>
      <inertia ixx="0.0067" iyy="0.0085" izz="0.0085" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual><origin xyz="0 0 0" rpy="0 0 0"/><geometry><box size="0.25 0.2 0.2"/></geometry><material name="paint"/></visual>
  </link>

  <joint name="pole_joint" type="continuous">
    <parent link="cart"/><child link="pole"/><origin xyz="0 -0.12 0" rpy="0 0 0"/>
    <axis xyz="0 1 0"/><limit effort="1000" velocity="100"/>
  </joint>
  <link name="pole">
    <inertial>
      <origin xyz="0 0 0.5"/><mass value="1"/>
      <inertia ixx="0.0835" iyy="0.0835" izz="0.0003" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual><origin xyz="0 0 0.5" rpy="0 0 0"/><geometry><box size="0.04 0.04 1"/></geometry><material name="steel"/></visual>
  </link>
</robot>
