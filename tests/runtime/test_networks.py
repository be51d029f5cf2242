import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import mixed_network, model_of, random_network

from sparsight import SparsightError
from sparsight.export.window_checks import float_tolerance
from sparsight.runtime.windows.activations import FAST_TANH_ERROR, TANH
from sparsight.runtime.windows.kernels.networks import BIAS, LIMIT, MULTIPLIER
from sparsight.runtime.windows.network import Network
from sparsight.runtime.windows.scorers import as_logits, network_scores

ROWS = np.random.default_rng(5).integers(0, 128, (37, 400), dtype=np.uint8)


def logits(model, rows=ROWS):
    return as_logits(network_scores(model.tables, rows, 64))


def defined(network, rows=ROWS):
    return network.sums((rows - 64.0) / 64)[:, network.hidden :]


def test_the_definition_on_a_network_worked_by_hand():
    mask = np.array([[1, 1, 0, 0], [1, 0, 1, 0]], bool)
    network = Network.from_matrix(mask, np.array([[2, -1, 0, 0], [0.5, 0, 4, 0]]), [1, -2])
    assert network.connections == 6
    assert network.sums(np.array([[1.0, 3.0]])).tolist() == [[0, 0.5]]


@given(st.integers(0, 10_000), st.sampled_from(["connections", "nodes"]), st.integers(1, 3))
def test_float_kernels_follow_the_definition(seed, hardware, outputs):
    model = model_of(mixed_network(seed, outputs=outputs), hardware=hardware, precision="float32")
    assert np.abs(logits(model) - defined(model.network)).max() <= float_tolerance(model)


@given(st.integers(0, 10_000), st.integers(1, 3))
def test_int8_is_near_the_definition_and_the_same_in_every_layout(seed, outputs):
    model = model_of(mixed_network(seed, outputs=outputs))
    batched = logits(model)
    assert np.abs(batched - defined(model.network)).mean() < 0.1
    assert (batched == logits(model.with_card(hardware="nodes"))).all()
    assert (batched == np.concatenate([logits(model, row[None]) for row in ROWS])).all()


def test_the_fast_tanh_keeps_its_bound():
    mask = np.zeros((2, 402), bool)
    mask[0, :2] = mask[1, 400] = True
    weights = np.zeros(mask.shape)
    weights[0, :2], weights[1, 400] = (9, 9 / 128), 1
    rows = np.zeros((128 * 128, 400), np.uint8)
    rows[:, :2] = np.indices((128, 128)).reshape(2, -1).T
    model = model_of(Network.from_matrix(mask, weights, [0, 0], 1, TANH), precision="float32")
    assert 1e-6 < np.abs(logits(model, rows) - defined(model.network, rows)).max() < FAST_TANH_ERROR


@pytest.mark.parametrize("gain", [1e-7, 1, 1e4])
def test_the_worst_input_stays_within_the_proven_bound(gain):
    model = model_of(random_network(np.random.default_rng(0), density=1, hidden=3, gain=gain))
    units, matrix = model.tables.units.astype(np.int64), model.network.matrix(model.integer.weights.astype(np.int64))
    extremes = [127 * np.where(sign * matrix > 0, matrix, 0).sum(axis=1) + units[:, BIAS] for sign in (1, -1)]
    assert np.abs(extremes).max() <= model.tables.worst_sum < 2**31
    assert (units[:, LIMIT] * units[:, MULTIPLIER]).max() < 2**30
    saturating = np.where(matrix[:3, :400] > 0, 127, 0).astype(np.uint8)
    assert np.allclose(
        logits(model, saturating), np.clip(defined(model.network, saturating), -32, 32), atol=0.1, rtol=0.01
    )


def test_dead_units_go_and_constants_fold():
    network = mixed_network(1)
    mask = network.matrix(np.ones(len(network.sources), bool))
    mask[0] = mask[:, 404] = False
    damaged = Network.from_matrix(mask, network.matrix(network.edge_weights), network.biases, 1, network.activations)
    live, kept = damaged.live_part()
    assert set(range(10)) - set(kept) == {0, 4}
    assert np.allclose(defined(live), defined(damaged), atol=1e-6)
    assert model_of(damaged).tables.hidden == 7


def test_a_network_with_no_edges_gives_its_bias():
    model = model_of(Network.from_matrix(np.zeros((1, 401), bool), np.zeros((1, 401)), [0.75]))
    for changes in {}, {"precision": "float32"}, {"hardware": "nodes"}:
        assert (logits(model.with_card(**changes)) == 0.75).all()


@pytest.mark.parametrize(
    ("field", "value"),
    [("sources", 409), ("sources", -1), ("ties", 10**6), ("weights", np.nan), ("activations", 9), ("starts", 3)],
)
def test_a_network_that_could_mislead_a_kernel_is_refused(field, value):
    network = mixed_network(0)
    broken = getattr(network, field).copy()
    broken[0] = value
    with pytest.raises(SparsightError):
        dataclasses.replace(network, **{field: broken})
