"""The search as a scikit-learn classifier, for users who bring their own feature vectors."""

import tempfile
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from sparsight.optimizer.data.crops import Crops
from sparsight.optimizer.data.splits import split
from sparsight.optimizer.reports.tables import member_row
from sparsight.optimizer.windows.evolution.members import classifiers
from sparsight.optimizer.windows.evolution.search import search
from sparsight.runtime.models.choosing import Budget, choose
from sparsight.runtime.vectors.subset import U8
from sparsight.runtime.windows.activations import logistic
from sparsight.runtime.windows.features import VectorFeatures
from sparsight.runtime.windows.scorers import as_logits, network_scores
from sparsight.runtime.windows.tables import round_up

SPREAD = 3  # deviations on each side of a feature's mean that its 7 bits cover


class SparseClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """After `fit`, `front_` lists the archive as `sparsight front --json` does, and `member_` is the one that predicts.

    That is the cheapest within `max_error`, or else the most accurate. Each feature is scaled to 7 bits.
    """

    def __init__(
        self,
        *,
        cost: str = "latency",
        generations: int = 50,
        population: int = 25,
        max_error: float | None = None,
        random_state: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.cost, self.generations, self.population = cost, generations, population
        self.max_error, self.random_state, self.n_jobs = max_error, random_state, n_jobs

    def _levels(self, rows: NDArray[Any]) -> U8:
        levels = np.clip(np.rint((rows - self._lows) * self._gains), 0, 127).astype(np.uint8)
        return np.ascontiguousarray(
            np.pad(levels, ((0, 0), (0, self._features.count - rows.shape[1])), constant_values=self._features.zero)
        )

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        rows, targets = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(targets)
        self.classes_, labels = np.unique(targets, return_inverse=True)
        means, reach = rows.mean(axis=0), SPREAD * rows.std(axis=0)
        self._lows, highs = np.maximum(rows.min(axis=0), means - reach), np.minimum(rows.max(axis=0), means + reach)
        self._gains = 127 / np.where(highs > self._lows, highs - self._lows, np.inf)
        features: Any = VectorFeatures(round_up(rows.shape[1], 16))
        self._features = features
        numbered = np.unique(np.arange(len(rows)) if groups is None else np.asarray(groups), return_inverse=True)[1]
        crops = Crops(self._levels(rows)[:, None], labels, tuple(map(str, self.classes_)), numbered)
        options = {
            "cost": self.cost,
            "generations": self.generations,
            "population": self.population,
            "seed": self.random_state,
            "references": 1,
        }
        with tempfile.TemporaryDirectory() as folder:
            run = search(
                split(crops, features, 0), Path(folder), options, jobs=None if self.n_jobs == -1 else self.n_jobs
            )
        member = choose(run, Budget(latency_ns=np.inf) if self.max_error is None else Budget(error_test=self.max_error))
        self.front_, self.member_ = [member_row(one) for one in run.front], member_row(member)
        self._tables: Any = classifiers(run)[run.info.members.index(member)].tables
        return self

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        check_is_fitted(self)
        levels = self._levels(validate_data(self, X, dtype=np.float64, reset=False))
        chances = logistic(as_logits(network_scores(self._tables, levels, self._features.zero)).astype(np.float64))
        return (
            np.hstack([1 - chances, chances]) if chances.shape[1] == 1 else chances / chances.sum(axis=1, keepdims=True)
        )

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        winners = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[winners])
