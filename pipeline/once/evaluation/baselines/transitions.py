"""A baseline that counts which items follow which: PCTM (Petrov et al., RecSys 2026)."""

from typing import Any

import numpy as np
from scipy import sparse

from once.arrays.ragged import Array, Ragged
from once.models.counts import count_transitions

# Settings to choose among on validation data, from sparse logs of short histories to dense logs of long ones.
GRID: tuple[dict[str, Any], ...] = (
    {"window": 10, "distance_power": 0.5, "smoothing": 1.0, "popularity": 0.0, "tail_share": 0.0},
    {"window": 10, "distance_power": 0.5, "smoothing": 1.0, "popularity": -0.04, "tail_share": 0.2},
    {"window": 20, "distance_power": 1.0, "smoothing": 0.2, "popularity": -0.1, "tail_share": 0.2},
    {"window": 20, "distance_power": 1.0, "smoothing": 0.05, "popularity": -0.2, "tail_share": 0.5},
    {"window": 20, "distance_power": 1.0, "smoothing": 0.05, "popularity": -0.4, "tail_share": 0.2},
)


class Transitions:
    """Scores an item by how often it came soon after the items of a history, the newest counting most.

    `count[a, b]` adds `d ** -distance_power` for each time that b came d <= `window` steps after a.
    An item's score is the weighted mean of `log(1 + count[a, item] / smoothing)` over the history's
    items a, plus `popularity` times the item's log frequency. The `head` newest items have weights
    that fall by `decay` a step. Older ones, back to `history` items, divide `tail_share` evenly.
    """

    def __init__(
        self,
        sequences: Ragged,
        items: int,
        *,
        window: int = 10,
        distance_power: float = 0.5,
        smoothing: float = 1.0,
        popularity: float = 0.0,
        tail_share: float = 0.0,
        decay: float = 0.6,
        head: int = 7,
        history: int = 200,
    ) -> None:
        self.tail_share = tail_share
        self.decay = decay
        self.head = head
        self.history = history
        self.log_counts = count_transitions(sequences, items, np.arange(1.0, window + 1) ** -distance_power)
        self.log_counts.data = np.log1p(self.log_counts.data / np.float32(smoothing))
        frequency = np.bincount(sequences.values, minlength=items)
        self.prior = (popularity * np.log1p(frequency)).astype(np.float32)

    def scores(self, histories: Ragged) -> Array:
        """[histories, items] scores. Each history is oldest first."""
        starts = np.maximum(histories.offsets[:-1], histories.offsets[1:] - self.history)
        recent = Ragged.from_runs(histories.values, starts, histories.offsets[1:])
        shape = (len(recent), len(self.prior))
        weights = sparse.csr_matrix((self._weights(recent), recent.values, recent.offsets), shape)
        return (weights @ self.log_counts).toarray() + self.prior

    def _weights(self, histories: Ragged) -> Array:
        """Each slot's weight. Those of one history sum to 1."""
        lengths = histories.lengths[histories.rows]
        ages = lengths - 1 - histories.columns
        head = (1 - self.decay) * self.decay**ages / (1 - self.decay ** np.minimum(lengths, self.head))
        tail = 1 / np.maximum(lengths - self.head, 1)
        tail_share = np.where(lengths > self.head, self.tail_share, 0)
        return np.where(ages < self.head, (1 - tail_share) * head, tail_share * tail).astype(np.float32)
