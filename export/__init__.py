"""ONNX and C generation, toolchains, and measuring on a target."""
