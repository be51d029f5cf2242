"""The inputs on which exports of window networks are checked, and how closely their results must agree."""

import numpy as np

from sparsight.export.probes import synthetic_picture, synthetic_regions
from sparsight.runtime.errors import require
from sparsight.runtime.models.base import Model
from sparsight.runtime.vectors.subset import F32, I32, U8
from sparsight.runtime.windows.activations import FAST_TANH_ERROR, LOGISTIC, TANH
from sparsight.runtime.windows.cascade import CascadeModel
from sparsight.runtime.windows.classifier import ClassifierModel
from sparsight.runtime.windows.kernels.networks import SCORE_ONE
from sparsight.runtime.windows.scanners import NumbaScanner
from sparsight.runtime.windows.scanning import Limits

FLOAT32_ERROR = 2**-24
PROBE_SIZE = 320, 300
_USUAL_REGIONS = [(20, 20), (19, 19), (24, 24), (48, 48), (64, 64), (100, 40), (33, 57)]
_REGION_SIZES = [*_USUAL_REGIONS * 32, (1, 1), (3, 9), (250, 130), PROBE_SIZE]


def float_tolerance(model: ClassifierModel) -> float:
    """A bound on how far two float32 evaluations' logits can differ, by order of summation and by the fast tanh."""
    network = model.live.network
    sizes = np.full(network.inputs + network.units, 2.0)
    errors = np.zeros(len(sizes))
    weights = np.abs(network.edge_weights.astype(np.float64))
    worst = 0.0
    for unit, activation in enumerate(network.activations):
        edges = slice(network.starts[unit], network.starts[unit + 1])
        node = network.inputs + unit
        sources = network.sources[edges]
        size = weights[edges] @ sizes[sources] + abs(network.biases[unit])
        # Rounding errors grow as the root of the number of terms (Higham and Mary 2019); there are two evaluations.
        error = weights[edges] @ errors[sources] + 2 * np.sqrt(len(sources) + 2) * FLOAT32_ERROR * size
        worst = max(worst, error) if unit >= network.hidden else worst
        squashed = activation in (LOGISTIC, TANH)
        sizes[node] = 1.0 if squashed else size
        errors[node] = error * (0.25 if activation == LOGISTIC else 1) + squashed * FAST_TANH_ERROR
    return float(f"{max(worst, 1e-6):.1e}")


def busy_scan(model: CascadeModel, picture: U8) -> tuple[Limits, I32]:
    """Limits under which a picture with no object gives many hits, and the boxes that the C then gives."""
    scanner = NumbaScanner(model)
    for step in range(8):
        limits = Limits(model.card.min_size, threshold_drop=SCORE_ONE << step, max_hits=model.exported_hits)
        if len(scanner.hits(picture, limits).boxes) >= 20:
            break
    return limits, scanner.scan(picture, limits).boxes


def probe_regions() -> tuple[U8, I32]:
    return synthetic_picture(*PROBE_SIZE), synthetic_regions(*PROBE_SIZE, _REGION_SIZES)


def probe_frame(model: Model) -> U8:
    return synthetic_picture(*map(min, PROBE_SIZE, model.usual_size))


def compare_logits(what: str, found: F32, expected: F32, tolerance: float, typical: float) -> str:
    gaps = np.abs(found - expected)
    require(
        gaps.max() <= tolerance and np.median(gaps) <= typical,
        f"the {what} does not match the model: logits differ by up to "
        f"{gaps.max():.3g}, where {tolerance:.3g} is allowed",
    )
    return (
        f"logits within {gaps.max():.1g} on {len(gaps)} regions"
        if gaps.any()
        else f"logits identical on {len(gaps)} regions"
    )
