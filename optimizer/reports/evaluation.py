"""How well a model does on labelled data: ROC for crops, and recall, false detections and AP for whole images."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sparsight.optimizer.data.crops import Crops
from sparsight.optimizer.data.scenes import Scene
from sparsight.optimizer.reports.matching import FALSE, Curve, Rule, match
from sparsight.optimizer.reports.sheets import ACROSS, save_sheet, tile
from sparsight.runtime.detector import BaseClassifier, BaseDetector
from sparsight.runtime.errors import require

WORST = 2 * ACROSS
FALSE_RATES = (0.001, 0.01, 0.1)
FALSE_COUNTS = (0, 10, 31, 95)


def roc(scores: np.typing.NDArray[Any], positive: np.typing.NDArray[np.bool_]) -> tuple[Any, Any]:
    """False and true positive rates, with one point for each distinct score."""
    order = np.argsort(-scores, kind="stable")
    ends = np.append(scores[order][1:] != scores[order][:-1], True)
    rates = (np.append(0, np.cumsum(kind[order])[ends]) / max(kind.sum(), 1) for kind in (~positive, positive))
    return next(rates), next(rates)


def _true_labels(crops: Crops, names: tuple[str, ...]) -> np.typing.NDArray[np.intp]:
    """By name where the names are the model's; else, for two classes, background and object."""
    if set(crops.names) <= set(names):
        return np.array([names.index(name) for name in crops.names])[crops.labels]
    require(
        len(names) == len(crops.names) == 2,
        f"the data's classes ({', '.join(crops.names)}) are not the model's ({', '.join(names)})",
    )
    return crops.labels


def evaluate_crops(
    judge: BaseClassifier | BaseDetector, crops: Crops, folder: Path | None = None, margin: float = 0.0
) -> dict[str, Any]:
    names = judge.model.card.labels if isinstance(judge, BaseClassifier) else ("", judge.label)
    truth, rows = _true_labels(crops, names), []
    for index in range(len(truth)):
        image = crops.grey(index)
        size = np.array(image.shape[::-1]) / (1 + 2 * margin)
        box = [[*(margin * size), *size]]
        rows.append(judge.logits(image, box)[0] if isinstance(judge, BaseClassifier) else judge.score(image, box))
    raw = np.array(rows)
    labels, scores = (
        judge.model.decide(raw) if isinstance(judge, BaseClassifier) else (raw[:, 0] >= judge.threshold, raw[:, 0])
    )
    results: dict[str, Any] = {"samples": len(truth), "error": float(np.mean(labels != truth))}
    wrong = np.flatnonzero(labels != truth)
    if len(names) == 2:
        false, true = roc(raw[:, 0], truth == 1)
        results |= {
            "auc": float(np.trapezoid(true, false)),
            "recall_at_false_positive_rate": {str(rate): float(true[false <= rate].max()) for rate in FALSE_RATES},
        }
    if folder:
        worst = wrong[np.argsort(-np.abs(scores[wrong] - 0.5))]
        kinds = (
            {"Worst misses": truth == 1, "Worst false hits": truth == 0}
            if len(names) == 2
            else {"Most confident errors": truth >= 0}
        )
        save_sheet(
            {
                title: [tile(crops.grey(one), None, f"{scores[one]:.2f}") for one in worst[kind[worst]][:WORST]]
                for title, kind in kinds.items()
            },
            folder / "worst.png",
        )
    if folder and len(names) == 2:
        from sparsight.optimizer.reports.figures import new_figure, plain_log, save_figure

        figure, (axes,) = new_figure()
        axes.plot(100 * np.maximum(false, 0.5 / max((truth == 0).sum(), 1)), 100 * true)
        axes.set(xlabel="false positives, %", ylabel="recall, %", title=f"ROC, area {results['auc']:.4f}")
        plain_log(axes.xaxis)
        save_figure(figure, folder / "roc.png")
    return results


def evaluate_scenes(
    detector: BaseDetector,
    scenes: Sequence[Scene],
    folder: Path | None = None,
    rule: Rule = "iou",
    iou: float = 0.5,
    **scan: Any,
) -> dict[str, Any]:
    require(0 < iou <= 1, f"the IoU must be above 0 and at most 1, but is {iou}")
    found = (detector.detect(scene.grey(), 0.0, **scan) for scene in scenes)
    matched = [match(scene, one.xywh, one.score, rule, iou) for scene, one in zip(scenes, found, strict=True)]
    curve = Curve.of(matched)
    recall, false = curve.at(detector.threshold)
    results = {
        "images": len(scenes),
        "objects": curve.objects,
        "threshold": detector.threshold,
        "recall": recall,
        "false_detections": false,
        "false_per_image": false / len(scenes),
        "ap": curve.average_precision(),
        "recall_at_false_detections": {str(count): curve.recall_at(count) for count in FALSE_COUNTS},
    }
    if folder:
        from sparsight.optimizer.reports.figures import new_figure, plain_log, save_figure

        figure, (left, right) = new_figure(2)
        left.plot(np.maximum(curve.false, 0.7), 100 * curve.recall)
        left.plot(max(false, 0.7), 100 * recall, "o", label="the default threshold")
        left.set(xlabel=f"false detections in {len(scenes)} images", ylabel="recall, %")
        left.legend(frameon=False, loc="lower right")
        plain_log(left.xaxis)
        right.plot(100 * curve.recall, 100 * curve.precision)
        right.set(
            xlabel="recall, %",
            ylabel="precision, %",
            title=f"AP {100 * curve.average_precision():.1f}",
            xlim=(0, 101),
            ylim=(0, 101),
        )
        save_figure(figure, folder / "curves.png")
        pairs = list(zip(scenes, matched, strict=True))
        misses = [
            (score, -box[3], scene, box)
            for scene, one in pairs
            for box, score in zip(scene.boxes, one.found_at, strict=True)
            if score < detector.threshold
        ]
        hits = [
            (-score, 0, scene, box)
            for scene, one in pairs
            for box, score in zip(one.boxes[one.verdicts == FALSE], one.scores[one.verdicts == FALSE], strict=True)
        ]
        groups = {
            title: [
                tile(scene.grey(), box, f"{max(sign * score, 0):.2f}")
                for score, _, scene, box in sorted(cases, key=lambda case: case[:2])[:WORST]
            ]
            for title, cases, sign in (("Worst misses, largest first", misses, 1), ("Worst false hits", hits, -1))
        }
        save_sheet(groups, folder / "worst.png")
    return results
