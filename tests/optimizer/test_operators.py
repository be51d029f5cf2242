import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats

from sparsight.optimizer.search.adaptation import Adaptation
from sparsight.optimizer.windows.evolution import operators
from sparsight.optimizer.windows.evolution.genome import Genome
from sparsight.optimizer.windows.evolution.references import field_network, reference_network
from sparsight.optimizer.windows.evolution.settings import make_settings
from sparsight.runtime.windows.features import CarFeatures, FaceFeatures


def reference(seed=0):
    return reference_network(FaceFeatures(), 1, np.random.default_rng(seed))


def test_the_references_have_the_papers_sizes():
    assert (reference().connections, reference().hidden) == (2905, 52)
    cars = [reference_network(CarFeatures(), 1, np.random.default_rng(seed)) for seed in range(40)]
    assert {car.hidden for car in cars} == set(range(20, 26))
    assert all(car.connections == 198 * car.hidden + 197 and np.abs(car.weights).max() <= 0.05 for car in cars)


@given(
    st.lists(st.lists(st.sampled_from(list(operators.OPERATORS)), max_size=8), max_size=8),
    st.sampled_from(["face", "car", "tiny"]),
    st.integers(0, 999),
)
def test_any_sequence_of_operators_leaves_a_valid_network(generations, start, seed):
    rng, features = np.random.default_rng(seed), CarFeatures() if start == "car" else FaceFeatures()
    network = (
        field_network([(3, 3, 2, 1)], (20, 20), 1, rng)
        if start == "tiny"
        else reference_network(features, 1 + seed % 3, rng)
    )
    for names in generations:
        network = (
            operators.apply_operators(network, features.shape, names, rng)
            if names
            else operators.prune(network, features.shape, 0.6)
        )
        mask, inputs, hidden = network.matrix(np.ones(len(network.sources), bool)), network.inputs, network.hidden
        assert not mask[:hidden, inputs:].any() and not mask[:, inputs + hidden :].any(), (
            "one hidden layer, and no cycle"
        )
        assert mask[:hidden].any(axis=1).all() and mask[:, inputs : inputs + hidden].any(axis=0).all() and mask.any(), (
            "all on a path"
        )


def test_equation_1_draws_ranks_with_a_linearly_falling_density():
    draws = [operators.draw_rank(12, uniform) for uniform in np.random.default_rng(0).random(40_000)]
    expected = -np.diff((1 - np.arange(13) / 12) ** 2)
    assert stats.chisquare(np.bincount(draws), 40_000 * expected).pvalue > 0.01
    assert [operators.draw_rank(12, uniform) for uniform in (0, 1)] == [0, 11]


def test_a_child_gets_one_plus_poisson_operators():
    rng = np.random.default_rng(0)
    counts = np.array([len(operators.draw_operators({"a": 1.0}, rng)) for _ in range(5000)])
    assert (
        counts.min() == 1 and counts.mean() == pytest.approx(2, abs=0.05) and counts.var() == pytest.approx(1, abs=0.1)
    )


def changes(name, seed):
    before, genome = Genome(reference(), (20, 20)), Genome(reference(), (20, 20))
    operators.OPERATORS[name](genome, np.random.default_rng(seed))
    return before, genome


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [
        ("add-connection", 1, 1),
        ("delete-connection", -1, -1),
        ("add-connection-P", 30, 30),
        ("delete-connection-P", -146, -146),
        ("add-connection-RF-P", 30, 129),
        ("delete-connection-RF-P", -165, -146),
        ("add-node-RF", 4, 102),
        ("jog-weights", 0, 0),
    ],
)
def test_operators_change_as_many_connections_as_the_paper_says(name, least, most):
    assert all(least <= changes(name, seed)[1].connections - 2905 <= most for seed in range(20))


@pytest.mark.parametrize("seed", range(10))
def test_receptive_field_operators_add_rectangles_and_delete_lines(seed):
    field = changes("add-node-RF", seed)[1].mask[52, :400].reshape(20, 20)
    assert field[ndimage.find_objects(field.astype(int))[0]].all()
    before, after = changes("delete-connection-RF", seed)
    units, sources = np.nonzero(before.mask & ~after.mask)
    assert len(set(units)) == 1 and len(sources) in (1, 5, 10, 20) and set(np.diff(sources)) in (set(), {1}, {20})


def test_pruning_removes_the_smallest_weights():
    pruned, magnitudes = operators.prune(reference(), (20, 20), 0.1), np.sort(np.abs(reference().weights))
    assert np.abs(pruned.weights).min() >= magnitudes[291] and pruned.connections <= 2905 - 291


def test_initial_probabilities_are_the_papers():
    first, second = (
        operators.initial_probabilities(make_settings({"preset": name})) for name in ("paper-dm", "paper-tm")
    )
    assert len(first) == 8 and first["add-node-RF"] == 0.1 and first["delete-node"] == first["jog-weights"] == 0.2
    assert len(second) == 7 and second["delete-connection-RF-P"] == 0.125 and second["jog-weights"] == 0.25
    cars = operators.initial_probabilities(make_settings({"preset": "paper-tm", "task": "car"}))
    assert cars == {"add-connection-P": 0.3, "delete-connection-P": 0.4, "add-node": 0.3}


def test_adaptation_on_a_cycle_worked_by_hand():
    adaptation = Adaptation({"a": 0.5, "b": 0.5}, {"a": 0.5, "b": 0.5})
    adaptation.credit(["a", "a"], 3)
    adaptation.credit(["a", "b"], -2)
    adaptation.credit(["b"], 1)
    adaptation.close_cycle(0.1)  # qualities 1.5 and 0.5, so averages 0.3 * 0.75 + 0.35 and 0.3 * 0.25 + 0.35
    assert adaptation.probabilities == pytest.approx({"a": 0.1 + 0.8 * 0.575, "b": 0.1 + 0.8 * 0.425})
    adaptation.close_cycle(0.1)
    assert adaptation.averages["a"] == pytest.approx(0.15 + 0.7 * 0.575)
