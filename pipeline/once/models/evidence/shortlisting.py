"""The first stage's passes over the items that it scores."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from once.arrays.ragged import Array, Ragged
from once.models.largest import largest
from once.models.products import ProductTable

BARRED = 1e4  # is taken from the score of an item that may not be recommended
CACHED_SCORES = 1 << 17  # as many as are worked on together, so that they stay in the processor's cache


@dataclass(frozen=True)
class Columns:
    """The N items that a first stage scores: all of them, or the few that a search has found."""

    keys: list[ProductTable]  # in parts, to multiply with the network's queries
    text: list[ProductTable]  # the same, for the evidence's text queries
    real: int  # how many of them, from the first, are in the catalogue
    barred: Tensor | None  # [N]: BARRED for an item that stays off the shortlist, else 0
    items: Array | None = None  # their rows, ascending, if they are not all
    log_weights: Tensor | None = None  # [N]: the log of how many items each of those stands for

    def rows_of(self, columns: Tensor) -> Tensor:
        return columns if self.items is None else torch.from_numpy(self.items)[columns]

    def lookalikes(self, likeness: Tensor, history: Ragged, count: int) -> tuple[Tensor, Tensor]:
        """The highest `count` of `[B, N]` values for the catalogue less each history; and their rows."""
        own = self._find(history)[1]
        cells = likeness.numpy()
        kept = cells[own.rows, own.values]
        cells[own.rows, own.values] = -BARRED
        values, places = largest(likeness[:, : self.real], count)
        cells[own.rows, own.values] = kept
        return values, self.rows_of(places)

    def shortlists(
        self, scores: Tensor, network: Tensor, boosts: sparse.csr_matrix, excluded: Ragged, count: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Turn the text's `scores` into first scores, and `network` into log-probabilities, both in place.

        Gives the `[B, count]` best columns, their log-probabilities, and False where no item was left.
        """
        present, boosted = self._find(Ragged(boosts.indices, boosts.indptr))
        scores.numpy()[boosted.rows, boosted.values] += boosts.data[present]
        own = self._find(excluded)[1]
        size = max(1, CACHED_SCORES // scores.shape[1])
        parts = []
        for start in range(0, len(scores), size):
            logits = network[start : start + size]
            first = scores[start : start + size]
            slots = slice(own.offsets[start], own.offsets[start + len(logits)])
            allowed = logits.clone()
            allowed.numpy()[own.rows[slots] - start, own.values[slots]] -= BARRED
            weighted = None if self.log_weights is None else allowed + self.log_weights
            if self.barred is not None:
                allowed -= self.barred
            total = _log_totals(allowed if weighted is None else weighted)
            parts.append(largest(allowed.add_(first), count))
            first += logits.sub_(total.where(total > -BARRED / 2, 0))
        best, items = map(torch.cat, zip(*parts, strict=True))
        items, places = items.sort(dim=1)  # which makes the look-up of counts quicker
        return items, network.gather(1, items), best.gather(1, places) > -BARRED / 2

    def _find(self, items: Ragged) -> tuple[Array | slice, Ragged]:
        """Which slots of `items` are among these, and their columns."""
        if self.items is None:
            return slice(None), items
        places = np.searchsorted(self.items, items.values).clip(max=len(self.items) - 1)
        present = self.items[places] == items.values
        return present, items.with_values(places).where(present)


def _log_totals(logits: Tensor) -> Tensor:
    """`logsumexp` of each row. A softmax has one quick kernel, and its peak gives the total away."""
    return logits.amax(dim=1, keepdim=True) - logits.softmax(dim=1).amax(dim=1, keepdim=True).log()
