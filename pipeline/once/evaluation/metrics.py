"""Ranking metrics for each impression, on flat arrays."""

import numpy as np

from once.arrays.ragged import Array, Ragged

CUTOFFS = (1, 5, 10)


def rankable(labels: Ragged) -> Array:
    """Which impressions have both a click and a non-click. The metrics are defined for no others."""
    clicks = labels.sums()
    return (clicks > 0) & (clicks < labels.lengths)


def ranking_metrics(labels: Ragged, scores: Array) -> dict[str, Array]:
    """Each metric for each impression; NaN where the impression is not `rankable`.

    auc     the share of (click, non-click) pairs in the right order.
    mrr     the mean of 1/rank over all the clicks, as MIND's official scorer has it.
    lrap    label ranking average precision: for each click, the share of clicks at or above its rank.
    ndcg@k  with a gain of 1 for a click and a discount of 1/log2(1 + rank).

    The order of the candidates never counts. With tied scores AUC, MRR and nDCG are their mean over
    every order of the tie, and LRAP puts each click last in its tie, as scikit-learn does.
    """
    order = np.lexsort((-scores, labels.rows))
    scores = scores[order]
    clicked = labels.values[order]
    starts = np.flatnonzero((np.diff(scores, prepend=scores[:1]) != 0) | (labels.columns == 0))
    running = np.concatenate([[0], np.cumsum(clicked, dtype=np.int64)])

    # One entry for each click: its impression, and the ranks (above, last] that its tie spans.
    slots = np.flatnonzero(clicked)
    row = labels.rows[slots]
    tie = np.searchsorted(starts, slots, side="right") - 1
    first = labels.offsets[row]
    end = np.append(starts, len(scores))[tie + 1]
    above = starts[tie] - first
    last = end - first

    ranks = np.arange(1, labels.lengths.max(initial=0) + 1)
    clicks = np.bincount(row, minlength=len(labels))
    valid = rankable(labels)

    def cumulative(worth: Array) -> Array:
        return np.concatenate([[0], np.cumsum(worth)])

    def earned(worth: Array) -> Array:
        """What an impression's clicks earn, given what each rank is worth."""
        total = cumulative(worth)
        return np.bincount(row, (total[last] - total[above]) / (last - above), len(labels))

    def share(part: Array, whole: Array) -> Array:
        return np.divide(part, whole, out=np.full(len(labels), np.nan), where=valid)

    misordered = earned(ranks) - clicks * (clicks + 1) / 2
    metrics = {
        "auc": 1 - share(misordered, clicks * (labels.lengths - clicks)),
        "mrr": share(earned(1 / ranks), clicks),
        "lrap": share(np.bincount(row, (running[end] - running[first]) / last, len(labels)), clicks),
    }
    for k in CUTOFFS:
        discount = (ranks <= k) / np.log2(1 + ranks)
        metrics[f"ndcg@{k}"] = share(earned(discount), cumulative(discount)[clicks])
    return metrics
