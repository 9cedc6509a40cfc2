"""What ament needs beyond pyproject.toml."""

from pathlib import Path

from setuptools import setup


def files(pattern):
    return sorted(str(path) for path in Path().glob(pattern))


setup(
    # ROS 2 Jazzy and the vendors' SDKs have no later one. colcon cannot read this from pyproject.toml.
    python_requires=">=3.12",
    data_files=[
        ("share/ament_index/resource_index/packages", ["resource/jointloop"]),
        ("share/jointloop", ["package.xml"]),
        ("share/jointloop/launch", files("launch/*.launch.py")),
        ("share/jointloop/urdf", files("urdf/*.urdf")),
        ("lib/jointloop", files("scripts/nodes/*")),
    ],
)
