import numpy as np
import pytest
from support import mixed_network, random_network

from sparsight.optimizer.windows.evolution.references import reference_network
from sparsight.optimizer.windows.growth.topology import cascade_network, nguyen_widrow
from sparsight.optimizer.windows.training.adam import Learner
from sparsight.optimizer.windows.training.blocks import blocks_of
from sparsight.optimizer.windows.training.calibration import calibrate
from sparsight.optimizer.windows.training.pruning import best_spans
from sparsight.optimizer.windows.training.rprop import Schedule, gradient, train
from sparsight.optimizer.windows.training.tiles import make_tiles
from sparsight.runtime.windows.activations import RELU, TANH, activate
from sparsight.runtime.windows.features import CarFeatures, FaceFeatures


def samples(network, count=150, seed=0):
    rng = np.random.default_rng(seed)
    features = rng.integers(0, 128, (count, network.inputs), dtype=np.uint8)
    labels = (
        features[:, : network.outputs].argmax(axis=1)
        if network.outputs > 1
        else (features[:, 0] > features[:, 1]).astype(int)
    )
    return features, labels, make_tiles(features, labels, 64, network.outputs)


def loss(network, parameters, features, labels):
    """Half the summed squared error in float64, written apart from the product's own definition."""
    values = list(((features - 64.0) / 64).T)
    functions = [lambda x: 1 / (1 + np.exp(-x)), np.tanh, lambda x: np.maximum(x, 0), lambda x: x]
    for unit in range(network.units):
        edges = range(network.starts[unit], network.starts[unit + 1])
        total = (
            sum(parameters[network.ties[edge]] * values[network.sources[edge]] for edge in edges)
            + parameters[unit - network.units]
        )
        values.append(functions[network.activations[unit]](total))
    targets = (labels == np.arange(network.outputs)[:, None] + (network.outputs == 1)).astype(float)
    return (
        (np.array(values[-network.outputs :]) - (2 * targets - 1 if network.activations[-1] == TANH else targets)) ** 2
    ).sum() / 2


def tied():
    network, _ = cascade_network(551, True, 2, 3)
    values = nguyen_widrow(network, np.random.default_rng(0))
    return network.with_weights(values[: -network.units], values[-network.units :])


NETWORKS = {
    "sparse": lambda: random_network(np.random.default_rng(0), 100, 9),
    "pairs": lambda: reference_network(FaceFeatures(), 1, np.random.default_rng(0)),
    "dense with shortcuts": lambda: reference_network(CarFeatures(), 1, np.random.default_rng(0)),
    "nearly dense": lambda: random_network(np.random.default_rng(0), 40, 9, density=0.9),
    "deep and mixed": lambda: mixed_network(0, 60, 3),
    "tied": tied,
}


@pytest.mark.parametrize("kind", NETWORKS)
def test_gradients_match_finite_differences(kind):
    network = NETWORKS[kind]()
    features, labels, tiles = samples(network)
    parameters, found = np.concatenate([network.weights, network.biases]).astype(float), gradient(network, tiles)
    assert blocks_of(network).heights.max() == (4 if "dense" in kind else 2 if kind in ("pairs", "tied") else 1)
    for direction in np.random.default_rng(1).normal(size=(6, len(parameters))) * (
        np.random.default_rng(2).random((6, len(parameters))) < 0.3
    ):
        ahead, behind = (loss(network, parameters + step * direction, features, labels) for step in (1e-7, -1e-7))
        assert found @ direction == pytest.approx((ahead - behind) / 2e-7, abs=1e-3 * float(np.linalg.norm(found)))


