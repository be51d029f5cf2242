"""Plots, CSV and HTML for runs and studies."""
