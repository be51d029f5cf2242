"""Sparsight."""
