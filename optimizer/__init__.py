"""Data sets, training, search, studies and reports."""
