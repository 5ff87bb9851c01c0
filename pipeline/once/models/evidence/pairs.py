"""How often two items were chosen near each other, for any pairs at once."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from once.arrays.ragged import Array, Ragged
from once.models.counts import count_transitions

NEAR = np.arange(1.0, 11.0) ** -0.5  # the weight of each distance
NEXT = np.array([3.0, 1.0])


class PairCounts:
    """Five measures of a pair of items (a, b) in some sequences.

    They are the log counts of b soon after a, of b soon before a, of b just after and of b just before; and
    the count of the first two over the geometric mean of the two items' frequencies.
    """

    def __init__(self, followers: sparse.csr_matrix, adjacent: sparse.csr_matrix, frequency: Array) -> None:
        self.items = items = len(frequency)
        counts = (followers, followers.T, adjacent, adjacent.T)
        # The last key is no pair's, and has the measures of a pair that never occurred.
        keys = np.append(self._keys(sum(counts)), np.iinfo(np.int64).max)
        measures = np.zeros((len(keys), 5), np.float16)
        damping = (frequency.astype(np.float32) + 1) ** -0.5
        for column, matrix in enumerate(counts):
            matrix = matrix.tocsr()
            own = self._keys(matrix)
            rows = np.searchsorted(keys, own)
            measures[rows, column] = np.log1p(matrix.data)
            if column < 2:
                measures[rows, 4] += 5 * matrix.data * damping[own // items] * damping[matrix.indices]
        self.followers = followers.log1p()
        self._sorted_keys = torch.from_numpy(keys)
        self._measures = torch.from_numpy(measures)

    @staticmethod
    def of(sequences: Ragged, items: int) -> "PairCounts":
        followers, adjacent = (count_transitions(sequences, items, weights) for weights in (NEAR, NEXT))
        return PairCounts(followers, adjacent, np.bincount(sequences.values, minlength=items))

    def between(self, first: Tensor, second: Tensor) -> Tensor:
        """From `[S]` and `[S, K]` items to `[S, K, 5]`. An item beyond the catalogue has no counts."""
        keys = torch.where(second < self.items, first[:, None] * self.items + second, -1).flatten()
        rows = torch.searchsorted(self._sorted_keys, keys)
        rows.masked_fill_(self._sorted_keys.index_select(0, rows) != keys, len(self._measures) - 1)
        return self._measures.index_select(0, rows).float().view(*second.shape, 5)

    def _keys(self, matrix: sparse.csr_matrix) -> Array:
        matrix.sort_indices()
        return np.repeat(np.arange(self.items) * self.items, np.diff(matrix.indptr)) + matrix.indices
