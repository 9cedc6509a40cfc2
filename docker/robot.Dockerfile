# For a robot's own computer, amd64 or arm64: the bridge and the policy, with no torch and no simulator.
FROM ros:jazzy-ros-base

SHELL ["/bin/bash", "-o", "pipefail", "-c"]
# ROS's apt repository keeps only its newest versions, so they cannot be pinned.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends python3-venv \
    && rm -rf /var/lib/apt/lists/*

COPY . /opt/jointloop/src/jointloop
WORKDIR /opt/jointloop
# Jazzy's messages are compiled against numpy 1. Add `franka` to EXTRAS for an FR3.
ARG EXTRAS=""
RUN python3 -m venv --system-site-packages venv \
    && grep -Ev '^(numpy|ml_dtypes|scipy|contourpy)==' src/jointloop/scripts/pins/pip.txt >constraints.txt \
    && venv/bin/pip install --no-cache-dir --constraint constraints.txt "numpy==1.26.4" "./src/jointloop${EXTRAS:+[${EXTRAS}]}"

# The wheel carries its own ament index, launch files and nodes.
ENV PATH=/opt/jointloop/venv/bin:$PATH \
    PYTHONPATH=/opt/jointloop/venv/lib/python3.12/site-packages \
    AMENT_PREFIX_PATH=/opt/jointloop/venv
WORKDIR /data
STOPSIGNAL SIGINT
CMD ["jointloop", "--help"]
