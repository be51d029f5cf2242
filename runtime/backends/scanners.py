# GOING
# ruff: noqa
from sparsight.runtime.windows.scanners import NumbaScanner
