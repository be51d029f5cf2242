"""The kernel subset, and the primitives that have a body for each instruction set."""
