"""What a trained detector does on the validation images: its figures, its worst mistakes, and their likely causes."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from sparsight.optimizer.convolution.corpus import object_sizes
from sparsight.optimizer.convolution.validation import Judgement
from sparsight.optimizer.data.division import Division
from sparsight.optimizer.reports.matching import FALSE, Curve
from sparsight.optimizer.reports.sheets import sheet_png, tile
from sparsight.runtime.convolution.model import ConvolutionModel
from sparsight.runtime.detections import ious

SHOWN = 24  # mistakes of each kind
GOOD_AP = 0.8
FEW_BOXES = 100
SMALL_OBJECT = 16  # pixels, as the network sees them
SURE = 0.6  # a false box with this score is often a true object
MANY = 0.1  # of a class's boxes


@dataclasses.dataclass(frozen=True)
class Findings:
    classes: dict[str, dict[str, float | None]]
    causes: list[str]
    sheet: bytes  # a PNG


def _figures(curve: Curve, threshold: float) -> dict[str, float | None]:
    recall, false = curve.at(threshold)
    true = recall * curve.objects
    return {
        "ap": curve.average_precision() if curve.objects else None,
        "precision": true / (true + false) if true + false else None,
        "recall": recall if curve.objects else None,
        "threshold": threshold,
    }


def _causes(model: ConvolutionModel, division: Division, judgement: Judgement, number: int) -> Iterator[str]:
    sizes, classes = object_sizes(division.train, model.card)
    sizes = sizes[classes == number]
    if len(sizes) < FEW_BOXES:
        yield f"it has only {len(sizes)} boxes to learn from; mark a few hundred"
    if len(sizes) and (small := np.mean(sizes < SMALL_OBJECT)) > 2 * MANY:
        yield (
            f"{small:.0%} of its objects are under {SMALL_OBJECT} pixels as the network sees them; "
            "use larger images, tiles or a closer camera, or raise --set fit="
        )
    objects = unmarked = misplaced = confused = 0
    for scene, matched in zip(division.validation, judgement.matched, strict=False):
        false = (
            (matched.verdicts == FALSE) & (matched.class_id == number) & (matched.scores >= model.thresholds[number])
        )
        overlaps, own = ious(matched.boxes[false], scene.boxes), scene.class_id == number
        objects += own.sum()
        unmarked += ((overlaps.max(1, initial=0) < 0.25) & (matched.scores[false] >= SURE)).sum()
        misplaced += (overlaps[:, own].max(1, initial=0) >= 0.25).sum()
        confused += (overlaps[:, ~own].max(1, initial=0) >= 0.5).sum()
    if unmarked > MANY * objects / 2:
        yield f"{unmarked} sure boxes are on nothing that is marked; look for unmarked objects among the false boxes"
    if misplaced > MANY * objects:
        yield f"{misplaced} boxes are on an object but fit it badly; check that boxes are drawn by one rule"
    if confused > MANY * objects:
        yield f"{confused} boxes are on objects of another class; check the names, or merge classes that look alike"


def _sheet(model: ConvolutionModel, division: Division, judgement: Judgement) -> bytes:
    """The largest objects that were missed, and the surest false boxes."""
    thresholds, missed, false = np.array(model.thresholds), [], []
    for scene, matched in zip(division.validation, judgement.matched, strict=False):
        for index in np.flatnonzero(matched.found_at < thresholds[scene.class_id]):
            box = scene.boxes[index]
            missed.append((box[2:].prod(), scene, box, model.classes[scene.class_id[index]]))
        for index in np.flatnonzero((matched.verdicts == FALSE) & (matched.scores >= thresholds[matched.class_id])):
            score = matched.scores[index]
            false.append((score, scene, matched.boxes[index], f"{score:.2f} {model.classes[matched.class_id[index]]}"))
    groups = {
        f"Missed: {len(missed)}, the largest first": missed,
        f"False: {len(false)}, the surest first. A real object here is missing from the annotations": false,
    }
    return sheet_png(
        {
            heading: [
                tile(scene.colour(), box, caption)
                for _, scene, box, caption in sorted(rows, key=lambda row: -row[0])[:SHOWN]
            ]
            for heading, rows in groups.items()
        }
    )


def findings(model: ConvolutionModel, division: Division, judgement: Judgement) -> Findings:
    causes = []
    for number, (name, curve) in enumerate(zip(model.classes, judgement.curves, strict=True)):
        if curve.objects and curve.average_precision() < GOOD_AP:
            likely = [*_causes(model, division, judgement, number)] or [
                "try a longer --time-limit, or more varied images"
            ]
            causes += [f"{name}: {cause}." for cause in likely]
    figures = map(_figures, judgement.curves, model.thresholds)
    return Findings(dict(zip(model.classes, figures, strict=True)), causes, _sheet(model, division, judgement))
