"""Convolutional detectors: sparse filters whose learned features all windows share."""
