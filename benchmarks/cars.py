"""Cars beside OpenCV's HOG with a linear SVM, on one thread. HOG needs OpenCV 4."""

import json
from collections import Counter

import cv2
import numpy as np
from common import fastest, print_table, run_command, run_parts
from sklearn.svm import LinearSVC

import sparsight
from sparsight import Classifier, Crops, Detector
from sparsight.optimizer.data.annotations import read_scenes
from sparsight.optimizer.data.scenes import Scene, share_inside
from sparsight.optimizer.reports.matching import Curve, match
from sparsight.runtime.detections import ious
from sparsight.runtime.windows.scanners import NumbaScanner
from sparsight.runtime.windows.scanning import Limits, grouped

cv2.setNumThreads(1)


def descriptor(width, height, cell=8):
    return cv2.HOGDescriptor((width, height), (2 * cell, 2 * cell), (cell, cell), (cell, cell), 9)


def crops(data, folder):
    """Test is every fifth group, without the leaky KITTI crops. Each side chooses its settings on other groups."""
    arrays = np.load(data / "cars/vehicle_crops.npz")
    kept = arrays["duplicate"] == 0
    images, labels, fold, source = (arrays[name][kept] for name in ("images", "label", "group", "source"))
    test, choosing, training = (fold % 5 == 0) & (source != 4), (fold % 5 == 1) & (source != 4), fold % 5 > 1
    both = np.concatenate([images[training], images[training, :, ::-1]]), np.tile(labels[training], 2)
    hog = descriptor(64, 64)
    described = [np.array([hog.compute(image) for image in part]) for part in (both[0], images[choosing])]
    svm = max(
        (LinearSVC(C=c).fit(described[0], both[1]) for c in (0.01, 0.1)),
        key=lambda one: one.score(described[1], labels[choosing]),
    )
    weights = svm.coef_[0].astype(np.float32)

    parts = np.concatenate([np.zeros(len(both[1]), int), 1 + fold[choosing] // 5 % 2, np.full(test.sum(), 3)])
    split = Crops.from_arrays(
        np.concatenate([both[0], images[choosing], images[test]]),
        np.concatenate([both[1], labels[choosing], labels[test]]),
        parts=parts,
    )
    choices = [
        {"cells": cells, "orientations": orientations, "edge_threshold": edge, "energy_floor": floor}
        for cells, orientations in ((7, 4), (10, 4), (7, 8))
        for edge, floor in ((10, 0), (0, 0), (0, 2))
    ]
    runs = [
        sparsight.optimize(split, folder / str(number), task="car", generations=10, references=1, **choice)
        for number, choice in enumerate(choices)
    ]
    best = min(runs, key=lambda run: run.front[-1].error_test)
    model, side = best.model(best.front[-1]), int(np.ceil(np.sqrt(test.sum())))
    sheet = np.resize(images[test], (side, side, 64, 64)).swapaxes(1, 2).reshape(64 * side, 64 * side)
    boxes = np.array([[64 * (index % side), 64 * (index // side), 64, 64] for index in range(test.sum())])
    calls = {
        "HOG + SVM": lambda: np.array([hog.compute(image) @ weights for image in images[test]]) + svm.intercept_ > 0
    }
    judges = {f"Sparsight, {name}": Classifier(model, name) for name in ("numba", "c")}
    calls |= {name: lambda judge=judge: judge.score(sheet, boxes) >= 0.5 for name, judge in judges.items()}
    times = fastest(calls, 3)
    rows = [
        {
            "Classifier": name,
            "Error, %": 100 * np.mean(call() != labels[test]),
            "us a crop": 1e6 * times[name] / test.sum(),
        }
        for name, call in calls.items()
    ]
    print_table(
        f"{test.sum()} test crops; ours has {model.network.connections} connections and {model.card.features}", rows
    )


class HogDetector:
    """One linear SVM for each window, with two rounds of mining. `grouping` is that of our own `group_hits`."""

    def __init__(self, boxes, margin, heights, stride=8, cell=8, grouping=(7, 10)):
        self.boxes, self.margin, self.heights, self.stride, self.grouping = boxes, margin, heights, stride, grouping
        self.hogs = [descriptor(width + 2 * margin, height + 2 * margin, cell) for width, height in boxes]

    def describe(self, number, image, box, mirror=False):
        scale = box[2:] / self.boxes[number]
        (x, y), (width, height) = box[:2] - self.margin * scale, np.array(self.hogs[number].winSize) * scale
        patch = cv2.getRectSubPix(image, (round(width), round(height)), (x + width / 2 - 0.5, y + height / 2 - 0.5))
        return self.hogs[number].compute(
            cv2.resize(patch[:, :: 1 - 2 * mirror], self.hogs[number].winSize, interpolation=cv2.INTER_AREA)
        )

    def hits(self, number, image, threshold):
        found = [np.empty((0, 5))]
        for height in self.heights:
            scale = self.boxes[number][1] / height
            level = cv2.resize(
                image, None, fx=scale, fy=scale, interpolation=cv2.INTER_LINEAR if scale >= 1 else cv2.INTER_AREA
            )
            if (np.array(level.shape[::-1]) + 16 >= self.hogs[number].winSize).all():
                places, scores = self.hogs[number].detect(level, threshold, (self.stride,) * 2, (16, 8))
                found += [
                    [[score, *((place + self.margin) / scale), *np.divide(self.boxes[number], scale)]]
                    for place, score in zip(places, np.ravel(scores), strict=True)
                ]
        return np.concatenate(found)

    def fit(self, scenes):
        rng, aspects = np.random.default_rng(0), np.log([width / height for width, height in self.boxes])
        for number, hog in enumerate(self.hogs):
            objects = [
                (scene, box)
                for scene in scenes
                for box in scene.boxes
                if abs(np.log(box[2] / box[3]) - aspects[number]) < 0.35
            ]
            positives = [
                self.describe(number, scene.grey(), box, mirror) for scene, box in objects for mirror in (False, True)
            ]
            negatives = []
            hog.setSVMDetector(rng.normal(0, 0.01, hog.getDescriptorSize()).astype(np.float32))
            for mining in range(3):
                for scene in scenes[:: 1 if mining else 3]:
                    image = scene.grey()
                    hits = self.hits(number, image, -0.8 if mining else 0)
                    hits = hits[np.argsort(-hits[:, 0]) if mining else rng.permutation(len(hits))][:200, 1:]
                    clear = (ious(hits, scene.boxes).max(axis=1, initial=0) < 0.3) & (
                        share_inside(hits, scene.ignore) == 0
                    )
                    negatives += [self.describe(number, image, box) for box in hits[clear][:50]]
                svm = LinearSVC(C=0.03).fit(positives + negatives, np.repeat([1, 0], [len(positives), len(negatives)]))
                hog.setSVMDetector(np.append(svm.coef_[0], svm.intercept_).astype(np.float32))
        return self

    def __call__(self, image):
        hits = np.concatenate([self.hits(number, image, -0.7) for number in range(len(self.hogs))])
        boxes = grouped(np.column_stack([256 * (hits[:, 0] + 0.71), np.rint(hits[:, 1:])]), *self.grouping).astype(
            float
        )
        return boxes[:, 1:], boxes[:, 0]


def ours(model, backend, **scan):
    detector = Detector(model, backend)
    return lambda grey: ((found := detector.detect(grey, 0, **scan)).xywh, found.score)


def kitti(data, _):
    scenes = [
        Scene(one.grey(), one.boxes, one.ignore, split=one.split)
        for one in read_scenes(data / "cars/kitti_frames", "car").scenes
    ]
    test = [scene for scene in scenes if scene.split == "test"]
    rival = HogDetector([(48, 32), (72, 32)], 8, 25 * 1.15 ** np.arange(15)).fit(
        [scene for scene in scenes if scene.split == "train"]
    )
    detectors = {"HOG + SVM": rival} | {
        f"car-cascade, {backend}": ours(sparsight.load_model("car-cascade"), backend) for backend in ("numba", "c")
    }
    times, rows = (
        fastest(
            {
                name: lambda detect=detect: [detect(one.grey()) for one in test[::10]]
                for name, detect in detectors.items()
            },
            3,
        ),
        [],
    )
    for name, detect in detectors.items():
        curve = Curve.of([match(scene, *detect(scene.grey())) for scene in test])
        default = "{:.1%}, {}".format(*curve.at(0.5)) if name.startswith("car") else None
        rows.append(
            {
                "Detector": name,
                "AP": 100 * curve.average_precision(np.arange(1, 41) / 40),
                "At its default": default,
                "ms a frame": 1e3 * times[name] / len(test[::10]),
            }
        )
    print_table(f"{len(test)} KITTI test frames: AP at IoU 0.5 over 40 recall points, from 25 px", rows)
    model = sparsight.load_model("car-cascade")
    first = NumbaScanner(model.with_card(stages=model.card.stages[:1]))
    hits = (first.hits(scene.grey(), Limits(model.card.min_size)).boxes[:, 1:].astype(float) for scene in test)
    kept = [ious(scene.boxes, boxes).max(axis=1, initial=0) >= 0.5 for scene, boxes in zip(test, hits, strict=True)]
    print(f"\nThe first stage passes a window on {np.concatenate(kept).mean():.1%} of the cars.")


def uiuc(data, folder):
    """Trained by the command in docs/train.md. A detection counts by the data set's own ellipse."""
    arrays = np.load(data / "cars/uiuc_train.npz")
    np.savez(folder / "side.npz", images=arrays["images"], labels=arrays["label"])
    seconds = run_command(
        "train-detector",
        folder / "side.npz",
        "-o",
        folder / "side",
        "--task",
        "car",
        "--min-size",
        40,
        "--effort",
        0.4,
        "--set",
        "cells=10",
        "--max-latency",
        "1s",
    )[0]
    training = [
        Scene(image, np.array([[0.0, 0, 100, 40]])[:label])
        for image, label in zip(arrays["images"], arrays["label"], strict=True)
    ]
    rival = HogDetector([(96, 40)], 0, [40], stride=4, grouping=(16, 6)).fit(training)
    detectors = {"HOG + SVM": rival} | {
        f"Sparsight, {backend}": ours(sparsight.load_model(folder / "side"), backend, max_size=40)
        for backend in ("numba", "c")
    }
    scenes, rows = read_scenes(data / "cars/uiuc_single").scenes, []
    padded = [cv2.copyMakeBorder(scene.grey(), 0, 0, 12, 12, cv2.BORDER_REPLICATE) for scene in scenes]
    times = fastest(
        {name: lambda detect=detect: [detect(image) for image in padded] for name, detect in detectors.items()}, 3
    )
    for name, detect in detectors.items():
        verdicts = []
        for scene, image in zip(scenes, padded, strict=True):
            free = list(scene.boxes[:, :2] + np.array([62, 20]))
            for box, score in zip(*detect(image), strict=True):
                near = [
                    index
                    for index, centre in enumerate(free)
                    if np.square((box[:2] + box[2:] / 2 - centre) / (25, 10)).sum() <= 1
                ]
                verdicts.append((-score, bool(near) and free.pop(near[0]) is not None))
        rows.append(
            {
                "Detector": name,
                "Recall at equal error, %": sum(hit for _, hit in sorted(verdicts)[:200]) / 2,
                "ms an image": 1e3 * times[name] / len(scenes),
            }
        )
    print_table(f"UIUC at a single scale; training took {seconds:.0f} s", rows)


def clips(data, _):
    rows = []
    for path in sorted((data / "cars/videos").iterdir()):
        lines = [
            json.loads(line)
            for line in run_command("demo", "car-cascade", "--source", path, "--band", "56%:62%", "--json")[
                2
            ].splitlines()
        ]
        near = Counter(
            track for line in lines for track, box in zip(line["tracks"], line["boxes"], strict=True) if box[3] >= 45
        )
        rows.append(
            {
                "Clip": path.name,
                "Frames": len(lines),
                "Frames a second": (len(lines) - 1) / (lines[-1]["time"] - lines[0]["time"]),
                "Frames of each near track": sorted(near.values(), reverse=True),
            }
        )
    print_table("The demo with a horizon band and tracking, decoding and drawing included", rows)


if __name__ == "__main__":
    run_parts([crops, kitti, uiuc, clips], __doc__)
