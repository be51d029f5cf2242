"""Plots of how a model trades misses against false alarms."""

from collections.abc import Mapping

import numpy as np

from sparsight.optimizer.reports.figures import new_figure, plain_log, rendered
from sparsight.optimizer.reports.matching import Curve, Floats

NO_FALSE = 0.7  # where none at all are drawn, on a log scale
MAX_PLOTTED = 18  # classes, those with most objects


def roc_png(false: Floats, true: Floats, area: float) -> bytes:
    figure, (axes,) = new_figure()
    axes.plot(100 * false, 100 * true)
    axes.set(xlabel="false positives, %", ylabel="recall, %", title=f"ROC, area {area:.4f}")
    plain_log(axes.xaxis)
    return rendered(figure, "png")


def curves_png(curves: Mapping[str, tuple[Curve, float]], images: int) -> bytes:
    """`curves` has each class's curve and threshold."""
    figure, (left, right) = new_figure(2)
    lines, labels = [], []
    for name, (curve, threshold) in sorted(curves.items(), key=lambda item: -item[1][0].objects)[:MAX_PLOTTED]:
        recall, false = curve.at(threshold)
        (line,) = left.plot(np.maximum(curve.false, NO_FALSE), 100 * curve.recall)
        left.plot(max(false, NO_FALSE), 100 * recall, "o", color=line.get_color())
        lines += right.plot(100 * curve.recall, 100 * curve.precision, color=line.get_color())
        labels.append(f"{name}: AP {100 * curve.average_precision():.1f}".replace("$", r"\$"))
    left.set(xlabel=f"false detections in {images} images", ylabel="recall, %", title="A dot is the default threshold")
    plain_log(left.xaxis)
    right.set(xlabel="recall, %", ylabel="precision, %", xlim=(0, 101), ylim=(0, 101))
    right.legend(lines, labels, frameon=False, loc="lower left", ncols=1 + len(lines) // 10)
    return rendered(figure, "png")
