"""How well a model does on labelled data: ROC for crops, and recall, false detections and AP for whole images."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsight.optimizer.data.crops import Crops
from sparsight.optimizer.data.scenes import Scene, Scenes, folded
from sparsight.optimizer.reports.matching import FALSE, Curve, Floats, Matched, Rule, match, mean_average_precision
from sparsight.optimizer.reports.sheets import ACROSS, sheet_png, tile
from sparsight.runtime.detector import BaseDetector
from sparsight.runtime.errors import require
from sparsight.runtime.vectors.subset import U8
from sparsight.runtime.windows.regions import RegionClassifier

WORST = 2 * ACROSS
FALSE_RATES = (0.001, 0.01, 0.1)
FALSE_COUNTS = (0, 10, 31, 95)


class Evaluation(NamedTuple):
    results: dict[str, Any]
    pictures: dict[str, bytes]  # by file name


def roc(scores: NDArray[Any], positive: NDArray[np.bool_]) -> tuple[Any, Any]:
    """False and true positive rates, with one point for each distinct score."""
    order = np.argsort(-scores, kind="stable")
    ends = np.append(scores[order][1:] != scores[order][:-1], True)
    rates = (np.append(0, np.cumsum(kind[order])[ends]) / max(kind.sum(), 1) for kind in (~positive, positive))
    return next(rates), next(rates)


def _true_labels(crops: Crops, names: tuple[str, ...]) -> NDArray[np.intp]:
    """By name where the names are the model's; else, for two classes, background and object."""
    if set(crops.names) <= set(names):
        return np.array([names.index(name) for name in crops.names])[crops.labels]
    require(
        len(names) == len(crops.names) == 2,
        f"the data's classes ({', '.join(crops.names)}) are not the model's ({', '.join(names)})",
    )
    return crops.labels


def _regions(crops: Crops, margin: float) -> Iterator[tuple[U8, list[list[float]]]]:
    for image in map(crops.grey, range(len(crops.labels))):
        size = np.array(image.shape[::-1]) / (1 + 2 * margin)
        yield image, [[*(margin * size), *size]]


def classifier_on_crops(classifier: RegionClassifier, crops: Crops, margin: float, plots: bool) -> Evaluation:
    truth = _true_labels(crops, classifier.model.card.labels)
    logits = np.concatenate([classifier.logits(*region) for region in _regions(crops, margin)])
    ranking = logits[:, 0] if logits.shape[1] == 1 else None
    return _on_crops(crops, truth, *classifier.model.decide(logits), ranking, plots)


def detector_on_crops(detector: BaseDetector, crops: Crops, margin: float, plots: bool) -> Evaluation:
    """The crops show one of its classes, and background."""
    named = [number for number, name in enumerate(detector.classes) if folded(name) in map(folded, crops.names)]
    require(
        len(detector.classes) == 1 or len(named) == 1,
        f"crops must show one of this model's classes ({detector.label}), and have {', '.join(crops.names)}",
    )
    sought = named[0] if named else 0
    truth = _true_labels(crops, ("background", detector.classes[sought]))
    found = (detector.refine(*region) for region in _regions(crops, margin))
    scores = np.concatenate([one.score * (one.class_id == sought) for one in found])
    return _on_crops(crops, truth, scores >= detector.thresholds[sought], scores, scores, plots)


def _on_crops(
    crops: Crops, truth: NDArray[Any], labels: NDArray[Any], scores: Floats, ranking: NDArray[Any] | None, plots: bool
) -> Evaluation:
    """`ranking` orders the crops from background to object, where there are those two classes."""
    results: dict[str, Any] = {"samples": len(truth), "error": float(np.mean(labels != truth))}
    pictures, kinds = {}, {"Most confident errors": truth >= 0}
    if ranking is not None:
        false, true = roc(ranking, truth == 1)
        results["auc"] = float(np.trapezoid(true, false))
        results["recall_at_false_positive_rate"] = {str(rate): float(true[false <= rate].max()) for rate in FALSE_RATES}
        kinds = {"Worst misses": truth == 1, "Worst false hits": truth == 0}
        if plots:
            from sparsight.optimizer.reports.curves import roc_png

            pictures["roc.png"] = roc_png(np.maximum(false, 0.5 / max((truth == 0).sum(), 1)), true, results["auc"])
    if plots:
        wrong = np.flatnonzero(labels != truth)
        worst = wrong[np.argsort(-np.abs(scores[wrong] - 0.5))]
        pictures["worst.png"] = sheet_png(
            {
                title: [tile(crops.grey(one), None, f"{scores[one]:.2f}") for one in worst[kind[worst]][:WORST]]
                for title, kind in kinds.items()
            }
        )
    return Evaluation(results, pictures)


