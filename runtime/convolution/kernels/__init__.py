"""A convolutional detector in the kernel subset, from a camera's rows to boxes."""
