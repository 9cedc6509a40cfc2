<?xml version="1.0"?>
<!-- DyRET (Nygaard, Martin, Torresen and Glette, ICRA 2019), turned so that x is forward. Origins, inertias and sizes
     are figures from dyret-robot/dyret_simulation 2cc7e50. Effort and speed are the stall torque and no-load speed
     that ROBOTIS gives for the MX-64AT and MX-106T at 12 V. -->
<robot name="dyret">
  <material name="metal"><color rgba="0.74 0.77 0.8 1"/></material>
  <material name="printed"><color rgba="0.85 0.45 0.15 1"/></material>
  <material name="servo"><color rgba="0.16 0.17 0.2 1"/></material>

  <link name="base">
    <inertial>
      <origin xyz="-0.00141 -0.00043 -0.00976"/><mass value="1.198"/>
      <inertia ixx="0.010283" iyy="0.0361165" izz="0.0452256" ixy="0.00012756" ixz="-3.501e-05" iyz="-1.077e-05"/>
    </inertial>
    <collision><origin xyz="0 0 0.00675"/><geometry><box size="0.475 0.259 0.0135"/></geometry></collision>
    <visual><origin xyz="0 0 0.00675"/><geometry><box size="0.475 0.259 0.0135"/></geometry><material name="metal"/></visual>
    <collision><origin xyz="0.222 0.114 -0.03055"/><geometry><box size="0.05 0.0402 0.0611"/></geometry></collision>
    <visual><origin xyz="0.222 0.114 -0.03055"/><geometry><box size="0.05 0.0402 0.0611"/></geometry><material name="servo"/></visual>
    <collision><origin xyz="0.222 -0.114 -0.03055"/><geometry><box size="0.05 0.0402 0.0611"/></geometry></collision>
    <visual><origin xyz="0.222 -0.114 -0.03055"/><geometry><box size="0.05 0.0402 0.0611"/></geometry><material name="servo"/></visual>
    <collision><origin xyz="-0.222 0.114 -0.03055"/><geometry><box size="0.05 0.0402 0.0611"/></geometry></collision>
    <visual><origin xyz="-0.222 0.114 -0.03055"/><geometry><box size="0.05 0.0402 0.0611"/></geometry><material name="servo"/></visual>
    <collision><origin xyz="-0.222 -0.114 -0.03055"/><geometry><box size="0.05 0.0402 0.0611"/></geometry></collision>
    <visual><origin xyz="-0.222 -0.114 -0.03055"/><geometry><box size="0.05 0.0402 0.0611"/></geometry><material name="servo"/></visual>
  </link>

  <joint name="fl_joint0" type="revolute">
    <parent link="base"/><child link="fl_hip"/><origin xyz="0.2214 0.1115 -0.0481"/>
    <axis xyz="1 0 0"/><limit lower="-1.57" upper="1.57" effort="6.0" velocity="6.6"/>
  </joint>
  <link name="fl_hip">
    <inertial>
      <origin xyz="0 0 -0.03687"/><mass value="0.034"/>
      <inertia ixx="1.833e-05" iyy="1.814e-05" izz="1.212e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="fl_joint1" type="revolute">
    <parent link="fl_hip"/><child link="fl_femur"/><origin xyz="0 0 -0.07205"/>
    <axis xyz="0 1 0"/><limit lower="-1.57" upper="1.57" effort="8.4" velocity="4.71"/>
  </joint>
  <link name="fl_femur">
    <inertial>
      <origin xyz="0 -0.01851 -0.04326"/><mass value="0.421"/>
      <inertia ixx="0.00068247" iyy="0.00046194" izz="0.00029436" ixy="0" ixz="0" iyz="-6.813e-05"/>
    </inertial>
    <collision><origin xyz="0 0 -0.01805"/><geometry><box size="0.0402 0.046 0.0651"/></geometry></collision>
    <visual><origin xyz="0 0 -0.01805"/><geometry><box size="0.0402 0.046 0.0651"/></geometry><material name="servo"/></visual>
    <collision><origin xyz="0 -0.042 -0.0521"/><geometry><box size="0.04 0.05 0.105"/></geometry></collision>
    <visual><origin xyz="0 -0.042 -0.0521"/><geometry><box size="0.04 0.05 0.105"/></geometry><material name="printed"/></visual>
    <collision><origin xyz="0 0 -0.07335"/><geometry><box size="0.0081 0.0343 0.0555"/></geometry></collision>
    <visual><origin xyz="0 0 -0.07335"/><geometry><box size="0.0081 0.0343 0.0555"/></geometry><material name="metal"/></visual>
  </link>
  <joint name="fl_ext0" type="prismatic">
    <parent link="fl_femur"/><child link="fl_femur_slider"/><origin xyz="0 0 -0.0716"/>
    <axis xyz="0 0 1"/><limit lower="-0.025" upper="0" effort="100" velocity="0.00045"/>
  </joint>
  <link name="fl_femur_slider">
    <inertial>
      <origin xyz="-0.00178 0 -0.08126"/><mass value="0.178"/>
      <inertia ixx="0.00014707" iyy="0.00012738" izz="4.496e-05" ixy="0" ixz="-2.05e-06" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.03"/><geometry><box size="0.0212 0.0436 0.06"/></geometry></collision>
    <visual><origin xyz="0 0 -0.03"/><geometry><box size="0.0212 0.0436 0.06"/></geometry><material name="metal"/></visual>
    <collision><origin xyz="-0.002 0 -0.08775"/><geometry><box size="0.0402 0.046 0.0651"/></geometry></collision>
    <visual><origin xyz="-0.002 0 -0.08775"/><geometry><box size="0.0402 0.046 0.0651"/></geometry><material name="servo"/></visual>
  </link>
  <joint name="fl_joint2" type="revolute">
    <parent link="fl_femur_slider"/><child link="fl_tibia"/><origin xyz="0 0 -0.1058"/>
    <axis xyz="0 1 0"/><limit lower="-1.57" upper="1.57" effort="8.4" velocity="4.71"/>
  </joint>
  <link name="fl_tibia">
    <inertial>
      <origin xyz="-0.00061 -0.0294 -0.05655"/><mass value="0.302"/>
      <inertia ixx="0.00098094" iyy="0.00079064" izz="0.00024586" ixy="-3.44e-06" ixz="4.52e-06" iyz="0.00021708"/>
    </inertial>
    <collision><origin xyz="-0.001 -0.048 -0.0321"/><geometry><box size="0.04 0.05 0.105"/></geometry></collision>
    <visual><origin xyz="-0.001 -0.048 -0.0321"/><geometry><box size="0.04 0.05 0.105"/></geometry><material name="printed"/></visual>
    <collision><origin xyz="0 0 -0.1088"/><geometry><box size="0.0081 0.0343 0.1505"/></geometry></collision>
    <visual><origin xyz="0 0 -0.1088"/><geometry><box size="0.0081 0.0343 0.1505"/></geometry><material name="metal"/></visual>
  </link>
  <joint name="fl_ext1" type="prismatic">
    <parent link="fl_tibia"/><child link="fl_foot"/><origin xyz="0 0 -0.06265"/>
    <axis xyz="0 0 1"/><limit lower="-0.1" upper="0" effort="100" velocity="0.00045"/>
  </joint>
  <link name="fl_foot">
    <inertial>
      <origin xyz="0 0 -0.09798"/><mass value="0.062"/>
      <inertia ixx="0.0001659" iyy="0.00016142" izz="8.54e-06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.06435"/><geometry><box size="0.0212 0.0436 0.1287"/></geometry></collision>
    <visual><origin xyz="0 0 -0.06435"/><geometry><box size="0.0212 0.0436 0.1287"/></geometry><material name="metal"/></visual>
    <collision><origin xyz="0 0 -0.14645"/><geometry><cylinder radius="0.014" length="0.0355"/></geometry></collision>
    <visual><origin xyz="0 0 -0.14645"/><geometry><cylinder radius="0.014" length="0.0355"/></geometry><material name="printed"/></visual>
    <collision><origin xyz="0 0 -0.16225"/><geometry><sphere radius="0.0142"/></geometry></collision>
    <visual><origin xyz="0 0 -0.16225"/><geometry><sphere radius="0.0142"/></geometry><material name="servo"/></visual>
  </link>

  <joint name="fr_joint0" type="revolute">
    <parent link="base"/><child link="fr_hip"/><origin xyz="0.2199 -0.1165 -0.0481"/>
    <axis xyz="1 0 0"/><limit lower="-1.57" upper="1.57" effort="6.0" velocity="6.6"/>
  </joint>
  <link name="fr_hip">
    <inertial>
      <origin xyz="0 0 -0.03687"/><mass value="0.034"/>
      <inertia ixx="1.833e-05" iyy="1.814e-05" izz="1.212e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="fr_joint1" type="revolute">
    <parent link="fr_hip"/><child link="fr_femur"/><origin xyz="0 0 -0.07205"/>
    <axis xyz="0 1 0"/><limit lower="-1.57" upper="1.57" effort="8.4" velocity="4.71"/>
  </joint>
  <link name="fr_femur">
    <inertial>
      <origin xyz="0 0.0184 -0.04326"/><mass value="0.421"/>
      <inertia ixx="0.00068414" iyy="0.00046194" izz="0.00029603" ixy="0" ixz="0" iyz="6.927e-05"/>
    </inertial>
    <collision><origin xyz="0 0 -0.01805"/><geometry><box size="0.0402 0.046 0.0651"/></geometry></collision>
    <visual><origin xyz="0 0 -0.01805"/><geometry><box size="0.0402 0.046 0.0651"/></geometry><material name="servo"/></visual>
    <collision><origin xyz="0 0.042 -0.0521"/><geometry><box size="0.04 0.05 0.105"/></geometry></collision>
    <visual><origin xyz="0 0.042 -0.0521"/><geometry><box size="0.04 0.05 0.105"/></geometry><material name="printed"/></visual>
    <collision><origin xyz="0 0 -0.07335"/><geometry><box size="0.0081 0.0343 0.0555"/></geometry></collision>
    <visual><origin xyz="0 0 -0.07335"/><geometry><box size="0.0081 0.0343 0.0555"/></geometry><material name="metal"/></visual>
  </link>
  <joint name="fr_ext0" type="prismatic">
    <parent link="fr_femur"/><child link="fr_femur_slider"/><origin xyz="0 0 -0.0716"/>
    <axis xyz="0 0 1"/><limit lower="-0.025" upper="0" effort="100" velocity="0.00045"/>
  </joint>
  <link name="fr_femur_slider">
    <inertial>
      <origin xyz="-0.00178 0 -0.08126"/><mass value="0.178"/>
      <inertia ixx="0.00014707" iyy="0.00012738" izz="4.496e-05" ixy="0" ixz="-2.05e-06" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.03"/><geometry><box size="0.0212 0.0436 0.06"/></geometry></collision>
    <visual><origin xyz="0 0 -0.03"/><geometry><box size="0.0212 0.0436 0.06"/></geometry><material name="metal"/></visual>
    <collision><origin xyz="-0.002 0 -0.08775"/><geometry><box size="0.0402 0.046 0.0651"/></geometry></collision>
    <visual><origin xyz="-0.002 0 -0.08775"/><geometry><box size="0.0402 0.046 0.0651"/></geometry><material name="servo"/></visual>
  </link>
  <joint name="fr_joint2" type="revolute">
    <parent link="fr_femur_slider"/><child link="fr_tibia"/><origin xyz="0 0 -0.1058"/>
    <axis xyz="0 1 0"/><limit lower="-1.57" upper="1.57" effort="8.4" velocity="4.71"/>
  </joint>
  <link name="fr_tibia">
    <inertial>
      <origin xyz="0.00061 0.0294 -0.05655"/><mass value="0.302"/>
      <inertia ixx="0.00098094" iyy="0.00079064" izz="0.00024586" ixy="-3.44e-06" ixz="-4.52e-06" iyz="-0.00021708"/>
    </inertial>
    <collision><origin xyz="-0.001 0.048 -0.0321"/><geometry><box size="0.04 0.05 0.105"/></geometry></collision>
    <visual><origin xyz="-0.001 0.048 -0.0321"/><geometry><box size="0.04 0.05 0.105"/></geometry><material name="printed"/></visual>
    <collision><origin xyz="0 0 -0.1088"/><geometry><box size="0.0081 0.0343 0.1505"/></geometry></collision>
    <visual><origin xyz="0 0 -0.1088"/><geometry><box size="0.0081 0.0343 0.1505"/></geometry><material name="metal"/></visual>
  </link>
  <joint name="fr_ext1" type="prismatic">
    <parent link="fr_tibia"/><child link="fr_foot"/><origin xyz="0 0 -0.06265"/>
    <axis xyz="0 0 1"/><limit lower="-0.1" upper="0" effort="100" velocity="0.00045"/>
  </joint>
  <link name="fr_foot">
    <inertial>
      <origin xyz="0 0 -0.09798"/><mass value="0.062"/>
      <inertia ixx="0.0001659" iyy="0.00016142" izz="8.54e-06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.06435"/><geometry><box size="0.0212 0.0436 0.1287"/></geometry></collision>
    <visual><origin xyz="0 0 -0.06435"/><geometry><box size="0.0212 0.0436 0.1287"/></geometry><material name="metal"/></visual>
    <collision><origin xyz="0 0 -0.14645"/><geometry><cylinder radius="0.014" length="0.0355"/></geometry></collision>
    <visual><origin xyz="0 0 -0.14645"/><geometry><cylinder radius="0.014" length="0.0355"/></geometry><material name="printed"/></visual>
    <collision><origin xyz="0 0 -0.16225"/><geometry><sphere radius="0.0142"/></geometry></collision>
    <visual><origin xyz="0 0 -0.16225"/><geometry><sphere radius="0.0142"/></geometry><material name="servo"/></visual>
  </link>

  <joint name="br_joint0" type="revolute">
    <parent link="base"/><child link="br_hip"/><origin xyz="-0.2249 -0.1135 -0.0481"/>
    <axis xyz="1 0 0"/><limit lower="-1.57" upper="1.57" effort="6.0" velocity="6.6"/>
  </joint>
  <link name="br_hip">
    <inertial>
      <origin xyz="0 0 -0.03687"/><mass value="0.034"/>
      <inertia ixx="1.833e-05" iyy="1.814e-05" izz="1.212e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="br_joint1" type="revolute">
    <parent link="br_hip"/><child link="br_femur"/><origin xyz="0 0 -0.07205"/>
    <axis xyz="0 1 0"/><limit lower="-1.57" upper="1.57" effort="8.4" velocity="4.71"/>
  </joint>
  <link name="br_femur">
    <inertial>
      <origin xyz="0 0.0184 -0.04326"/><mass value="0.421"/>
      <inertia ixx="0.00068414" iyy="0.00046194" izz="0.00029603" ixy="0" ixz="0" iyz="6.927e-05"/>
    </inertial>
    <collision><origin xyz="0 0 -0.01805"/><geometry><box size="0.0402 0.046 0.0651"/></geometry></collision>
    <visual><origin xyz="0 0 -0.01805"/><geometry><box size="0.0402 0.046 0.0651"/></geometry><material name="servo"/></visual>
    <collision><origin xyz="0 0.042 -0.0521"/><geometry><box size="0.04 0.05 0.105"/></geometry></collision>
    <visual><origin xyz="0 0.042 -0.0521"/><geometry><box size="0.04 0.05 0.105"/></geometry><material name="printed"/></visual>
    <collision><origin xyz="0 0 -0.07335"/><geometry><box size="0.0081 0.0343 0.0555"/></geometry></collision>
    <visual><origin xyz="0 0 -0.07335"/><geometry><box size="0.0081 0.0343 0.0555"/></geometry><material name="metal"/></visual>
  </link>
  <joint name="br_ext0" type="prismatic">
    <parent link="br_femur"/><child link="br_femur_slider"/><origin xyz="0 0 -0.0716"/>
    <axis xyz="0 0 1"/><limit lower="-0.025" upper="0" effort="100" velocity="0.00045"/>
  </joint>
  <link name="br_femur_slider">
    <inertial>
      <origin xyz="-0.00178 0 -0.08126"/><mass value="0.178"/>
      <inertia ixx="0.00014707" iyy="0.00012738" izz="4.496e-05" ixy="0" ixz="-2.05e-06" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.03"/><geometry><box size="0.0212 0.0436 0.06"/></geometry></collision>
    <visual><origin xyz="0 0 -0.03"/><geometry><box size="0.0212 0.0436 0.06"/></geometry><material name="metal"/></visual>
    <collision><origin xyz="-0.002 0 -0.08775"/><geometry><box size="0.0402 0.046 0.0651"/></geometry></collision>
    <visual><origin xyz="-0.002 0 -0.08775"/><geometry><box size="0.0402 0.046 0.0651"/></geometry><material name="servo"/></visual>
  </link>
  <joint name="br_joint2" type="revolute">
    <parent link="br_femur_slider"/><child link="br_tibia"/><origin xyz="0 0 -0.1058"/>
    <axis xyz="0 1 0"/><limit lower="-1.57" upper="1.57" effort="8.4" velocity="4.71"/>
  </joint>
  <link name="br_tibia">
    <inertial>
      <origin xyz="0.00061 0.0294 -0.05655"/><mass value="0.302"/>
      <inertia ixx="0.00098094" iyy="0.00079064" izz="0.00024586" ixy="-3.44e-06" ixz="-4.52e-06" iyz="-0.00021708"/>
    </inertial>
    <collision><origin xyz="-0.001 0.048 -0.0321"/><geometry><box size="0.04 0.05 0.105"/></geometry></collision>
    <visual><origin xyz="-0.001 0.048 -0.0321"/><geometry><box size="0.04 0.05 0.105"/></geometry><material name="printed"/></visual>
    <collision><origin xyz="0 0 -0.1088"/><geometry><box size="0.0081 0.0343 0.1505"/></geometry></collision>
    <visual><origin xyz="0 0 -0.1088"/><geometry><box size="0.0081 0.0343 0.1505"/></geometry><material name="metal"/></visual>
  </link>
  <joint name="br_ext1" type="prismatic">
    <parent link="br_tibia"/><child link="br_foot"/><origin xyz="0 0 -0.06265"/>
    <axis xyz="0 0 1"/><limit lower="-0.1" upper="0" effort="100" velocity="0.00045"/>
  </joint>
  <link name="br_foot">
    <inertial>
      <origin xyz="0 0 -0.09798"/><mass value="0.062"/>
      <inertia ixx="0.0001659" iyy="0.00016142" izz="8.54e-06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.06435"/><geometry><box size="0.0212 0.0436 0.1287"/></geometry></collision>
    <visual><origin xyz="0 0 -0.06435"/><geometry><box size="0.0212 0.0436 0.1287"/></geometry><material name="metal"/></visual>
    <collision><origin xyz="0 0 -0.14645"/><geometry><cylinder radius="0.014" length="0.0355"/></geometry></collision>
    <visual><origin xyz="0 0 -0.14645"/><geometry><cylinder radius="0.014" length="0.0355"/></geometry><material name="printed"/></visual>
    <collision><origin xyz="0 0 -0.16225"/><geometry><sphere radius="0.0142"/></geometry></collision>
    <visual><origin xyz="0 0 -0.16225"/><geometry><sphere radius="0.0142"/></geometry><material name="servo"/></visual>
  </link>

  <joint name="bl_joint0" type="revolute">
    <parent link="base"/><child link="bl_hip"/><origin xyz="-0.2234 0.1145 -0.0481"/>
    <axis xyz="1 0 0"/><limit lower="-1.57" upper="1.57" effort="6.0" velocity="6.6"/>
  </joint>
  <link name="bl_hip">
    <inertial>
      <origin xyz="0 0 -0.03687"/><mass value="0.034"/>
      <inertia ixx="1.833e-05" iyy="1.814e-05" izz="1.212e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="bl_joint1" type="revolute">
    <parent link="bl_hip"/><child link="bl_femur"/><origin xyz="0 0 -0.07205"/>
    <axis xyz="0 1 0"/><limit lower="-1.57" upper="1.57" effort="8.4" velocity="4.71"/>
  </joint>
  <link name="bl_femur">
    <inertial>
      <origin xyz="0 -0.01851 -0.04326"/><mass value="0.421"/>
      <inertia ixx="0.00068247" iyy="0.00046194" izz="0.00029436" ixy="0" ixz="0" iyz="-6.813e-05"/>
    </inertial>
    <collision><origin xyz="0 0 -0.01805"/><geometry><box size="0.0402 0.046 0.0651"/></geometry></collision>
    <visual><origin xyz="0 0 -0.01805"/><geometry><box size="0.0402 0.046 0.0651"/></geometry><material name="servo"/></visual>
    <collision><origin xyz="0 -0.042 -0.0521"/><geometry><box size="0.04 0.05 0.105"/></geometry></collision>
    <visual><origin xyz="0 -0.042 -0.0521"/><geometry><box size="0.04 0.05 0.105"/></geometry><material name="printed"/></visual>
    <collision><origin xyz="0 0 -0.07335"/><geometry><box size="0.0081 0.0343 0.0555"/></geometry></collision>
    <visual><origin xyz="0 0 -0.07335"/><geometry><box size="0.0081 0.0343 0.0555"/></geometry><material name="metal"/></visual>
  </link>
  <joint name="bl_ext0" type="prismatic">
    <parent link="bl_femur"/><child link="bl_femur_slider"/><origin xyz="0 0 -0.0716"/>
    <axis xyz="0 0 1"/><limit lower="-0.025" upper="0" effort="100" velocity="0.00045"/>
  </joint>
  <link name="bl_femur_slider">
    <inertial>
      <origin xyz="-0.00178 0 -0.08126"/><mass value="0.178"/>
      <inertia ixx="0.00014707" iyy="0.00012738" izz="4.496e-05" ixy="0" ixz="-2.05e-06" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.03"/><geometry><box size="0.0212 0.0436 0.06"/></geometry></collision>
    <visual><origin xyz="0 0 -0.03"/><geometry><box size="0.0212 0.0436 0.06"/></geometry><material name="metal"/></visual>
    <collision><origin xyz="-0.002 0 -0.08775"/><geometry><box size="0.0402 0.046 0.0651"/></geometry></collision>
    <visual><origin xyz="-0.002 0 -0.08775"/><geometry><box size="0.0402 0.046 0.0651"/></geometry><material name="servo"/></visual>
  </link>
  <joint name="bl_joint2" type="revolute">
    <parent link="bl_femur_slider"/><child link="bl_tibia"/><origin xyz="0 0 -0.1058"/>
    <axis xyz="0 1 0"/><limit lower="-1.57" upper="1.57" effort="8.4" velocity="4.71"/>
  </joint>
  <link name="bl_tibia">
    <inertial>
      <origin xyz="-0.00061 -0.0294 -0.05655"/><mass value="0.302"/>
      <inertia ixx="0.00098094" iyy="0.00079064" izz="0.00024586" ixy="-3.44e-06" ixz="4.52e-06" iyz="0.00021708"/>
    </inertial>
    <collision><origin xyz="-0.001 -0.048 -0.0321"/><geometry><box size="0.04 0.05 0.105"/></geometry></collision>
    <visual><origin xyz="-0.001 -0.048 -0.0321"/><geometry><box size="0.04 0.05 0.105"/></geometry><material name="printed"/></visual>
    <collision><origin xyz="0 0 -0.1088"/><geometry><box size="0.0081 0.0343 0.1505"/></geometry></collision>
    <visual><origin xyz="0 0 -0.1088"/><geometry><box size="0.0081 0.0343 0.1505"/></geometry><material name="metal"/></visual>
  </link>
  <joint name="bl_ext1" type="prismatic">
    <parent link="bl_tibia"/><child link="bl_foot"/><origin xyz="0 0 -0.06265"/>
    <axis xyz="0 0 1"/><limit lower="-0.1" upper="0" effort="100" velocity="0.00045"/>
  </joint>
  <link name="bl_foot">
    <inertial>
      <origin xyz="0 0 -0.09798"/><mass value="0.062"/>
      <inertia ixx="0.0001659" iyy="0.00016142" izz="8.54e-06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.06435"/><geometry><box size="0.0212 0.0436 0.1287"/></geometry></collision>
    <visual><origin xyz="0 0 -0.06435"/><geometry><box size="0.0212 0.0436 0.1287"/></geometry><material name="metal"/></visual>
    <collision><origin xyz="0 0 -0.14645"/><geometry><cylinder radius="0.014" length="0.0355"/></geometry></collision>
    <visual><origin xyz="0 0 -0.14645"/><geometry><cylinder radius="0.014" length="0.0355"/></geometry><material name="printed"/></visual>
    <collision><origin xyz="0 0 -0.16225"/><geometry><sphere radius="0.0142"/></geometry></collision>
    <visual><origin xyz="0 0 -0.16225"/><geometry><sphere radius="0.0142"/></geometry><material name="servo"/></visual>
  </link>
</robot>
