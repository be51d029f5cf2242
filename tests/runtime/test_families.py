"""What every family gets from the one shape of a model, with no code of its own."""

import msgspec
import numpy as np
import pytest
from random_networks import random_card, random_network
from support import TINY, mixed_network, model_of, portrait

from sparsight import Detector, Run, SparsightError, load_model, select
from sparsight.runtime.convolution.model import ConvolutionModel
from sparsight.runtime.models import store
from sparsight.runtime.models.archive import Member, RunInfo
from sparsight.runtime.models.families import FAMILIES


def one_of_each():
    return [model_of(mixed_network(0)), load_model(TINY), ConvolutionModel(random_network(0, 3), random_card(3))]


def test_every_family_comes_back_from_a_file_and_from_one_run(tmp_path):
    models = one_of_each()
    assert [model.family for model in models] == list(FAMILIES)
    for model in models:
        model.save(tmp_path / model.family)
        assert load_model(tmp_path / model.family).digest == model.digest
    members = [
        Member(id=index, generation=0, connections=1, hidden=1, error_test=0.5**index, error_ext=0.1, costs=(index,))
        for index in range(len(models))
    ]
    fixed = {"target": "host", "timed_with": "c", "generation": 0, "measured": True, "samples": (1, 1, 1, 1)}
    info = RunInfo(objectives=("latency_ns",), members=members, search=msgspec.Raw(b"null"), **fixed)
    Run(info, models).save(tmp_path / "run")
    for index, model in enumerate(models):
        chosen = select(tmp_path / "run", id=index)
        assert store.digest(chosen.parts) == store.digest(model.parts) and chosen.classes == model.classes


def test_arrays_of_any_shape_are_stored(tmp_path):
    parts = [{"a": np.arange(-6, 6, dtype=np.int32).reshape(3, 4).T}, {}, {"a": np.int32(7), "b": np.empty((0, 2))}]
    for compress in False, True:
        (tmp_path / "file").write_bytes(store.pack("checkpoint", [1], parts, compress=compress))
        header, found = store.read(tmp_path / "file", "checkpoint", list[int])
        assert header == [1] and store.digest(found) == store.digest(parts)


def test_each_class_has_its_own_threshold():
    detector = Detector(one_of_each()[-1])
    every = detector.detect(portrait(), 0)
    commonest = np.bincount(every.class_id).argmax()
    thresholds = dict.fromkeys(detector.classes, 0) | {detector.classes[commonest]: 1}
    assert detector.detect(portrait(), thresholds).rows() == every[every.class_id != commonest].rows() != []


def test_an_option_that_a_family_lacks_is_named():
    classifier, cascade, _ = one_of_each()
    with pytest.raises(SparsightError, match="--min-size does not apply"):
        classifier.configured(min_size=30)
    with pytest.raises(SparsightError, match="--precision is always int8"):
        cascade.configured(precision="float32")
    assert cascade.configured(precision="int8", frame=(96, 64)).usual_size == (96, 64)
