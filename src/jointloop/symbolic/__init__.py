"""Operations that work on numpy arrays and on ONNX graph symbols, rotations, and the graph builder."""