def test_rprop_follows_the_published_rule():
    network = random_network(np.random.default_rng(0), 12, 3, density=0.8)
    features, labels, tiles = samples(network, 90)
    weights = np.concatenate([network.weights, network.biases]).astype(float)
    steps, previous, change, last = np.full(len(weights), 0.05), np.zeros(len(weights)), np.zeros(len(weights)), np.inf
    for _ in range(12):
        error, slope = (
            loss(network, weights, features, labels),
            gradient(network.with_weights(weights[:-4], weights[-4:]), tiles),
        )
        agreement = slope * previous
        steps *= np.where(agreement > 0, 1.2, np.where(agreement < 0, 0.5, 1))
        change = np.where(agreement < 0, -change * (error > last), -np.sign(slope) * steps)
        weights, previous, last = weights + change, np.where(agreement < 0, 0, slope), error
    trained = train(network, tiles, tiles, Schedule(12), "last").network
    assert np.allclose(np.concatenate([trained.weights, trained.biases]), weights, atol=1e-4)


@pytest.mark.parametrize("outputs", [1, 3])
def test_training_learns_and_reports_its_true_errors(outputs):
    network = random_network(np.random.default_rng(0), 8, 4, outputs, density=1, gain=0.1)
    (first, first_labels, tiles), (second, second_labels, validation) = samples(network, 700), samples(network, 201, 1)
    trained = train(network, tiles, validation, Schedule())
    logits = trained.network.sums((np.concatenate([first, second]) - 64.0) / 64)[:, -outputs:]
    wrong = (logits.argmax(axis=1) if outputs > 1 else logits[:, 0] > 0) != np.concatenate(
        [first_labels, second_labels]
    )
    assert trained.error == pytest.approx(wrong.mean()) and trained.error < 0.05


def test_gl5_stops_a_network_that_memorises_noise():
    network = random_network(np.random.default_rng(0), density=1, gain=0.05)
    noise = [
        make_tiles(samples(network, 300, seed)[0], np.random.default_rng(seed).integers(2, size=300), 64, 1)
        for seed in (1, 2)
    ]
    assert train(network, *noise, Schedule(100, 5)).epochs <= 10 and train(network, *noise, Schedule(100)).epochs == 100


def test_adam_prunes_down_to_the_run_that_matters():
    network = random_network(np.random.default_rng(0), 64, 4, density=1, activations=(RELU,), gain=0.3)
    _, _, tiles = samples(network, 3000)
    learner = Learner(network, np.random.default_rng(0))
    learner.learn(tiles, 60_000, 0.01, 0.01)
    learner.prune_to(3, tiles, 120_000, 0.01)
    learner.learn(tiles, 60_000, 0.01, 0)
    assert learner.runs == 3 and learner.network.sources[learner.network.sources < 64].max() < 4
    assert train(learner.network, tiles, tiles, Schedule(0)).error < 0.03


def test_calibration_finds_each_units_range():
    network = mixed_network(0)
    features, _, tiles = samples(network)
    values = np.array(
        [
            activate(sums, kind)
            for sums, kind in zip(network.sums((features - 64.0) / 64).T, network.activations, strict=True)
        ]
    )
    assert np.allclose(calibrate(network, tiles), np.column_stack([values.min(axis=1), values.max(axis=1)]), atol=1e-3)


def test_the_best_spans_are_whole_and_lie_on_the_salient_inputs():
    saliency = np.zeros((2, 200))
    saliency[0, 8:40] = saliency[0, 160:192] = saliency[1, 100:164] = 1
    assert (best_spans(saliency + 0.01, 2) == (saliency > 0)).all()


@pytest.mark.parametrize("spans", [False, True])
def test_pruning_leaves_the_runs_and_units_that_were_asked_for(spans):
    rng = np.random.default_rng(0)
    network = random_network(rng, 196, 8, density=1)
    learner = Learner(network, rng)
    learner.prune_to(64, samples(network)[2], 20_000, 0.01, None if spans else 3, spans)
    live = learner.network.live_part()[0]
    reads = live.matrix(np.ones(len(live.sources), bool))[: live.hidden, :196]
    assert reads.sum(axis=1).tolist() == [32] * 8 if spans else live.hidden == 3 and 128 < reads.sum() <= 4 * 64
