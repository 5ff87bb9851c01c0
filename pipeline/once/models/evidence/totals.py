"""The counts' evidence for a model that holds no log, from totals that several users have in common."""

from collections.abc import Mapping

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from once.arrays.ragged import Array, Ragged
from once.data.log import Log
from once.models.counts import count_transitions
from once.models.evidence.counts import CountEvidence
from once.models.evidence.pairs import NEAR, NEXT, PairCounts
from once.models.evidence.popularity import SPANS, Popularity

FEWEST_USERS = 2  # who chose two items near each other, or else the pair is left out


class FinalPopularity(Popularity):
    """Popularity at the end of a log, which is all that a history without times needs."""

    def __init__(self, table: Array) -> None:
        self.items = len(table) - 1
        self._table = table

    def at(self, items: Array, times: Array) -> Array:
        counts = self.of(items)[..., : -len(SPANS) - 1 : -1]
        return np.concatenate([counts, np.ones((*items.shape, 1))], axis=2, dtype=np.float32)


class TotalsEvidence(CountEvidence):
    """`CountEvidence` from the result of `take_totals`. Items that came after those have no counts."""

    def __init__(self, *, totals: Mapping[str, Tensor], items: int) -> None:
        first, second = totals["pairs"].numpy()
        followers, adjacent = (
            sparse.csr_matrix((row[row > 0], (first[row > 0], second[row > 0])), (items, items))
            for row in totals["counts"].numpy()
        )
        frequency = totals["frequency"].numpy()
        self.items = items
        self.pairs = PairCounts(followers, adjacent, np.pad(frequency, (0, items - len(frequency))))
        self.popularity = FinalPopularity(totals["popularity"].numpy())
        self.time_unit = 1.0


def take_totals(log: Log, items: int) -> dict[str, Tensor]:
    """Totals for items and for pairs of items. One user's pairs would chain into their history, and go."""
    sequences = log.positives
    near = count_transitions(_without_repeats(sequences), items, np.ones(len(NEAR)))
    followers, adjacent = (count_transitions(sequences, items, weights) for weights in (NEAR, NEXT))
    first, second = followers.multiply(near + near.T >= FEWEST_USERS).nonzero()
    counts: list[Array] = [
        np.asarray(matrix[first, second]).ravel() if len(first) else np.zeros(0)
        for matrix in (followers, adjacent)
    ]
    totals = {
        "pairs": np.stack([first, second]),
        "counts": np.array(counts, np.float32),
        "frequency": np.bincount(sequences.values, minlength=items),
        "popularity": Popularity(sequences, log.positive_times, items).of(np.arange(items + 1)),
    }
    return {name: torch.from_numpy(values) for name, values in totals.items()}


def _without_repeats(sequences: Ragged) -> Ragged:
    """Each user's first choice of each item, so that no user counts twice for a pair."""
    first = np.zeros(len(sequences.values), bool)
    first[np.unique(sequences.rows << 32 | sequences.values, return_index=True)[1]] = True
    return sequences.where(first)
