"""Turning a trained network into a calibrated model, and into a member of a run."""

import functools
from collections.abc import Sequence
from typing import cast

import msgspec
import numpy as np

from sparsight.optimizer.data.practice import made_up_strangers, repeated
from sparsight.optimizer.data.splits import Part, Splits, joined
from sparsight.optimizer.windows.training.calibration import calibrate
from sparsight.runtime.errors import require
from sparsight.runtime.models.archive import Member, Run
from sparsight.runtime.vectors.subset import F32, U8
from sparsight.runtime.windows.classifier import ClassifierCard, ClassifierModel, ScanLogits
from sparsight.runtime.windows.features import IdentityFeatures
from sparsight.runtime.windows.network import Network
from sparsight.runtime.windows.scorers import as_logits, network_scores

# People have so few faces in D_test that a poor network often names them all. So they are repeated, bent and noisy.
TEST_FACES, TEST_NOISE = 1500, 1.5
CAUTION = 0.5  # the default confidence, on the way from a stranger's half to the enrolled faces' lower quartile


def _logits(model: ClassifierModel, features: U8) -> F32:
    return as_logits(network_scores(model.tables, features, model.card.features.zero))


def error_rate(model: ClassifierModel, part: Part) -> float:
    """The share of wrong labels, in the model's own precision."""
    return float(np.mean(model.decide(_logits(model, part.features))[0] != part.labels))


class Assessor:
    def __init__(self, card: ClassifierCard, splits: Splits, strict: bool = False) -> None:
        """With `strict`, people are judged on a disturbed D_test."""
        self.card, self._splits, self.train = card, splits, splits.tiles(splits.train)
        self._held_out = joined(splits.validation, splits.test)
        self.test = splits.test
        if strict and isinstance(card.features, IdentityFeatures) and card.features.local_contrast:
            self.test = repeated(splits.test, TEST_FACES, np.random.default_rng(0), TEST_NOISE)
        self._objects = Part(*(column[splits.test.labels == 1] for column in splits.test))

    def model(self, network: Network) -> ClassifierModel:
        return ClassifierModel(network, msgspec.structs.replace(self.card, ranges=calibrate(network, self.train)))

    def _scan_logits(self, model: ClassifierModel) -> ScanLogits:
        """A scan judges thousands of backgrounds for each object, so its hits must stand far higher than a crop's."""
        logits, labels = _logits(model, self._held_out.features)[:, 0], self._held_out.labels
        low, typical = np.quantile(logits[labels == 1], [0.25, 0.85]).tolist()
        floor = min(max(float(np.quantile(logits[labels == 0], 0.97)), 0.0), low)
        return floor, max(typical, floor + 0.1)

    @functools.cached_property
    def _strangers(self) -> U8:
        return made_up_strangers(self._held_out, TEST_FACES, np.random.default_rng(0))

    def _confidence(self, model: ClassifierModel) -> float:
        enrolled, strangers = (
            model.decide(_logits(model, rows))[1] for rows in (self._held_out.features, self._strangers)
        )
        return float(max(0.5, 0.5 + CAUTION * (np.quantile(enrolled, 0.25) - 0.5), np.quantile(strangers, 0.99)))

    def finished(self, model: ClassifierModel) -> ClassifierModel:
        """With the thresholds that naming people and scanning need."""
        confidence = self._confidence(model) if self.card.features.names_people else model.card.confidence
        scan_logits = self._scan_logits(model) if self._splits.outputs == 1 else model.card.scan_logits
        return model.replace_card(msgspec.structs.replace(model.card, confidence=confidence, scan_logits=scan_logits))

    def member(self, model: ClassifierModel, number: int, generation: int, costs: tuple[float, ...]) -> Member:
        return Member(
            id=number,
            generation=generation,
            connections=model.network.connections,
            hidden=model.network.hidden,
            error_test=error_rate(model, self.test),
            error_ext=error_rate(model, self._splits.ext),
            recall_test=1 - error_rate(model, self._objects) if self._splits.outputs == 1 else None,
            costs=costs,
        )


def classifiers(run: Run) -> Sequence[ClassifierModel]:
    """The models of a search or a growth: the members', then the reference's."""
    require(not any(model.scans_frames for model in run.models), "the run is damaged: it holds detectors")
    return cast(Sequence[ClassifierModel], run.models)
