# GOING
# ruff: noqa
from sparsight.runtime.windows.scorers import NumbaScorer as NumbaBackend, as_logits, network_scores
