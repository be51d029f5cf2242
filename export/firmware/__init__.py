"""The files that make exported C a library for the usual build systems."""
