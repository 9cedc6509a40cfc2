"""Convert a vendor's URDF or xacro file into a robot file. `importer.propose` is the entry point."""
