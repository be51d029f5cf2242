"""Training convolutional detectors, in PyTorch."""
