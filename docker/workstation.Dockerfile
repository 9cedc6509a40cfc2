# For a workstation: training, MuJoCo, and Gazebo Harmonic with ros_gz.
FROM ros:jazzy-ros-base

SHELL ["/bin/bash", "-o", "pipefail", "-c"]
# ROS's apt repository keeps only its newest versions, so they cannot be pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3-venv ros-jazzy-joy ros-jazzy-ros-gz \
    && rm -rf /var/lib/apt/lists/*

COPY . /opt/jointloop/src/jointloop
WORKDIR /opt/jointloop
# Jazzy's messages are compiled against numpy 1.
RUN python3 -m venv --system-site-packages venv \
    && grep -Ev '^(numpy|ml_dtypes|scipy|contourpy)==' src/jointloop/scripts/pins/pip.txt >constraints.txt \
    && venv/bin/pip install --no-cache-dir --constraint constraints.txt "numpy==1.26.4" "./src/jointloop[learners,play]"

# The wheel carries its own ament index, launch files and nodes.
ENV PATH=/opt/jointloop/venv/bin:$PATH \
    PYTHONPATH=/opt/jointloop/venv/lib/python3.12/site-packages \
    AMENT_PREFIX_PATH=/opt/jointloop/venv
WORKDIR /data
STOPSIGNAL SIGINT
CMD ["jointloop", "--help"]
