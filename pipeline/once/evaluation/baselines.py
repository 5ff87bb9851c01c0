"""Scores that need no training. Each gives one for every candidate of `test`."""

from functools import reduce

import numpy as np
import pyarrow as pa
import torch
from scipy import sparse

from once.arrays.numbering import distinct, positions
from once.arrays.ragged import Array, Ragged, split_by_cost
from once.dire.encoder import mean_state, measure_channels
from once.dire.reader import HiddenStates
from once.storage.hashing import derive_seed
from once.training.impressions import Impressions

PAIRS_PER_BLOCK = 1 << 23


def random_scores(test: Impressions) -> Array:
    return np.random.default_rng(derive_seed("random baseline")).random(len(test.candidates.values))


def popularity_scores(train: Impressions, test: Impressions) -> Array:
    """How often the item was clicked in the training impressions."""
    return np.bincount(train.clicks.values, minlength=test.candidates.values.max() + 1)[
        test.candidates.values
    ]


def item_knn_scores(train: Impressions, test: Impressions) -> Array:
    """Items are alike as far as the same training users read them. Every neighbour counts."""
    return mean_cosines(_counts(train.read_by(), len(train.additions.categories)).T.tocsr(), test)


def word_similarity_scores(tokens: pa.Table, test: Impressions) -> Array:
    """Items are alike by the TF-IDF of their words."""
    fields = [Ragged.from_arrow(column) for column in tokens.columns]
    vocabulary = 1 + max(field.values.max(initial=0) for field in fields)
    counts = _counts(reduce(Ragged.extend, fields), vocabulary)
    rarity = np.log((1 + len(tokens)) / (1 + (counts > 0).sum(axis=0))) + 1
    return mean_cosines(counts @ sparse.diags_array(rarity), test)


@torch.no_grad()
def state_similarity_scores(reader: HiddenStates, test: Impressions) -> Array:
    """Items are alike by the mean of their last states, centred and scaled as `standardize` does."""
    sample, scale = measure_channels(reader, np.arange(len(reader.skipped)))
    items, vectors = test.items(), np.zeros((len(reader.skipped), reader.states.width), np.float32)
    vectors[items] = ((reader(items, mean_state) - sample.mean(dim=0)) * scale).cpu().numpy()
    return mean_cosines(vectors, test)


def mean_cosines(features: "Array | sparse.csr_array", test: Impressions) -> Array:
    """Each candidate's mean cosine with the items of its history, by the rows of `features`."""
    candidates, history = test.candidates, test.history
    unit = sparse.diags_array(1 / np.sqrt((features * features).sum(axis=1)).clip(min=1e-12)) @ features
    read = distinct(history.values)
    past, history = unit[read].T, history.with_values(positions(history.values, read))
    if sparse.issparse(past):
        past = past.tocsr()
    slots, scores = np.argsort(candidates.values, kind="stable"), np.zeros(len(candidates.values))
    first = np.diff(candidates.values[slots], prepend=-1) > 0
    costs = history.lengths[candidates.rows[slots]] + first * len(read)
    for run in split_by_cost(costs, PAIRS_PER_BLOCK):
        items, row = np.unique(candidates.values[slots[run]], return_inverse=True)
        cosines, own = unit[items] @ past, history.take(candidates.rows[slots[run]])
        cosines = cosines.toarray() if sparse.issparse(cosines) else cosines
        totals = own.with_values(cosines[row[own.rows], own.values]).sums()
        scores[slots[run]] = totals / own.lengths.clip(min=1)
    return scores


def _counts(rows: Ragged, columns: int) -> sparse.csr_array:
    ones = np.ones(len(rows.values), np.float32)
    return sparse.coo_array((ones, (rows.rows, rows.values)), shape=(len(rows), columns)).tocsr()
