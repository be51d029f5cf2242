"""Ranks, crowding and indicators, against brute force and pymoo."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymoo.operators.survival.rank_and_crowding.metrics import calc_crowding_distance

from sparsight.optimizer.search.selection import crowded_places, crowding, pareto_ranks, tournament, truncate
from sparsight.optimizer.study.indicators import ReferenceSet, compare

POINTS = (
    st.integers(2, 3)
    .flatmap(lambda size: st.lists(st.tuples(*[st.integers(0, 6)] * size), min_size=1, max_size=25))
    .map(lambda rows: np.array(rows, float))
)


@given(POINTS)
def test_ranks_peel_fronts(points):
    expected, left = np.zeros(len(points), int), set(range(len(points)))
    for rank in itertools.count():
        front = {
            i for i in left if not any((points[j] <= points[i]).all() and (points[j] < points[i]).any() for j in left)
        }
        expected[list(front)] = rank
        if not (left := left - front):
            break
    assert pareto_ranks(points).tolist() == expected.tolist()
    assert (np.diff(expected[truncate(crowded_places(points, expected), len(points))]) >= 0).all()


@pytest.mark.parametrize("objectives", [2, 3])
def test_crowding_is_pymoos_without_its_division(objectives):
    front = np.random.default_rng(0).dirichlet(np.ones(objectives), 20) * [1, 50, 3][:objectives]
    assert np.allclose(crowding(front), objectives * calc_crowding_distance(front))


def test_a_tournament_always_keeps_the_best_and_sometimes_the_middling():
    picks = [set(tournament(np.arange(50), 25, np.random.default_rng(seed))) for seed in range(50)]
    assert all(0 in pick and 49 not in pick and len(pick) == 25 for pick in picks) and any(30 in pick for pick in picks)


def volume(front):
    xs = np.unique(np.append(front[:, 0].clip(max=2.1), 2.1))
    return sum(
        (right - left) * (2.1 - front[front[:, 0] <= left, 1].min(initial=2.1))
        for left, right in itertools.pairwise(xs)
    )


@given(st.integers(0, 1000))
def test_indicators_follow_their_definitions(seed):
    rng = np.random.default_rng(seed)
    fronts = [(rng.dirichlet([1, 1], 6) + 0.2 * rng.random((6, 2))) * [3000, 0.2] for _ in range(3)]
    union = np.concatenate(fronts)
    best = np.array([point for point in union if not (union < point).all(axis=1).any()])
    scaled_best, scaled = (1 + (points - best.min(axis=0)) / np.ptp(best, axis=0) for points in (best, fronts[0]))
    reference = ReferenceSet.of(fronts)
    assert reference.hypervolume(fronts[0]) == pytest.approx(volume(scaled_best) - volume(scaled))
    assert reference.epsilon(fronts[0]) == pytest.approx((scaled[:, None] - scaled_best).max(axis=2).min(axis=0).max())


def test_the_rank_sum_test_has_its_exact_value():
    def trials(offset):
        return [np.array([[0, 1.0], [1, 0]]) + offset + trial / 100 for trial in range(4)]

    tests = compare({"slow": trials(0.05), "quick": trials(0)}).tests
    assert [(test.better, test.worse) for test in tests] == [("quick", "slow")] * 2
    assert [test.p for test in tests] == pytest.approx([2 / 70] * 2)
