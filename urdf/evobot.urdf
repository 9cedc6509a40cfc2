<?xml version="1.0"?>
<!-- A STAND-IN for Fraunhofer IML's evoBOT. Only its 50 kg and 0.80 m (Eßer and others) and the wheel joints' names
     (Isaac Sim) are published. Every other number here is an estimate, and the arms are counted in the body.

     An owner replaces these, and nothing elsewhere: the body's <inertial> and box, each wheel's <inertial>, radius and
     joint origin, and the joints' effort and velocity. The base's origin is the middle of the axle. -->
<robot name="evobot">
  <material name="shell"><color rgba="0.74 0.77 0.8 1"/></material>
  <material name="rubber"><color rgba="0.13 0.14 0.16 1"/></material>

  <link name="body">
    <inertial>
      <origin xyz="0 0 0.35"/><mass value="45"/>
      <inertia ixx="2.60" iyy="1.99" izz="0.91" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 0.35"/><geometry><box size="0.20 0.45 0.70"/></geometry></collision>
    <visual><origin xyz="0 0 0.35"/><geometry><box size="0.20 0.45 0.70"/></geometry><material name="shell"/></visual>
  </link>

  <joint name="left_wheel_joint" type="continuous">
    <parent link="body"/><child link="left_wheel"/><origin xyz="0 0.25 0"/>
    <axis xyz="0 1 0"/><limit effort="25" velocity="100"/>
  </joint>
  <link name="left_wheel">
    <inertial><mass value="2.5"/><inertia ixx="0.0070" iyy="0.0125" izz="0.0070" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><geometry><sphere radius="0.10"/></geometry></collision>
    <visual><origin rpy="1.5707963 0 0"/><geometry><cylinder radius="0.10" length="0.06"/></geometry><material name="rubber"/></visual>
  </link>

  <joint name="right_wheel_joint" type="continuous">
    <parent link="body"/><child link="right_wheel"/><origin xyz="0 -0.25 0"/>
    <axis xyz="0 1 0"/><limit effort="25" velocity="100"/>
  </joint>
  <link name="right_wheel">
    <inertial><mass value="2.5"/><inertia ixx="0.0070" iyy="0.0125" izz="0.0070" ixy="0" ixz="0" iyz="0"/></inertial>
    <collision><geometry><sphere radius="0.10"/></geometry></collision>
    <visual><origin rpy="1.5707963 0 0"/><geometry><cylinder radius="0.10" length="0.06"/></geometry><material name="rubber"/></visual>
  </link>
</robot>
