from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sklearn

from once.arrays.ragged import Ragged
from once.evaluation.metrics import ranking_metrics

# Few distinct scores, so that ties are common.
impression = st.lists(st.tuples(st.integers(0, 1), st.integers(-3, 3)), min_size=0, max_size=14)


def measure(labels, scores):
    return ranking_metrics(Ragged.from_lists(labels), np.array([s for row in scores for s in row], float))


def official(labels, scores):
    """MIND's definitions, which leave a tie to the order of the candidates."""
    ranked = [label for _, label in sorted(zip(scores, labels, strict=True), key=lambda pair: -pair[0])]

    def dcg(order, k):
        return sum((2**label - 1) / np.log2(rank + 1) for rank, label in enumerate(order[:k], 1))

    mrr = sum(label / rank for rank, label in enumerate(ranked, 1)) / sum(labels)
    return {"mrr": mrr} | {f"ndcg@{k}": dcg(ranked, k) / dcg(sorted(labels)[::-1], k) for k in (1, 5, 10)}


@given(st.lists(impression, min_size=1, max_size=5))
def test_metrics_equal_scikit_learns(impressions):
    labels, scores = ([[pair[side] for pair in row] for row in impressions] for side in (0, 1))
    got = measure(labels, scores)
    for row, (y, s) in enumerate(zip(labels, scores, strict=True)):
        if len(set(y)) < 2:
            assert all(np.isnan(values[row]) for values in got.values())
            continue
        assert got["auc"][row] == pytest.approx(sklearn.roc_auc_score(y, s))
        assert got["lrap"][row] == pytest.approx(sklearn.label_ranking_average_precision_score([y], [s]))
        for k in (1, 5, 10):
            assert got[f"ndcg@{k}"][row] == pytest.approx(sklearn.ndcg_score([y], [s], k=k))


def test_metrics_equal_the_official_formulas():
    rng = np.random.default_rng(0)
    labels = [[1, 0, *(rng.random(size) < 0.2).astype(int)] for size in rng.integers(0, 60, 200)]
    scores = [rng.random(len(row)) for row in labels]
    got = measure(labels, scores)
    for row in range(len(labels)):
        for name, value in official(labels[row], scores[row]).items():
            assert got[name][row] == pytest.approx(value)


def test_two_clicks_on_top():
    got = measure([[1, 1, 0]], [[3, 2, 1]])
    assert (got["mrr"][0], got["lrap"][0], got["auc"][0]) == (0.75, 1, 1)


def test_a_tie_earns_the_mean_of_its_orders_whatever_the_files_order():
    orders = list(permutations([(1, 2.0), (0, 2.0), (0, 2.0), (1, 1.0), (0, 1.0)]))
    labels, scores = ([[pair[side] for pair in order] for order in orders] for side in (0, 1))
    got = measure(labels, scores)
    assert all(np.ptp(values) == 0 for values in got.values())
    for name in ("mrr", "ndcg@1", "ndcg@5"):
        assert got[name][0] == pytest.approx(
            np.mean([official(y, s)[name] for y, s in zip(labels, scores, strict=True)])
        )
