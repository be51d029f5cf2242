"""Labelled crops, and their four-way split."""
