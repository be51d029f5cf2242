"""ONNX generation."""
