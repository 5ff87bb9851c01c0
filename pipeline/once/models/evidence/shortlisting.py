"""The first stage's passes over one user's scores, which fit in the processor's cache."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch

from once.arrays.ragged import Array
from once.models.largest import largest
from once.models.products import ProductTable

BARRED = 1e4  # is taken from the score of an item that may not be recommended


@dataclass(frozen=True)
class Columns:
    """The N items that a first stage scores: all of them, or the few that a search has found."""

    keys: list[ProductTable]  # in parts, to multiply with the network's queries
    text: list[ProductTable]  # the same, for the evidence's text queries
    real: int  # how many of them, from the first, are in the catalogue
    barred: Array | None  # [N]: BARRED for an item that stays off the shortlist, else 0
    items: Array | None = None  # their rows, ascending, if they are not all
    log_weights: Array | None = None  # [N]: the log of how many items each of those stands for

    def rows_of(self, columns: Array) -> Array:
        return columns if self.items is None else self.items[columns]

    def lookalikes(self, likeness: Array, history: Array, count: int) -> Array:
        """The columns of the catalogue, less one user's history, with the highest of `[N]` values."""
        own = self._find(history)[1]
        kept = likeness[own]
        likeness[own] = -BARRED
        best = largest(likeness[: self.real], count)
        likeness[own] = kept
        return best

    def boost(self, scores: Array, items: Array, boosts: Array) -> None:
        present, columns = self._find(items)
        scores[columns] += boosts[present]

    def shortlist(self, scores: Array, excluded: Array, count: int) -> tuple[Array, Array]:
        """One user's best columns, ascending; and False for any that only fills the list up."""
        with self._barring(scores, excluded, self.barred) as allowed:
            best = np.sort(largest(allowed, count))  # which makes the look-up of counts quicker
            return best, allowed[best] > -BARRED / 2

    def log_total(self, logits: Array, excluded: Array) -> float:
        """The log of the denominator of one user's softmax over the items that they may get, or else 0."""
        penalties = self.barred if self.log_weights is None else -self.log_weights
        with self._barring(logits, excluded, penalties) as allowed:
            # A softmax has one quick kernel, and any of its outputs gives the total away.
            peak = allowed.argmax()
            total = float(allowed[peak]) - math.log(torch.from_numpy(allowed).softmax(dim=0).numpy()[peak])
        return total if total > -BARRED / 2 else 0.0

    @contextmanager
    def _barring(self, scores: Array, excluded: Array, penalties: Array | None) -> Iterator[Array]:
        """The scores less any penalties, and less BARRED where excluded, with no copy if none is needed."""
        own = self._find(excluded)[1]
        scores = scores if penalties is None else scores - penalties
        kept = scores[own]
        scores[own] -= BARRED
        yield scores
        scores[own] = kept

    def _find(self, items: Array) -> tuple[Array | slice, Array]:
        """Which of `items` are among these, and their columns."""
        if self.items is None:
            return slice(None), items
        places = np.searchsorted(self.items, items).clip(max=len(self.items) - 1)
        present = self.items[places] == items
        return present, places[present]
