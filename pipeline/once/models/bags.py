"""Rows of indices on a device, and pooling over them with no padding.

Axes in this package: N distinct items or nodes, B bags (users, or items' tokens), S slots in all bags,
L the longest bag's length, K vectors for each user, D the model's width.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from once.arrays.ragged import Array, Ragged
from once.runtime.device import to_device


@dataclass(frozen=True)
class Bags:
    """B lists of rows of a table, such as users' histories, packed into S slots with no padding."""

    index: Tensor  # [S] rows of some table
    offsets: Tensor  # [B + 1]
    bag: Tensor  # [S] the bag that each slot is in
    cell: Tensor  # [S] each slot's place in a flattened [B, L]
    longest: int
    lengths: Array  # [B], on the host

    @staticmethod
    def of(ragged: Ragged, device: torch.device) -> "Bags":
        longest = int(ragged.lengths.max(initial=0))
        parts = (ragged.values, ragged.offsets, ragged.rows, ragged.rows * longest + ragged.columns)
        index, offsets, bag, cell = (to_device(part, device) for part in parts)
        return Bags(index, offsets, bag, cell, longest, ragged.lengths)

    def of_slots(self) -> "Bags":
        """The same bags, over a table that has one row for each slot."""
        return replace(self, index=torch.arange(len(self.index), device=self.index.device))

    def pad(self, table: Tensor) -> tuple[Tensor, Tensor]:
        """`[B, L, D]` with zeros on the right, and `[B, L]`, which is True where it is not padding."""
        padded = table.new_zeros(len(self) * self.longest, table.shape[1])
        padded = padded.index_copy(0, self.cell, table.index_select(0, self.index))
        real = torch.arange(self.longest, device=table.device) < self.offsets.diff()[:, None]
        return padded.unflatten(0, real.shape), real

    def unpad(self, padded: Tensor) -> Tensor:
        """From `[B, L, D]` to `[S, D]`."""
        return padded.flatten(0, 1).index_select(0, self.cell)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def empty(self) -> Tensor:
        return self.offsets.diff() == 0

    @property
    def later(self) -> Tensor:
        """`[S]`: how many slots follow each in its bag."""
        return self.offsets[1:].index_select(0, self.bag) - 1 - self.of_slots().index

    def mean(self, table: Tensor) -> Tensor:
        """`[B, D]`. An empty bag gives zeros."""
        return embedding_bag(self.index, table, self.offsets, mode="mean", include_last_offset=True)

    def weighted_sum(self, table: Tensor, weights: Tensor) -> Tensor:
        return embedding_bag(
            self.index, table, self.offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
        )

    def dots(self, vectors: Tensor, table: Tensor) -> Tensor:
        """`[S]`: each slot's row of `table` times its bag's row of `vectors`."""
        return (vectors.index_select(0, self.bag) * table.index_select(0, self.index)).sum(dim=1)

    def totals(self, values: Tensor) -> Tensor:
        """From `[S, ...]` to `[B, ...]`."""
        return values.new_zeros(len(self), *values.shape[1:]).index_add(0, self.bag, values)

    def softmax(self, logits: Tensor) -> Tensor:
        """Normalise `[S, ...]` within each bag."""
        bag = self.bag.view(-1, *[1] * (logits.dim() - 1)).expand_as(logits)
        peak = logits.new_full((len(self), *logits.shape[1:]), -torch.inf)
        peak = peak.scatter_reduce(0, bag, logits.detach(), "amax")
        weights = (logits - peak.index_select(0, self.bag)).exp()
        return weights / self.totals(weights).index_select(0, self.bag)


class AdditiveAttention(nn.Module):
    """Pool each bag by additive attention (Bahdanau et al. 2014). It starts as the plain mean.

    A row's logit does not depend on its bag, so it is computed once for each distinct row.
    """

    def __init__(self, *, width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(width, min(width, 64))
        self.query = nn.Parameter(torch.zeros(self.hidden.out_features))

    def forward(self, table: Tensor, bags: Bags) -> Tensor:
        """From `[N, D]` to `[B, D]`."""
        logits = (self.hidden(table).tanh() @ self.query).float()
        return bags.weighted_sum(table.float(), bags.softmax(logits.index_select(0, bags.index)))
