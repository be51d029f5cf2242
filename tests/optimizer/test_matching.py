"""AP, thresholds and ROC, against pycocotools, scikit-learn and brute force."""

import contextlib
import io

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from sklearn.metrics import roc_auc_score

from sparsight.optimizer.data.scenes import Scene
from sparsight.optimizer.reports.evaluation import roc
from sparsight.optimizer.reports.matching import Curve, class_curves, match, mean_average_precision

IMAGES, CLASSES = 25, 4  # the last class has detections, and no objects


def random_results(seed):
    """The first box of each image is a crowd. Scores have ties."""
    rng, matched, marks, detections = np.random.default_rng(seed), [], [], []
    for image in range(IMAGES):
        truth = np.hstack([rng.uniform(0, 120, (9, 2)), rng.uniform(20, 70, (9, 2))])
        kinds, near = rng.integers(CLASSES - 1, size=9), rng.integers(9, size=20)
        boxes, scores = np.abs(truth[near] + rng.normal(0, 6, (20, 4))), rng.random(20).round(2)
        guesses = np.where(rng.random(20) < 0.8, kinds[near], rng.integers(CLASSES, size=20))
        scene = Scene(np.zeros((1, 1)), truth[1:], truth[:1], class_id=kinds[1:], ignore_class=kinds[:1])
        matched.append(match(scene, boxes, scores, class_id=guesses))
        marks += [
            {
                "id": len(marks) + row + 1,
                "image_id": image,
                "category_id": kind,
                "bbox": box,
                "area": 1,
                "iscrowd": not row,
            }
            for row, (box, kind) in enumerate(zip(truth.tolist(), kinds.tolist(), strict=True))
        ]
        detections += [
            {"image_id": image, "category_id": kind, "bbox": box, "score": score}
            for box, score, kind in zip(boxes.tolist(), scores, guesses.tolist(), strict=True)
        ]
    return matched, marks, detections


@pytest.mark.parametrize("seed", range(3))
def test_ap_of_each_class_and_their_mean_equal_pycocotools(seed):
    matched, marks, detections = random_results(seed)
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = {
            "info": {},
            "images": [{"id": image} for image in range(IMAGES)],
            "annotations": marks,
            "categories": [{"id": kind} for kind in range(CLASSES)],
        }
        coco.createIndex()
        oracle = COCOeval(coco, coco.loadRes(detections), "bbox")
        oracle.evaluate(), oracle.accumulate(), oracle.summarize()
    curves, each = class_curves(matched, CLASSES), oracle.eval["precision"][0, :, :-1, 0, -1].mean(axis=0)
    assert [curve.average_precision() for curve in curves[:-1]] == pytest.approx(each)
    assert mean_average_precision(curves) == pytest.approx(oracle.stats[1]) and 0.1 < oracle.stats[1] < 0.9


def test_no_threshold_has_a_better_f1():
    curve = Curve.of(random_results(0)[0])

    def f1(threshold):
        recall, false = curve.at(threshold)
        return 2 * recall / (1 + recall + false / curve.objects)

    threshold, best = curve.best_f1()
    assert best == pytest.approx(f1(threshold)) == max(map(f1, np.linspace(0, 1, 1001)))
    nothing = Curve.of([match(Scene(np.zeros((1, 1))), np.zeros((0, 4)), np.zeros(0))])
    assert nothing.best_f1() == (0.5, 0) and nothing.average_precision() == 0


def test_roc_with_ties_equals_scikit_learns():
    rng = np.random.default_rng(0)
    positive = rng.random(500) < 0.3
    scores = np.rint(2 * positive + 2 * rng.normal(size=500))
    false, true = roc(scores, positive)
    assert np.trapezoid(true, false) == pytest.approx(roc_auc_score(positive, scores))
