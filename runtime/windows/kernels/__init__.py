"""Pixel and network logic in the subset of Python that numba compiles and the exporter lowers to C."""
