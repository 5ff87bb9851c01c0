"""How popular each item is, has been lately, and was when a user was last active."""

import numpy as np
import torch

from once.arrays.ragged import Array, Ragged
from once.data.log import NO_TIME

SPANS = np.array([0.002, 0.01, 0.05, 0.25, 1.0])  # as shares of all events
PRIOR_EVENTS = 2  # that draw a rare item's mean towards the mean of all


class Popularity:
    """Counts of each item's events in the latest spans of a log. The clock is the number of events so far.

    A log without times has only the order within each user, so there an item is recent if it often stands
    near the end of a sequence.
    """

    def __init__(self, sequences: Ragged, times: Array, items: int) -> None:
        self.items = items
        self._times = np.sort(times)
        self._events = len(times)
        clock = np.searchsorted(self._times, times, side="right")
        self._keys = np.sort(self._key(sequences.values, clock))
        self._spans = np.ceil(SPANS * self._events).astype(np.int64)

        def totals(weights: Array | None = None) -> Array:
            return np.bincount(sequences.values, weights, items + 1)  # the last is any other item's

        def mean(values: Array) -> Array:
            return (totals(values) + PRIOR_EVENTS * values.mean()) / (totals() + PRIOR_EVENTS)

        later = sequences.lengths[sequences.rows] - 1 - sequences.columns
        places = [mean(np.log1p(sequences.columns)), mean(np.log1p(later)), np.log1p(totals(0.7**later))]
        recent = [np.log1p(totals(clock > self._events - span)) for span in self._spans]
        self._table = np.stack(places + recent, axis=1).astype(np.float32)

    def of(self, items: Array) -> Array:
        """`[..., 8]`: where each item stands in its users' sequences, and its log counts at the log's end."""
        return self._table[items.clip(max=self.items)]

    def at(self, items: Array, times: Array) -> Array:
        """`[B, K, 6]`: the log counts of `[B, K]` items in the spans up to `[B]` times, and that clock."""
        now = np.where(times == NO_TIME, self._events, np.searchsorted(self._times, times, side="right"))
        moments = np.column_stack([now[:, None] - self._spans[::-1], now]).clip(min=0)
        keys = map(torch.from_numpy, (self._keys, self._key(items[..., None], moments[:, None])))
        before = torch.searchsorted(*keys, right=True).numpy()  # three times as quick as NumPy's
        counts = np.log1p(before[..., -1:] - before[..., :-1], dtype=np.float32)
        share = np.broadcast_to((now / self._events)[:, None, None], (*items.shape, 1))
        return np.concatenate([counts, share], axis=2, dtype=np.float32)

    def _key(self, items: Array, clock: Array) -> Array:
        return items.astype(np.int64) * (self._events + 1) + clock