def _paired(data: Scenes, classes: tuple[str, ...], object_class: str | None) -> Scenes:
    """The data with the model's names for its classes. One class on each side is a pair, whatever the names."""
    chosen = data.select(object_class)
    if len(classes) == 1 and len(chosen.classes) <= 1:
        return dataclasses.replace(chosen, classes=classes)
    require(
        set(map(folded, classes)) & set(map(folded, chosen.classes)),
        f"the data's classes ({', '.join(chosen.classes)}) are not the model's ({', '.join(classes)})"
        + "; say which one it finds with --class" * (len(classes) == 1),
    )
    return chosen


def _worst_sheet(detector: BaseDetector, scenes: Sequence[Scene], matched: Sequence[Matched]) -> bytes:
    thresholds, misses, hits = np.array(detector.thresholds), [], []
    for scene, one in zip(scenes, matched, strict=True):
        for row in np.flatnonzero(one.found_at < thresholds[one.object_class]):
            misses.append((one.found_at[row], scene.boxes[row], one.object_class[row], scene))
        for row in np.flatnonzero(one.verdicts == FALSE)[:WORST]:
            hits.append((one.scores[row], one.boxes[row], one.class_id[row], scene))
    misses.sort(key=lambda case: (case[0], -case[1][3]))
    hits.sort(key=lambda case: -case[0])
    names = detector.classes if len(detector.classes) > 1 else ("",)
    return sheet_png(
        {
            title: [
                tile(scene.colour(), box, f"{max(score, 0):.2f} {names[number]}".strip())
                for score, box, number, scene in cases[:WORST]
            ]
            for title, cases in (("Worst misses, largest first", misses), ("Worst false hits", hits))
        }
    )


def detector_on_scenes(
    detector: BaseDetector,
    data: Scenes,
    plots: bool = False,
    object_class: str | None = None,
    rule: Rule = "iou",
    iou: float = 0.5,
    **scan: Any,
) -> Evaluation:
    """Classes are matched by name. One that only the model or only the data has is listed, and not scored."""
    require(0 < iou <= 1, f"the IoU must be above 0 and at most 1, but is {iou}")
    data = _paired(data, detector.classes, object_class)
    scored = [number for number, name in enumerate(detector.classes) if folded(name) in map(folded, data.classes)]
    data, matched, cut_short = data.numbered_as(detector.classes), [], 0
    for scene in data.scenes:
        found = detector.detect(scene.pixels(), 0.0, **scan)
        cut_short += found.truncated
        found = found[np.isin(found.class_id, scored)]
        matched.append(match(scene, found.xywh, found.score, rule, iou, found.class_id))
    pooled, by_class = Curve.of(matched), {}
    curves = {detector.classes[number]: (Curve.of(matched, number), detector.thresholds[number]) for number in scored}
    for name, (curve, threshold) in curves.items():
        recall, false = curve.at(threshold)
        by_class[name] = {
            "objects": curve.objects,
            "ap": curve.average_precision() if curve.objects else None,
            "threshold": threshold,
            "recall": recall,
            "false_detections": false,
        }
    false = sum(curve.at(threshold)[1] for curve, threshold in curves.values())
    true = sum(curve.at(threshold)[0] * curve.objects for curve, threshold in curves.values())
    unscored = [name for name in (*detector.classes, *data.others) if name not in curves]
    results = {
        "images": len(matched),
        "objects": pooled.objects,
        "threshold": min(threshold for _, threshold in curves.values()),
        "recall": round(true) / max(pooled.objects, 1),
        "false_detections": false,
        "false_per_image": false / len(matched),
        "ap": mean_average_precision([curve for curve, _ in curves.values()]),
        "recall_at_false_detections": {str(count): pooled.recall_at(count) for count in FALSE_COUNTS},
        "classes_not_scored": list(dict.fromkeys(unscored)) or None,
        "images_with_hits_dropped": cut_short or None,
        "classes": by_class,
    }
    if not plots:
        return Evaluation(results, {})
    from sparsight.optimizer.reports.curves import curves_png

    sheet = _worst_sheet(detector, data.scenes, matched)
    return Evaluation(results, {"curves.png": curves_png(curves, len(matched)), "worst.png": sheet})
