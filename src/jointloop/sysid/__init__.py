"""System identification: excite a robot, fit its model to the recording, and compare that model with a deployment."""
