"""The largest few of very many scores."""

import numpy as np

from once.arrays.ragged import Array

GROUPS = 16  # for each score that is wanted
FEWEST_GROUPS = 1024


def largest(scores: Array, k: int) -> Array:
    """The places of the `k` highest of `[N]` scores, or of all, best first. Of a tie, the first comes first.

    The best scores of k different groups bound the k-th from below, and a maximum is quicker than a sort.
    """
    groups = max(GROUPS * k, FEWEST_GROUPS)
    size = len(scores) // groups
    peaks = scores[: size * groups].reshape(size, groups).max(axis=0) if size > 1 else scores
    if len(peaks) <= k:
        return np.argsort(-scores, kind="stable")
    bound = np.partition(peaks, -k)[-k]
    (places,) = (scores >= bound).nonzero()
    return places[np.argsort(-scores[places], kind="stable")[:k]]
