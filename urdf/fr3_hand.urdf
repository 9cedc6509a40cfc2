<?xml version="1.0"?>
<!-- The Franka Hand, to be mounted on fr3.urdf. Origins, inertias and limits are the vendor's figures
     (frankarobotics/franka_description 566ba44). The shapes are our estimates. -->
<robot name="fr3_hand">
  <material name="finger"><color rgba="0.25 0.27 0.3 1"/></material>

  <joint name="fr3_hand_joint" type="fixed">
    <parent link="fr3_link8"/><child link="fr3_hand"/><origin xyz="0 0 0" rpy="0 0 -0.785398163397448"/>
  </joint>
  <link name="fr3_hand">
    <inertial>
      <origin xyz="-0.0000376 0.0119128 0.020726"/><mass value="0.6544"/>
      <inertia ixx="0.00186" iyy="0.0003" izz="0.00174" ixy="0" ixz="0" iyz="-0.00002"/>
    </inertial>
    <collision><origin xyz="0 0 0.032" rpy="0 0 0"/><geometry><box size="0.06 0.2 0.06"/></geometry></collision>
    <visual><origin xyz="0 0 0.032" rpy="0 0 0"/><geometry><box size="0.06 0.2 0.06"/></geometry><material name="shell"/></visual>
  </link>

  <joint name="fr3_hand_tcp_joint" type="fixed">
    <parent link="fr3_hand"/><child link="fr3_hand_tcp"/><origin xyz="0 0 0.1034" rpy="0 0 0"/>
  </joint>
  <link name="fr3_hand_tcp"/>

  <joint name="fr3_finger_joint1" type="prismatic">
    <parent link="fr3_hand"/><child link="fr3_leftfinger"/><origin xyz="0 0 0.0584" rpy="0 0 0"/>
    <axis xyz="0 1 0"/><limit lower="0" upper="0.04" effort="100" velocity="0.2"/>
  </joint>
  <link name="fr3_leftfinger">
    <inertial>
      <origin xyz="0 0.015285 0.0219675"/><mass value="0.0291"/>
      <inertia ixx="8.49e-06" iyy="8.53e-06" izz="1.77e-06" ixy="0" ixz="0" iyz="-1.06e-06"/>
    </inertial>
    <collision><origin xyz="0 0.0085 0.027" rpy="0 0 0"/><geometry><box size="0.02 0.016 0.054"/></geometry></collision>
    <visual><origin xyz="0 0.0085 0.027" rpy="0 0 0"/><geometry><box size="0.02 0.016 0.054"/></geometry><material name="finger"/></visual>
  </link>

  <joint name="fr3_finger_joint2" type="prismatic">
    <parent link="fr3_hand"/><child link="fr3_rightfinger"/><origin xyz="0 0 0.0584" rpy="0 0 3.14159265358979"/>
    <axis xyz="0 1 0"/><limit lower="0" upper="0.04" effort="100" velocity="0.2"/><mimic joint="fr3_finger_joint1"/>
  </joint>
  <link name="fr3_rightfinger">
    <inertial>
      <origin xyz="0 0.015285 0.0219675"/><mass value="0.0291"/>
      <inertia ixx="8.49e-06" iyy="8.53e-06" izz="1.77e-06" ixy="0" ixz="0" iyz="-1.06e-06"/>
    </inertial>
    <collision><origin xyz="0 0.0085 0.027" rpy="0 0 0"/><geometry><box size="0.02 0.016 0.054"/></geometry></collision>
    <visual><origin xyz="0 0.0085 0.027" rpy="0 0 0"/><geometry><box size="0.02 0.016 0.054"/></geometry><material name="finger"/></visual>
  </link>
</robot>
