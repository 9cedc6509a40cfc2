<?xml version="1.0"?>
<!-- Franka Research 3. Origins, inertias and limits are the vendor's figures
     (frankarobotics/franka_description 566ba44). The shapes are our estimates. -->
<robot name="fr3">
  <material name="shell"><color rgba="0.93 0.93 0.93 1"/></material>

  <link name="fr3_link0">
    <inertial>
      <origin xyz="-0.0172 0.0004 0.0745"/><mass value="2.3966"/>
      <inertia ixx="0.009" iyy="0.0115" izz="0.0085" ixy="0" ixz="0.002" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 0.07" rpy="0 0 0"/><geometry><cylinder radius="0.08" length="0.14"/></geometry></collision>
    <visual><origin xyz="0 0 0.07" rpy="0 0 0"/><geometry><cylinder radius="0.08" length="0.14"/></geometry><material name="shell"/></visual>
  </link>

  <joint name="fr3_joint1" type="revolute">
    <parent link="fr3_link0"/><child link="fr3_link1"/><origin xyz="0 0 0.333" rpy="0 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-2.7437" upper="2.7437" effort="87" velocity="2.62"/>
  </joint>
  <link name="fr3_link1">
    <inertial>
      <origin xyz="0 -0.018125 -0.038604"/><mass value="2.92747"/>
      <inertia ixx="0.0239273" iyy="0.0224822" izz="0.0063501" ixy="1.33179e-05" ixz="-0.000114048" iyz="-0.00199503"/>
    </inertial>
    <collision><origin xyz="0 0 -0.095" rpy="0 0 0"/><geometry><cylinder radius="0.06" length="0.19"/></geometry></collision>
    <visual><origin xyz="0 0 -0.095" rpy="0 0 0"/><geometry><cylinder radius="0.06" length="0.19"/></geometry><material name="shell"/></visual>
  </link>

  <joint name="fr3_joint2" type="revolute">
    <parent link="fr3_link1"/><child link="fr3_link2"/><origin xyz="0 0 0" rpy="-1.5707963267949 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-1.7837" upper="1.7837" effort="87" velocity="2.62"/>
  </joint>
  <link name="fr3_link2">
    <inertial>
      <origin xyz="0.003183 -0.074322 0.008815"/><mass value="2.93554"/>
      <inertia ixx="0.0419389" iyy="0.0251451" izz="0.0617021" ixy="0.000202573" ixz="0.00407778" iyz="-0.00422522"/>
    </inertial>
    <collision><origin xyz="0 0 0" rpy="0 0 0"/><geometry><cylinder radius="0.06" length="0.2"/></geometry></collision>
    <collision><origin xyz="0 -0.12 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.055" length="0.12"/></geometry></collision>
    <visual><origin xyz="0 0 0" rpy="0 0 0"/><geometry><cylinder radius="0.06" length="0.2"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0 -0.12 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.055" length="0.12"/></geometry><material name="shell"/></visual>
  </link>

  <joint name="fr3_joint3" type="revolute">
    <parent link="fr3_link2"/><child link="fr3_link3"/><origin xyz="0 -0.316 0" rpy="1.5707963267949 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-2.9007" upper="2.9007" effort="87" velocity="2.62"/>
  </joint>
  <link name="fr3_link3">
    <inertial>
      <origin xyz="0.040702 -0.00482 -0.028973"/><mass value="2.2449"/>
      <inertia ixx="0.0241014" iyy="0.0197405" izz="0.0190445" ixy="0.00240469" ixz="-0.00285627" iyz="-0.00210421"/>
    </inertial>
    <collision><origin xyz="0 0 -0.07" rpy="0 0 0"/><geometry><cylinder radius="0.055" length="0.14"/></geometry></collision>
    <visual><origin xyz="0 0 -0.07" rpy="0 0 0"/><geometry><cylinder radius="0.055" length="0.14"/></geometry><material name="shell"/></visual>
  </link>

  <joint name="fr3_joint4" type="revolute">
    <parent link="fr3_link3"/><child link="fr3_link4"/><origin xyz="0.0825 0 0" rpy="1.5707963267949 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-3.0421" upper="-0.1518" effort="87" velocity="2.62"/>
  </joint>
  <link name="fr3_link4">
    <inertial>
      <origin xyz="-0.04591 0.063049 -0.008519"/><mass value="2.6156"/>
      <inertia ixx="0.03453" iyy="0.0288816" izz="0.0412547" ixy="0.0132255" ixz="0.0101514" iyz="-0.000976283"/>
    </inertial>
    <collision><origin xyz="0 0 0" rpy="0 0 0"/><geometry><cylinder radius="0.055" length="0.18"/></geometry></collision>
    <collision><origin xyz="-0.0825 0.085 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.05" length="0.09"/></geometry></collision>
    <visual><origin xyz="0 0 0" rpy="0 0 0"/><geometry><cylinder radius="0.055" length="0.18"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="-0.0825 0.085 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.05" length="0.09"/></geometry><material name="shell"/></visual>
  </link>

  <joint name="fr3_joint5" type="revolute">
    <parent link="fr3_link4"/><child link="fr3_link5"/><origin xyz="-0.0825 0.384 0" rpy="-1.5707963267949 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-2.8065" upper="2.8065" effort="12" velocity="5.26"/>
  </joint>
  <link name="fr3_link5">
    <inertial>
      <origin xyz="-0.001604 0.029254 -0.097297"/><mass value="2.32712"/>
      <inertia ixx="0.0516103" iyy="0.0478773" izz="0.0164236" ixy="-0.00571517" ixz="-0.00356732" iyz="0.010674"/>
    </inertial>
    <collision><origin xyz="0 0 -0.155" rpy="0 0 0"/><geometry><cylinder radius="0.045" length="0.2"/></geometry></collision>
    <collision><origin xyz="0 0.075 -0.06" rpy="0 0 0"/><geometry><cylinder radius="0.03" length="0.16"/></geometry></collision>
    <visual><origin xyz="0 0 -0.155" rpy="0 0 0"/><geometry><cylinder radius="0.045" length="0.2"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0 0.075 -0.06" rpy="0 0 0"/><geometry><cylinder radius="0.03" length="0.16"/></geometry><material name="shell"/></visual>
  </link>

  <joint name="fr3_joint6" type="revolute">
    <parent link="fr3_link5"/><child link="fr3_link6"/><origin xyz="0 0 0" rpy="1.5707963267949 0 0"/>
    <axis xyz="0 0 1"/><limit lower="0.5445" upper="4.5169" effort="12" velocity="4.18"/>
  </joint>
  <link name="fr3_link6">
    <inertial>
      <origin xyz="0.059713 -0.041029 -0.010169"/><mass value="1.81704"/>
      <inertia ixx="0.00541233" iyy="0.0140583" izz="0.0160808" ixy="0.00619346" ixz="0.00142193" iyz="-0.00131408"/>
    </inertial>
    <collision><origin xyz="0 0 0" rpy="0 0 0"/><geometry><cylinder radius="0.045" length="0.09"/></geometry></collision>
    <collision><origin xyz="0.088 0 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.04" length="0.1"/></geometry></collision>
    <visual><origin xyz="0 0 0" rpy="0 0 0"/><geometry><cylinder radius="0.045" length="0.09"/></geometry><material name="shell"/></visual>
    <visual><origin xyz="0.088 0 0" rpy="1.5707963 0 0"/><geometry><cylinder radius="0.04" length="0.1"/></geometry><material name="shell"/></visual>
  </link>

  <joint name="fr3_joint7" type="revolute">
    <parent link="fr3_link6"/><child link="fr3_link7"/><origin xyz="0.088 0 0" rpy="1.5707963267949 0 0"/>
    <axis xyz="0 0 1"/><limit lower="-3.0159" upper="3.0159" effort="12" velocity="5.26"/>
  </joint>
  <link name="fr3_link7">
    <inertial>
      <origin xyz="0.004523 0.008626 -0.016163"/><mass value="0.627143"/>
      <inertia ixx="0.000210924" iyy="0.000177186" izz="5.99319e-05" ixy="-2.4333e-05" ixz="4.56448e-05" iyz="8.74407e-05"/>
    </inertial>
    <collision><origin xyz="0 0 0.082" rpy="0 0 0"/><geometry><cylinder radius="0.04" length="0.05"/></geometry></collision>
    <visual><origin xyz="0 0 0.082" rpy="0 0 0"/><geometry><cylinder radius="0.04" length="0.05"/></geometry><material name="shell"/></visual>
  </link>

  <joint name="fr3_joint8" type="fixed">
    <parent link="fr3_link7"/><child link="fr3_link8"/><origin xyz="0 0 0.107"/>
  </joint>
  <link name="fr3_link8"/>
</robot>
