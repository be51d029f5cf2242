"""What all families share to run in numba, as a built C library, or as an ONNX graph."""
