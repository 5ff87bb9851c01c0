"""The interest vector of a user's profile: equations 5 and 6 of the paper."""

import torch
from torch import Tensor, nn

from once.models.query import UserTensors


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
