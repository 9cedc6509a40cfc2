"""Neural network models, and their conversion to arrays and ONNX graphs."""

import os

# This raises `FileNotFoundError` if the working directory was deleted. Importing torch would then end the process,
# with a message from MKL that blames one of its libraries.
os.getcwd()
