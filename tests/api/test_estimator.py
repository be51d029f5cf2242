import pickle

import numpy as np
import pytest
from sklearn import datasets
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sparsight import SparseClassifier


def test_it_learns_digits_and_shows_its_front():
    rows, labels = datasets.load_digits(return_X_y=True)
    first, second, first_labels, second_labels = train_test_split(
        rows, np.char.add("digit ", labels.astype(str)), random_state=0
    )
    estimator = SparseClassifier(generations=3, population=6, cost="connections")
    with pytest.raises(NotFittedError):
        estimator.predict(second)
    assert estimator.fit(first, first_labels).score(second, second_labels) > 0.92
    assert np.allclose(estimator.predict_proba(second).sum(axis=1), 1) and estimator.member_ == estimator.front_[-1]
    assert (pickle.loads(pickle.dumps(estimator)).predict(second) == estimator.predict(second)).all()
    with pytest.raises(ValueError, match="features"):
        estimator.predict(second[:, :5])


def test_it_works_in_pipelines():
    pipeline = make_pipeline(StandardScaler(), SparseClassifier(generations=2, population=4))
    assert (
        cross_val_score(pipeline, *datasets.load_breast_cancer(return_X_y=True), cv=2, scoring="roc_auc").min() > 0.95
    )
