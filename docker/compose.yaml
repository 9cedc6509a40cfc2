# docker compose -f docker/compose.yaml run --rm workstation jointloop demo
# docker compose -f docker/compose.yaml run --rm robot ros2 launch jointloop go1.launch.py address:=IP
x-shared: &shared
  # The robot is on the host's network. Discovery still stays on localhost.
  network_mode: host
  ipc: host
  environment: [JOINTLOOP_DISCOVERY, ROS_DOMAIN_ID]
  volumes: ["..:/data"]
  # For real-time priority.
  cap_add: [SYS_NICE]
  ulimits: {rtprio: 99}
  # Time to lower the robot before the container is killed.
  stop_grace_period: 30s

services:
  robot:
    <<: *shared
    build: {context: .., dockerfile: docker/robot.Dockerfile}
  workstation:
    <<: *shared
    build: {context: .., dockerfile: docker/workstation.Dockerfile}
