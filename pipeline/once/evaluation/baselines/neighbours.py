"""Baselines that score an item by its likeness to the history: by co-occurrence, or by text."""

import numpy as np
import torch
from scipy import sparse

from once.arrays.ragged import Array, Ragged, split_by_cost
from once.evaluation.baselines.features import Features, count_matrix, unit_rows
from once.models.counts import largest_in_rows

NEIGHBOURS = 200
PAIRS_PER_BLOCK = 1 << 23


def recency_weights(histories: Ragged, items: int, decay: float) -> sparse.csr_array:
    """`[histories, items]`: the n-th newest item of a history weighs n ** -decay."""
    ages = histories.lengths[histories.rows] - histories.columns
    return count_matrix(histories, items, ages**-decay)


def nearest_by_users(sequences: Ragged, items: int) -> sparse.csr_array:
    """`[items, items]`: each item's cosine with its nearest neighbours, by which users chose them."""
    users = count_matrix(sequences.unique(), items)
    unit = unit_rows(users.T.tocsr())
    by_user = sparse.csr_array(unit.T)
    pairs = (users.T @ np.diff(users.indptr)).clip(max=items).astype(np.int64)
    blocks = [
        largest_in_rows(unit[run] @ by_user, NEIGHBOURS) for run in split_by_cost(pairs, PAIRS_PER_BLOCK)
    ]
    return sparse.vstack(blocks, format="csr")


def item_knn_scores(histories: Ragged, *, neighbours: sparse.csr_array, decay: float) -> Array:
    return (recency_weights(histories, neighbours.shape[0], decay) @ neighbours).toarray()


def text_scores(histories: Ragged, *, unit: Features, decay: float) -> Array:
    """The weighted sum of an item's cosines with the history. `unit` has rows of length one."""
    queries = recency_weights(histories, unit.shape[0], decay) @ unit
    if sparse.issparse(queries):
        return np.ascontiguousarray((unit @ queries.T.toarray()).T)
    return (torch.from_numpy(queries) @ torch.from_numpy(unit).T).numpy()
