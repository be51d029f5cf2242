"""Turning a trained network into a calibrated model, and into a member of a run."""

import msgspec
import numpy as np

from sparsight.optimizer.data.splits import Part, Splits
from sparsight.optimizer.training.calibration import calibrate
from sparsight.runtime.archive import Member
from sparsight.runtime.backends.compiled import as_logits, network_scores
from sparsight.runtime.kernels.subset import F32
from sparsight.runtime.model import Card, Model, ScanLogits
from sparsight.runtime.network import Network

UNNAMED_SHARE = 0.04  # of enrolled people's held-out faces, which the default confidence calls unknown


def _logits(model: Model, part: Part) -> F32:
    return as_logits(network_scores(model.tables, part.features, model.card.features.zero))


def error_rate(model: Model, part: Part) -> float:
    """The share of wrong labels, in the model's own precision."""
    return float(np.mean(model.decide(_logits(model, part))[0] != part.labels))


class Assessor:
    def __init__(self, card: Card, splits: Splits) -> None:
        self.card, self._splits, self.train = card, splits, splits.tiles(splits.train)
        self._objects = Part(*(column[splits.test.labels == 1] for column in splits.test))

    def model(self, network: Network) -> Model:
        return Model(network, msgspec.structs.replace(self.card, ranges=calibrate(network, self.train)))

    def _scan_logits(self, model: Model) -> ScanLogits:
        """A scan judges thousands of backgrounds for each object, so its hits must stand far higher than a crop's."""
        parts = self._splits.validation, self._splits.test
        logits, labels = (
            np.concatenate([_logits(model, part)[:, 0] for part in parts]),
            np.concatenate([part.labels for part in parts]),
        )
        low, typical = np.quantile(logits[labels == 1], [0.25, 0.85]).tolist()
        floor = min(max(float(np.quantile(logits[labels == 0], 0.97)), 0.0), low)
        return floor, max(typical, floor + 0.1)

    def member(self, model: Model, number: int, generation: int, costs: tuple[float, ...]) -> Member:
        splits, confidence = self._splits, None
        if self.card.features.task == "identity":
            scores = np.concatenate(
                [model.decide(_logits(model, part))[1] for part in (splits.validation, splits.test)]
            )
            confidence = float(np.quantile(scores, UNNAMED_SHARE))
        return Member(
            id=number,
            generation=generation,
            connections=model.network.connections,
            hidden=model.network.hidden,
            error_test=error_rate(model, splits.test),
            error_ext=error_rate(model, splits.ext),
            recall_test=1 - error_rate(model, self._objects) if splits.outputs == 1 else None,
            costs=costs,
            ranges=model.card.ranges,
            confidence=confidence,
            scan_logits=self._scan_logits(model) if splits.outputs == 1 else (0.0, 4.0),
        )
