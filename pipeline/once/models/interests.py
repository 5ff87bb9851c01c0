"""A user's interests: from the terms of their profile as in the paper, or from what was written as text."""

import torch
from torch import Tensor, nn

from once.models.query import UserTensors
from once.runtime.device import to_device


class Interests(nn.Module):
    """Folds a profile's topics and regions into a user's vectors.

    With `residual`, equation 6's output is added to the vector, starting from zero; else it replaces it.
    """

    def __init__(self, *, topics: int, regions: int, width: int, residual: bool) -> None:
        super().__init__()
        self.topics = nn.Parameter(0.1 * torch.randn(topics, width))
        self.regions = nn.Parameter(0.1 * torch.randn(regions, width))
        output = nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(3 * width, width), nn.ReLU(), output)
        self.residual = residual
        if residual:
            nn.init.zeros_(output.weight)
            nn.init.zeros_(output.bias)

    def forward(self, vectors: Tensor, users: UserTensors, owners: Tensor | None = None) -> Tensor:
        """`vectors[i]`, which is `[K, D]`, belongs to user `owners[i]`, or to user i."""
        pooled = [users.topics.mean(self.topics), users.regions.mean(self.regions)]
        interest = torch.cat(pooled, dim=1)  # equation 5
        interest = interest if owners is None else interest.index_select(0, owners)
        both = torch.cat([vectors, interest[:, None].expand(-1, vectors.shape[1], -1)], dim=2)
        return vectors + self.mlp(both) if self.residual else self.mlp(both)  # equation 6


class TextInterests(nn.Module):
    """For each user, a vector to add to their own: their profile and generated items, as weighed text.

    It is filled in after training. A user with no such text has zeros, as has the last row, for strangers.
    """

    vectors: Tensor

    def __init__(self, *, users: int, width: int) -> None:
        super().__init__()
        self.register_buffer("vectors", torch.zeros(users + 1, width, dtype=torch.float16))

    def forward(self, users: UserTensors) -> Tensor:
        """`[B, D]`, with zeros for a user whose snapshot is not yet behind them."""
        shown = to_device(users.after_snapshot, self.vectors.device)
        return self.vectors.index_select(0, users.numbers).float() * shown[:, None]
