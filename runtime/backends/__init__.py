"""Three ways to score regions: numba, a built C library, and an ONNX graph."""
