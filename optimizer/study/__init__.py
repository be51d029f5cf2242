"""Repeated trials of several methods, and their comparison."""
