"""The baselines of impression data, which score only the items that were shown."""

import numpy as np
from scipy import sparse

from once.arrays.numbering import distinct, positions
from once.arrays.ragged import Array, split_by_cost
from once.data.examples import Cases
from once.data.ingested import Ingested
from once.evaluation.baselines.features import Features, count_matrix, unit_rows
from once.storage.hashing import derive_seed

PAIRS_PER_BLOCK = 1 << 23


def shown_baselines(data: Ingested, test: Cases, text: Features) -> dict[str, Array]:
    """Each baseline's score for each item of `test.shown`."""
    items = len(data.items)
    shown = test.shown.values
    return {
        "random": np.random.default_rng(derive_seed("random baseline")).random(len(shown)),
        "popularity": np.bincount(data.cases("train").targets.values, minlength=items)[shown],
        "item_knn": mean_cosines(count_matrix(data.chosen_in_training, items).T.tocsr(), test),
        "text_similarity": mean_cosines(text, test),
    }


def mean_cosines(features: Features, test: Cases) -> Array:
    """Each shown item's mean cosine with the items of its history, by the rows of `features`."""
    shown = test.shown
    unit = unit_rows(features)
    read = distinct(test.users.history.values)
    history = test.users.history.with_values(positions(test.users.history.values, read))
    past = unit[read].T
    if sparse.issparse(past):
        past = sparse.csr_array(past)
    slots = np.argsort(shown.values, kind="stable")
    scores = np.zeros(len(slots))
    first = np.diff(shown.values[slots], prepend=-1) > 0
    costs = history.lengths[shown.rows[slots]] + first * len(read)
    for run in split_by_cost(costs, PAIRS_PER_BLOCK):
        items, row = np.unique(shown.values[slots[run]], return_inverse=True)
        own = history.take(shown.rows[slots[run]])
        cosines = unit[items] @ past
        cosines = cosines.toarray() if sparse.issparse(cosines) else cosines
        totals = own.with_values(cosines[row[own.rows], own.values]).sums()
        scores[slots[run]] = totals / own.lengths.clip(min=1)
    return scores
