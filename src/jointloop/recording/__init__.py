"""Readers, writers and consistency checks for recordings of a robot, as bags or CSV files."""
