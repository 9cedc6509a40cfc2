"""Kinematics and dynamics of a robot's link tree in numpy alone, so that a robot's computer needs no simulator.

`tree` reads the tree and poses its links. `rigid_bodies` compiles it for batches and for the 1 kHz loop, and `chain`
and `gravity` express it in the operations of a policy's ONNX graph.
"""
