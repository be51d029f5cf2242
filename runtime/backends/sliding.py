# GOING
# ruff: noqa
from sparsight.runtime.windows.sliding import window_grid
