"""EASE (Steck, WWW 2019): a linear item-to-item model in closed form."""

import numpy as np
import torch

from once.arrays.numbering import positions
from once.arrays.ragged import Array, Ragged
from once.evaluation.baselines.features import count_matrix

MAX_ITEMS = 20_000  # its matrix then takes 1.6 GB
BLOCK = 1024


class Ease:
    """Predicts each item from a user's others by ridge regression, with no weight from an item to itself.

    With P the inverse of XᵀX + `penalty` I, the weights are -P[a, b] / P[b, b]. Only the `most` items that
    are chosen most often take part; the others score 0.
    """

    def __init__(self, sequences: Ragged, items: int, *, penalty: float, most: int = MAX_ITEMS) -> None:
        self.items = items
        frequency = np.bincount(sequences.values, minlength=items)
        self.kept = np.sort(np.argsort(-frequency, kind="stable")[: min(most, np.count_nonzero(frequency))])
        users = count_matrix(self._among_kept(sequences), len(self.kept))
        by_item = users.T.tocsr()
        matrix = torch.empty(len(self.kept), len(self.kept))
        for start in range(0, len(self.kept), BLOCK):
            (by_item[start : start + BLOCK] @ users).toarray(out=matrix[start : start + BLOCK].numpy())
        matrix.diagonal().add_(penalty)
        # LAPACK works in place only on a column-major matrix, which the transpose of this symmetric one is.
        torch.linalg.cholesky(matrix.T, out=matrix.T)
        torch.cholesky_inverse(matrix.T, out=matrix.T)
        self.weights = matrix.div_(-matrix.diagonal()).fill_diagonal_(0)

    def scores(self, histories: Ragged) -> Array:
        rows = self._among_kept(histories)
        sums = torch.nn.functional.embedding_bag(
            torch.from_numpy(rows.values), self.weights, torch.from_numpy(rows.offsets[:-1]), mode="sum"
        )
        scores = np.zeros((len(histories), self.items), np.float32)
        scores[:, self.kept] = sums.numpy()
        return scores

    def _among_kept(self, sequences: Ragged) -> Ragged:
        rows = sequences.where(np.isin(sequences.values, self.kept)).unique()
        return rows.with_values(positions(rows.values, self.kept))
