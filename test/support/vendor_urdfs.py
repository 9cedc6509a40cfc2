"""Robot description packages as vendors publish them: with xacro, package paths, meshes and tags for other tools."""

from pathlib import Path

import numpy as np

_XML_HEADER = '<?xml version="1.0"?>\n<robot name="{name}" xmlns:xacro="http://www.ros.org/wiki/xacro">'
_MACROS = """
<xacro:macro name="solid" params="name kg z *shape">
  <link name="${name}">
    <inertial>
      <origin xyz="0 0 ${z}"/><mass value="${kg}"/>
      <inertia ixx="${kg / 200}" iyy="${kg / 200}" izz="${kg / 200}" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <collision><origin xyz="0 0 ${z}"/><geometry><xacro:insert_block name="shape"/></geometry></collision>
  </link>
  <gazebo reference="${name}"><mu1>0.6</mu1></gazebo>
</xacro:macro>
<xacro:macro name="hinge" params="name parent xyz axis lower upper effort:=30 type:=revolute">
  <joint name="${name}_joint" type="${type}">
    <parent link="${parent}"/><child link="${name}"/><origin xyz="${xyz}"/><axis xyz="${axis}"/>
    <limit lower="${lower}" upper="${upper}" effort="${effort}" velocity="$(arg speed)"/>
  </joint>
  <transmission name="${name}_drive"><joint name="${name}_joint"/></transmission>
</xacro:macro>
"""
DOG = """
<xacro:arg name="speed" default="20"/>
<gazebo><plugin name="control"><parameters>$(find dog_control)/control.yaml</parameters></plugin></gazebo>
<link name="world"/>
<joint name="float" type="floating"><parent link="world"/><child link="trunk"/></joint>
<xacro:solid name="trunk" kg="8" z="0"><mesh filename="package://dog_description/meshes/trunk.dae"/></xacro:solid>
<xacro:macro name="leg" params="at x y">
  <xacro:solid name="${at}_hip" kg="0.6" z="0"><sphere radius="0.03"/></xacro:solid>
  <xacro:solid name="${at}_thigh" kg="1" z="-0.1"><box size="0.03 0.03 0.2"/></xacro:solid>
  <xacro:solid name="${at}_calf" kg="0.2" z="-0.11"><box size="0.02 0.02 0.22"/></xacro:solid>
  <xacro:hinge name="${at}_hip" parent="trunk" xyz="${0.24 * x} ${0.06 * y} 0" axis="1 0 0" lower="-0.7" upper="0.7"/>
  <xacro:hinge name="${at}_thigh" parent="${at}_hip" xyz="0 ${0.09 * y} 0" axis="0 ${y} 0" lower="-2.5" upper="2.5"/>
  <xacro:hinge name="${at}_calf" parent="${at}_thigh" xyz="0 0 -0.22" axis="0 -1 0" lower="0.5" upper="2.7"/>
</xacro:macro>
<xacro:leg at="lf" x="1" y="1"/><xacro:leg at="lh" x="-1" y="1"/>
<xacro:leg at="rf" x="1" y="-1"/><xacro:leg at="rh" x="-1" y="-1"/>
"""
ARM = """
<xacro:arg name="speed" default="2"/>
<link name="base"/>
<xacro:solid name="turret" kg="2" z="0.1"><cylinder radius="0.05" length="0.2"/></xacro:solid>
<xacro:solid name="upper" kg="2" z="0.15"><mesh filename="package://arm_description/meshes/lost.stl"/></xacro:solid>
<link name="cross"/>
<xacro:solid name="fore" kg="1" z="0.15"><box size="0.04 0.04 0.2"/></xacro:solid>
<xacro:solid name="left_finger" kg="0.03" z="0.03"><box size="0.01 0.01 0.05"/></xacro:solid>
<xacro:solid name="right_finger" kg="0.03" z="0.03"><box size="0.01 0.01 0.05"/></xacro:solid>
<xacro:hinge name="turret" parent="base" xyz="0 0 0.05" axis="0 0 1" lower="0" upper="0" type="continuous"/>
<xacro:hinge name="upper" parent="turret" xyz="0 0 0.25" axis="0 1 0" lower="-1.5" upper="1.5"/>
<xacro:hinge name="cross" parent="upper" xyz="0 0 0.3" axis="0 1 0" lower="0.2" upper="2" effort="0"/>
<xacro:hinge name="fore" parent="cross" xyz="0 0 0" axis="1 0 0" lower="-1" upper="1"/>
<xacro:hinge name="left_finger" parent="fore" xyz="0 0.01 0.27" axis="0 1 0" lower="0" upper="0.04" type="prismatic"/>
<joint name="right_finger_joint" type="prismatic">
  <parent link="fore"/><child link="right_finger"/><origin xyz="0 -0.01 0.27"/><axis xyz="0 -1 0"/>
  <limit lower="0" upper="0.04" effort="20" velocity="0.1"/><mimic joint="left_finger_joint"/>
</joint>
"""
LINKAGE = """
<xacro:solid name="rod" kg="0.5" z="0.05"><box size="0.01 0.01 0.05"/></xacro:solid>
<joint name="rod_joint" type="revolute">
  <parent link="turret"/><child link="rod"/><origin xyz="0 0.15 0.25"/><axis xyz="0 1 0"/>
  <limit lower="-2" upper="0" effort="30" velocity="2"/><mimic joint="cross_joint" multiplier="-1"/>
</joint>
"""
ROVER = """
<xacro:arg name="speed" default="15"/>
<xacro:solid name="body" kg="10" z="0.05"><box size="0.5 0.3 0.1"/></xacro:solid>
<xacro:macro name="wheel" params="at x y">
  <xacro:solid name="${at}" kg="1" z="0">
    <mesh filename="file:///elsewhere/meshes/wheel.stl" scale="0.001 0.001 0.001"/>
  </xacro:solid>
  <xacro:hinge name="${at}" parent="body" xyz="${0.13 * x} ${0.2 * y} 0" axis="0 ${y} 0" lower="0" upper="0"
    type="continuous"/>
</xacro:macro>
<xacro:wheel at="a" x="1" y="1"/><xacro:wheel at="b" x="-1" y="1"/>
<xacro:wheel at="c" x="1" y="-1"/><xacro:wheel at="d" x="-1" y="-1"/>
"""
_DEFAULT_BODIES = {"dog": DOG, "arm": ARM, "rover": ROVER}


def write_package(name, xacro_body=None):
    """Write the package NAME_description into the working directory, and return the path of its xacro file."""
    import trimesh

    directory = Path(f"{name}_description")
    for subdirectory in ("meshes", "urdf"):
        (directory / subdirectory).mkdir(parents=True, exist_ok=True)
    trimesh.creation.box((0.4, 0.1, 0.12)).export(directory / "meshes/trunk.dae")
    axis_along_y = trimesh.transformations.rotation_matrix(np.pi / 2, (1, 0, 0))
    trimesh.creation.cylinder(100, 40, transform=axis_along_y).export(directory / "meshes/wheel.stl")  # in millimetres
    header = _XML_HEADER.format(name=name)
    (directory / "urdf/macros.xacro").write_text(f"{header}{_MACROS}</robot>")
    include = f'<xacro:include filename="$(find {directory})/urdf/macros.xacro"/>'
    path = directory / f"urdf/{name}.urdf.xacro"
    path.write_text(f"{header}{include}{xacro_body or _DEFAULT_BODIES[name]}</robot>")
    return path
