"""Models as TensorFlow Lite files in full int8."""
