"""Demonstrations for imitation learning: datasets, retargeting from torques to targets, and scripted experts."""
