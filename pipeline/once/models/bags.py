"""Rows of indices on a device, and pooling over them with no padding.

Axes in this package: N distinct items or nodes, B bags (users, or items' tokens), S slots in all bags,
C candidates for each user, D the model's width.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from once.ragged import Ragged


@dataclass(frozen=True)
class Bags:
    index: Tensor  # [S] rows of some table
    offsets: Tensor  # [B + 1]
    bag: Tensor  # [S] the bag that each slot is in

    @staticmethod
    def of(ragged: Ragged, device: torch.device) -> "Bags":
        parts = (ragged.values, ragged.offsets, ragged.rows)
        return Bags(*(torch.tensor(part, dtype=torch.long, device=device) for part in parts))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def empty(self) -> Tensor:
        return self.offsets.diff() == 0

    def mean(self, table: Tensor) -> Tensor:
        """`[B, D]`. An empty bag gives zeros."""
        return embedding_bag(self.index, table, self.offsets, mode="mean", include_last_offset=True)

    def weighted_sum(self, table: Tensor, weights: Tensor) -> Tensor:
        return embedding_bag(
            self.index, table, self.offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
        )

    def softmax(self, logits: Tensor) -> Tensor:
        """Normalise `[S]` within each bag."""
        peak = logits.new_full((len(self),), -torch.inf).scatter_reduce(0, self.bag, logits.detach(), "amax")
        weights = (logits - peak.index_select(0, self.bag)).exp()
        totals = weights.new_zeros(len(self)).index_add(0, self.bag, weights)
        return weights / totals.index_select(0, self.bag)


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
