<robot name="pendulum">
  <link name="post">
    <collision><origin xyz="0 0 0.35"/><geometry><cylinder radius="0.02" length="0.7"/></geometry></collision>
  </link>
  <link name="arm">
    <inertial>
      <origin xyz="0 0 -0.3"/>
      <mass value="1"/>
      <inertia ixx="0.02" iyy="0.02" izz="0.001" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 -0.25"/><geometry><cylinder radius="0.02" length="0.5"/></geometry></collision>
  </link>
  <!-- Holding the arm level takes 2.9 N m, so the motor cannot lift it in one go. -->
  <joint name="pivot" type="revolute">
    <parent link="post"/>
    <child link="arm"/>
    <origin xyz="0 -0.08 0.7"/>
    <axis xyz="0 1 0"/>
    <limit lower="-6.3" upper="6.3" effort="1.5" velocity="20"/>
  </joint>
</robot>
