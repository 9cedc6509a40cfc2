<?xml version="1.0"?>
<!-- Unitree Go1. Origins, inertias, limits and collision sizes are the vendor's figures
     (unitreerobotics/unitree_ros d6f13aa, go1.urdf). The visual shapes only sketch the robot. -->
<robot name="go1">
  <material name="shell"><color rgba="0.74 0.77 0.8 1"/></material>
  <material name="motor"><color rgba="0.36 0.39 0.43 1"/></material>
  <material name="rubber"><color rgba="0.13 0.14 0.16 1"/></material>

  <link name="trunk">
    <inertial>
      <origin xyz="0.0223 0.002 -0.0005"/><mass value="5.204"/>
      <inertia ixx="0.01681286" iyy="0.06300957" izz="0.07165473" ixy="-0.00022968" ixz="-0.00029453" iyz="-4.187e-05"/>
    </inertial>
    <collision><geometry><box size="0.3762 0.0935 0.114"/></geometry></collision>
    <visual><geometry><box size="0.27 0.18 0.114"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0.185 0 0.005" rpy="0 0 0"/><geometry><box size="0.1 0.09 0.1"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="-0.185 0 0.005" rpy="0 0 0"/><geometry><box size="0.1 0.09 0.1"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0.26 0 0.007" rpy="0 0 0"/><geometry><box size="0.05 0.1 0.1"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0.289 0 0.012" rpy="0 0 0"/><geometry><box size="0.008 0.08 0.06"/></geometry><material name="rubber"/></visual>
  </link>
  <link name="imu_link">
    <inertial>
      <origin xyz="0 0 0"/><mass value="0.001"/>
      <inertia ixx="1e-07" iyy="1e-07" izz="1e-07" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="imu_joint" type="fixed">
    <parent link="trunk"/><child link="imu_link"/><origin xyz="-0.01592 -0.06659 -0.00617"/>
  </joint>

  <joint name="FR_hip_joint" type="revolute">
    <parent link="trunk"/><child link="FR_hip"/><origin xyz="0.1881 -0.04675 0"/>
    <axis xyz="1 0 0"/><limit lower="-0.863" upper="0.863" effort="23.7" velocity="30.1"/>
  </joint>
  <link name="FR_hip">
    <inertial>
      <origin xyz="-0.005657 0.008752 -0.000102"/><mass value="0.591"/>
      <inertia ixx="0.00033401" iyy="0.0006191" izz="0.00040058" ixy="1.0826e-05" ixz="1.291e-06" iyz="-1.643e-06"/>
    </inertial>
    <collision><origin xyz="0 -0.08 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.046" length="0.04"/></geometry></collision>
    <visual><origin xyz="0 -0.028 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.046" length="0.05"/></geometry><material name="motor"/></visual>
  </link>
  <joint name="FR_thigh_joint" type="revolute">
    <parent link="FR_hip"/><child link="FR_thigh"/><origin xyz="0 -0.08 0"/>
    <axis xyz="0 1 0"/><limit lower="-0.686" upper="4.501" effort="23.7" velocity="30.1"/>
  </joint>
  <link name="FR_thigh">
    <inertial>
      <origin xyz="-0.003342 0.018054 -0.033451"/><mass value="0.92"/>
      <inertia ixx="0.00443176" iyy="0.00448567" izz="0.00074031" ixy="-5.7497e-05" ixz="-0.000218457" iyz="-0.000572001"/>
    </inertial>
    <collision><origin xyz="0 0 -0.1065" rpy="0 0 0"/><geometry><box size="0.034 0.0245 0.213"/></geometry></collision>
    <visual><origin xyz="0 0 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.046" length="0.04"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0 0 -0.1305" rpy="0 0 0"/><geometry><box size="0.038 0.0245 0.175"/></geometry><material name="shell"/></visual>
  </link>
  <joint name="FR_calf_joint" type="revolute">
    <parent link="FR_thigh"/><child link="FR_calf"/><origin xyz="0 0 -0.213"/>
    <axis xyz="0 1 0"/><limit lower="-2.818" upper="-0.888" effort="35.55" velocity="20.06"/>
  </joint>
  <link name="FR_calf">
    <inertial>
      <origin xyz="0.006197 0.001408 -0.116695"/><mass value="0.135862"/>
      <inertia ixx="0.00108879" iyy="0.00110043" izz="2.4787e-05" ixy="-2.56e-07" ixz="7.118e-06" iyz="2.077e-06"/>
    </inertial>
    <collision><origin xyz="0 0 -0.1065" rpy="0 0 0"/><geometry><box size="0.016 0.016 0.213"/></geometry></collision>
    <visual><origin xyz="0 0 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.02" length="0.028"/></geometry><material name="motor"/></visual>
    <visual><origin xyz="0 0 -0.1065" rpy="0 0 0"/><geometry><box size="0.016 0.016 0.19"/></geometry><material name="motor"/></visual>
  </link>
  <joint name="FR_foot_joint" type="fixed">
    <parent link="FR_calf"/><child link="FR_foot"/><origin xyz="0 0 -0.213"/>
  </joint>
  <link name="FR_foot">
    <inertial>
      <origin xyz="0 0 0"/><mass value="0.06"/>
      <inertia ixx="9.6e-06" iyy="9.6e-06" izz="9.6e-06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><sphere radius="0.02"/></geometry></collision>
    <visual><geometry><sphere radius="0.02"/></geometry><material name="rubber"/></visual>
  </link>
  <joint name="FR_hip_rotor_joint" type="fixed">
    <parent link="trunk"/><child link="FR_hip_rotor"/><origin xyz="0.11215 -0.04675 0"/>
  </joint>
  <link name="FR_hip_rotor">
    <inertial>
      <origin xyz="0 0 0"/><mass value="0.089"/>
      <inertia ixx="0.000111842" iyy="5.9647e-05" izz="5.9647e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="FR_thigh_rotor_joint" type="fixed">
    <parent link="FR_hip"/><child link="FR_thigh_rotor"/><origin xyz="0 0.00015 0"/>
  </joint>
  <link name="FR_thigh_rotor">
    <inertial>
      <origin xyz="0 0 0"/><mass value="0.089"/>
      <inertia ixx="5.9647e-05" iyy="0.000111842" izz="5.9647e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="FR_calf_rotor_joint" type="fixed">
    <parent link="FR_thigh"/><child link="FR_calf_rotor"/><origin xyz="0 0.03235 0"/>
  </joint>
  <link name="FR_calf_rotor">
    <inertial>
      <origin xyz="0 0 0"/><mass value="0.089"/>
      <inertia ixx="5.9647e-05" iyy="0.000111842" izz="5.9647e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="FL_hip_joint" type="revolute">
    <parent link="trunk"/><child link="FL_hip"/><origin xyz="0.1881 0.04675 0"/>
    <axis xyz="1 0 0"/><limit lower="-0.863" upper="0.863" effort="23.7" velocity="30.1"/>
  </joint>
  <link name="FL_hip">
    <inertial>
      <origin xyz="-0.005657 -0.008752 -0.000102"/><mass value="0.591"/>
      <inertia ixx="0.00033401" iyy="0.0006191" izz="0.00040058" ixy="-1.0826e-05" ixz="1.291e-06" iyz="1.643e-06"/>
    </inertial>
    <collision><origin xyz="0 0.08 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.046" length="0.04"/></geometry></collision>
    <visual><origin xyz="0 0.028 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.046" length="0.05"/></geometry><material name="motor"/></visual>
  </link>
  <joint name="FL_thigh_joint" type="revolute">
    <parent link="FL_hip"/><child link="FL_thigh"/><origin xyz="0 0.08 0"/>
    <axis xyz="0 1 0"/><limit lower="-0.686" upper="4.501" effort="23.7" velocity="30.1"/>
  </joint>
  <link name="FL_thigh">
    <inertial>
      <origin xyz="-0.003342 -0.018054 -0.033451"/><mass value="0.92"/>
      <inertia ixx="0.00443176" iyy="0.00448567" izz="0.00074031" ixy="5.7497e-05" ixz="-0.000218457" iyz="0.000572001"/>
    </inertial>
    <collision><origin xyz="0 0 -0.1065" rpy="0 0 0"/><geometry><box size="0.034 0.0245 0.213"/></geometry></collision>
    <visual><origin xyz="0 0 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.046" length="0.04"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0 0 -0.1305" rpy="0 0 0"/><geometry><box size="0.038 0.0245 0.175"/></geometry><material name="shell"/></visual>
  </link>
  <joint name="FL_calf_joint" type="revolute">
    <parent link="FL_thigh"/><child link="FL_calf"/><origin xyz="0 0 -0.213"/>
    <axis xyz="0 1 0"/><limit lower="-2.818" upper="-0.888" effort="35.55" velocity="20.06"/>
  </joint>
  <link name="FL_calf">
    <inertial>
      <origin xyz="0.006197 0.001408 -0.116695"/><mass value="0.135862"/>
      <inertia ixx="0.00108879" iyy="0.00110043" izz="2.4787e-05" ixy="-2.56e-07" ixz="7.118e-06" iyz="2.077e-06"/>
    </inertial>
    <collision><origin xyz="0 0 -0.1065" rpy="0 0 0"/><geometry><box size="0.016 0.016 0.213"/></geometry></collision>
    <visual><origin xyz="0 0 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.02" length="0.028"/></geometry><material name="motor"/></visual>
    <visual><origin xyz="0 0 -0.1065" rpy="0 0 0"/><geometry><box size="0.016 0.016 0.19"/></geometry><material name="motor"/></visual>
  </link>
  <joint name="FL_foot_joint" type="fixed">
    <parent link="FL_calf"/><child link="FL_foot"/><origin xyz="0 0 -0.213"/>
  </joint>
  <link name="FL_foot">
    <inertial>
      <origin xyz="0 0 0"/><mass value="0.06"/>
      <inertia ixx="9.6e-06" iyy="9.6e-06" izz="9.6e-06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><sphere radius="0.02"/></geometry></collision>
    <visual><geometry><sphere radius="0.02"/></geometry><material name="rubber"/></visual>
  </link>
  <joint name="FL_hip_rotor_joint" type="fixed">
    <parent link="trunk"/><child link="FL_hip_rotor"/><origin xyz="0.11215 0.04675 0"/>
  </joint>
  <link name="FL_hip_rotor">
    <inertial>
      <origin xyz="0 0 0"/><mass value="0.089"/>
      <inertia ixx="0.000111842" iyy="5.9647e-05" izz="5.9647e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="FL_thigh_rotor_joint" type="fixed">
    <parent link="FL_hip"/><child link="FL_thigh_rotor"/><origin xyz="0 -0.00015 0"/>
  </joint>
  <link name="FL_thigh_rotor">
    <inertial>
      <origin xyz="0 0 0"/><mass value="0.089"/>
      <inertia ixx="5.9647e-05" iyy="0.000111842" izz="5.9647e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="FL_calf_rotor_joint" type="fixed">
    <parent link="FL_thigh"/><child link="FL_calf_rotor"/><origin xyz="0 -0.03235 0"/>
  </joint>
  <link name="FL_calf_rotor">
    <inertial>
      <origin xyz="0 0 0"/><mass value="0.089"/>
      <inertia ixx="5.9647e-05" iyy="0.000111842" izz="5.9647e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="RR_hip_joint" type="revolute">
    <parent link="trunk"/><child link="RR_hip"/><origin xyz="-0.1881 -0.04675 0"/>
    <axis xyz="1 0 0"/><limit lower="-0.863" upper="0.863" effort="23.7" velocity="30.1"/>
  </joint>
  <link name="RR_hip">
    <inertial>
      <origin xyz="0.005657 0.008752 -0.000102"/><mass value="0.591"/>
      <inertia ixx="0.00033401" iyy="0.0006191" izz="0.00040058" ixy="-1.0826e-05" ixz="-1.291e-06" iyz="-1.643e-06"/>
    </inertial>
    <collision><origin xyz="0 -0.08 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.046" length="0.04"/></geometry></collision>
    <visual><origin xyz="0 -0.028 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.046" length="0.05"/></geometry><material name="motor"/></visual>
  </link>
  <joint name="RR_thigh_joint" type="revolute">
    <parent link="RR_hip"/><child link="RR_thigh"/><origin xyz="0 -0.08 0"/>
    <axis xyz="0 1 0"/><limit lower="-0.686" upper="4.501" effort="23.7" velocity="30.1"/>
  </joint>
  <link name="RR_thigh">
    <inertial>
      <origin xyz="-0.003342 0.018054 -0.033451"/><mass value="0.92"/>
      <inertia ixx="0.00443176" iyy="0.00448567" izz="0.00074031" ixy="-5.7497e-05" ixz="-0.000218457" iyz="-0.000572001"/>
    </inertial>
    <collision><origin xyz="0 0 -0.1065" rpy="0 0 0"/><geometry><box size="0.034 0.0245 0.213"/></geometry></collision>
    <visual><origin xyz="0 0 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.046" length="0.04"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0 0 -0.1305" rpy="0 0 0"/><geometry><box size="0.038 0.0245 0.175"/></geometry><material name="shell"/></visual>
  </link>
  <joint name="RR_calf_joint" type="revolute">
    <parent link="RR_thigh"/><child link="RR_calf"/><origin xyz="0 0 -0.213"/>
    <axis xyz="0 1 0"/><limit lower="-2.818" upper="-0.888" effort="35.55" velocity="20.06"/>
  </joint>
  <link name="RR_calf">
    <inertial>
      <origin xyz="0.006197 0.001408 -0.116695"/><mass value="0.135862"/>
      <inertia ixx="0.00108879" iyy="0.00110043" izz="2.4787e-05" ixy="-2.56e-07" ixz="7.118e-06" iyz="2.077e-06"/>
    </inertial>
    <collision><origin xyz="0 0 -0.1065" rpy="0 0 0"/><geometry><box size="0.016 0.016 0.213"/></geometry></collision>
    <visual><origin xyz="0 0 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.02" length="0.028"/></geometry><material name="motor"/></visual>
    <visual><origin xyz="0 0 -0.1065" rpy="0 0 0"/><geometry><box size="0.016 0.016 0.19"/></geometry><material name="motor"/></visual>
  </link>
  <joint name="RR_foot_joint" type="fixed">
    <parent link="RR_calf"/><child link="RR_foot"/><origin xyz="0 0 -0.213"/>
  </joint>
  <link name="RR_foot">
    <inertial>
      <origin xyz="0 0 0"/><mass value="0.06"/>
      <inertia ixx="9.6e-06" iyy="9.6e-06" izz="9.6e-06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><sphere radius="0.02"/></geometry></collision>
    <visual><geometry><sphere radius="0.02"/></geometry><material name="rubber"/></visual>
  </link>
  <joint name="RR_hip_rotor_joint" type="fixed">
    <parent link="trunk"/><child link="RR_hip_rotor"/><origin xyz="-0.11215 -0.04675 0"/>
  </joint>
  <link name="RR_hip_rotor">
    <inertial>
      <origin xyz="0 0 0"/><mass value="0.089"/>
      <inertia ixx="0.000111842" iyy="5.9647e-05" izz="5.9647e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="RR_thigh_rotor_joint" type="fixed">
    <parent link="RR_hip"/><child link="RR_thigh_rotor"/><origin xyz="0 0.00015 0"/>
  </joint>
  <link name="RR_thigh_rotor">
    <inertial>
      <origin xyz="0 0 0"/><mass value="0.089"/>
      <inertia ixx="5.9647e-05" iyy="0.000111842" izz="5.9647e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="RR_calf_rotor_joint" type="fixed">
    <parent link="RR_thigh"/><child link="RR_calf_rotor"/><origin xyz="0 0.03235 0"/>
  </joint>
  <link name="RR_calf_rotor">
    <inertial>
      <origin xyz="0 0 0"/><mass value="0.089"/>
      <inertia ixx="5.9647e-05" iyy="0.000111842" izz="5.9647e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>

  <joint name="RL_hip_joint" type="revolute">
    <parent link="trunk"/><child link="RL_hip"/><origin xyz="-0.1881 0.04675 0"/>
    <axis xyz="1 0 0"/><limit lower="-0.863" upper="0.863" effort="23.7" velocity="30.1"/>
  </joint>
  <link name="RL_hip">
    <inertial>
      <origin xyz="0.005657 -0.008752 -0.000102"/><mass value="0.591"/>
      <inertia ixx="0.00033401" iyy="0.0006191" izz="0.00040058" ixy="1.0826e-05" ixz="-1.291e-06" iyz="1.643e-06"/>
    </inertial>
    <collision><origin xyz="0 0.08 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.046" length="0.04"/></geometry></collision>
    <visual><origin xyz="0 0.028 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.046" length="0.05"/></geometry><material name="motor"/></visual>
  </link>
  <joint name="RL_thigh_joint" type="revolute">
    <parent link="RL_hip"/><child link="RL_thigh"/><origin xyz="0 0.08 0"/>
    <axis xyz="0 1 0"/><limit lower="-0.686" upper="4.501" effort="23.7" velocity="30.1"/>
  </joint>
  <link name="RL_thigh">
    <inertial>
      <origin xyz="-0.003342 -0.018054 -0.033451"/><mass value="0.92"/>
      <inertia ixx="0.00443176" iyy="0.00448567" izz="0.00074031" ixy="5.7497e-05" ixz="-0.000218457" iyz="0.000572001"/>
    </inertial>
    <collision><origin xyz="0 0 -0.1065" rpy="0 0 0"/><geometry><box size="0.034 0.0245 0.213"/></geometry></collision>
    <visual><origin xyz="0 0 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.046" length="0.04"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0 0 -0.1305" rpy="0 0 0"/><geometry><box size="0.038 0.0245 0.175"/></geometry><material name="shell"/></visual>
  </link>
  <joint name="RL_calf_joint" type="revolute">
    <parent link="RL_thigh"/><child link="RL_calf"/><origin xyz="0 0 -0.213"/>
    <axis xyz="0 1 0"/><limit lower="-2.818" upper="-0.888" effort="35.55" velocity="20.06"/>
  </joint>
  <link name="RL_calf">
    <inertial>
      <origin xyz="0.006197 0.001408 -0.116695"/><mass value="0.135862"/>
      <inertia ixx="0.00108879" iyy="0.00110043" izz="2.4787e-05" ixy="-2.56e-07" ixz="7.118e-06" iyz="2.077e-06"/>
    </inertial>
    <collision><origin xyz="0 0 -0.1065" rpy="0 0 0"/><geometry><box size="0.016 0.016 0.213"/></geometry></collision>
    <visual><origin xyz="0 0 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.02" length="0.028"/></geometry><material name="motor"/></visual>
    <visual><origin xyz="0 0 -0.1065" rpy="0 0 0"/><geometry><box size="0.016 0.016 0.19"/></geometry><material name="motor"/></visual>
  </link>
  <joint name="RL_foot_joint" type="fixed">
    <parent link="RL_calf"/><child link="RL_foot"/><origin xyz="0 0 -0.213"/>
  </joint>
  <link name="RL_foot">
    <inertial>
      <origin xyz="0 0 0"/><mass value="0.06"/>
      <inertia ixx="9.6e-06" iyy="9.6e-06" izz="9.6e-06" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><geometry><sphere radius="0.02"/></geometry></collision>
    <visual><geometry><sphere radius="0.02"/></geometry><material name="rubber"/></visual>
  </link>
  <joint name="RL_hip_rotor_joint" type="fixed">
    <parent link="trunk"/><child link="RL_hip_rotor"/><origin xyz="-0.11215 0.04675 0"/>
  </joint>
  <link name="RL_hip_rotor">
    <inertial>
      <origin xyz="0 0 0"/><mass value="0.089"/>
      <inertia ixx="0.000111842" iyy="5.9647e-05" izz="5.9647e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="RL_thigh_rotor_joint" type="fixed">
    <parent link="RL_hip"/><child link="RL_thigh_rotor"/><origin xyz="0 -0.00015 0"/>
  </joint>
  <link name="RL_thigh_rotor">
    <inertial>
      <origin xyz="0 0 0"/><mass value="0.089"/>
      <inertia ixx="5.9647e-05" iyy="0.000111842" izz="5.9647e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="RL_calf_rotor_joint" type="fixed">
    <parent link="RL_thigh"/><child link="RL_calf_rotor"/><origin xyz="0 -0.03235 0"/>
  </joint>
  <link name="RL_calf_rotor">
    <inertial>
      <origin xyz="0 0 0"/><mass value="0.089"/>
      <inertia ixx="5.9647e-05" iyy="0.000111842" izz="5.9647e-05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
</robot>
