"""Classifying regions of an image on any back end. Arguments are checked here, so that scorers need no checks."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsight.runtime.detections import clipped_regions
from sparsight.runtime.detector import Classified
from sparsight.runtime.errors import require
from sparsight.runtime.media.images import to_grey
from sparsight.runtime.vectors.subset import F32

if TYPE_CHECKING:  # a detector of another family starts sooner without their kernels
    from sparsight.runtime.windows.classifier import ClassifierModel
    from sparsight.runtime.windows.scorers import Scorer


class RegionClassifier:
    def __init__(self, model: "ClassifierModel", scorer: "Scorer") -> None:
        self.model = model
        self._scorer = scorer

    def logits(self, image: NDArray[Any], boxes: ArrayLike) -> F32:
        """A row for each box. Boxes are cut to the image; one wholly outside it gets minus infinity."""
        frame = to_grey(image)
        regions, inside = clipped_regions(boxes, frame.shape)
        logits = np.full((len(inside), self.model.network.outputs), -np.inf, np.float32)
        if len(regions):
            logits[inside] = self._scorer.logits(frame, regions)
        return logits

    def score(self, image: NDArray[Any], boxes: ArrayLike) -> NDArray[np.float64]:
        return self.model.decide(self.logits(image, boxes))[1]

    def classify(self, image: NDArray[Any]) -> Classified:
        """The whole image as one region."""
        frame = to_grey(image)
        require(frame.size, "the image is empty")
        labels, scores = self.model.decide(self._scorer.logits(frame, np.array([[0, 0, *frame.shape[::-1]]], np.int32)))
        return Classified(self.model.card.labels[labels[0]], float(scores[0]))
