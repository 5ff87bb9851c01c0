"""Everything above the content encoder: from content vectors and a history to scores."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from once.models.bags import AdditiveAttention, Bags


@dataclass(frozen=True)
class Users:
    history: Bags  # rows of the item table, oldest first
    topics: Bags
    regions: Bags


class Interests(nn.Module):
    """Fold a profile's topics and regions into the user vector."""

    def __init__(self, *, topics: int, regions: int, width: int, residual: bool) -> None:
        super().__init__()
        self.topics = nn.Parameter(0.1 * torch.randn(max(topics, 1), width))
        self.regions = nn.Parameter(0.1 * torch.randn(max(regions, 1), width))
        output = nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(3 * width, width), nn.ReLU(), output)
        self.residual = residual
        if residual:
            nn.init.zeros_(output.weight)
            nn.init.zeros_(output.bias)

    def forward(self, vectors: Tensor, users: Users) -> Tensor:
        interest = [users.topics.mean(self.topics), users.regions.mean(self.regions)]  # equation 5
        aware = self.mlp(torch.cat([vectors, *interest], dim=1))  # equation 6
        return vectors + aware if self.residual else aware


class DotInteraction(nn.Module):
    """The dot product, or with a temperature the cosine divided by it."""

    def __init__(self, *, temperature: float | None) -> None:
        super().__init__()
        self.temperature = temperature

    def forward(self, users: Tensor, table: Tensor, candidates: Bags) -> Tensor:
        """`[S]`: each user against their own candidates."""
        users, table = self._scaled(users, table)
        return (users.index_select(0, candidates.bag) * table.index_select(0, candidates.index)).sum(dim=1)

    def all_pairs(self, users: Tensor, items: Tensor) -> Tensor:
        """`[B, N]`."""
        users, items = self._scaled(users, items)
        return users @ items.T

    def _scaled(self, users: Tensor, items: Tensor) -> tuple[Tensor, Tensor]:
        if self.temperature is None:
            return users, items
        return normalize(users) / self.temperature, normalize(items)


class Recommender(nn.Module):
    def __init__(
        self,
        *,
        history_encoder: AdditiveAttention,
        interaction: DotInteraction,
        interests: Interests | None,
        identified: int,
        width: int,
    ) -> None:
        """Items numbered below `identified` learn a vector of their own, which starts at zero."""
        super().__init__()
        self.history_encoder, self.interaction, self.interests = history_encoder, interaction, interests
        self.identities = nn.Parameter(torch.zeros(identified, width))
        self.newcomer = nn.Parameter(0.01 * torch.randn(width))  # stands for an empty history

    def item_table(self, content: Tensor, items: Tensor) -> Tensor:
        """`[N, D]`, from the content vectors of the items with these numbers."""
        if not len(self.identities):
            return content
        own = self.identities.index_select(0, items.clamp(max=len(self.identities) - 1))
        return content + own * (items < len(self.identities))[:, None]

    def user_vectors(self, table: Tensor, users: Users) -> Tensor:
        vectors = self.history_encoder(table, users.history)
        vectors = torch.where(users.history.empty[:, None], self.newcomer, vectors)
        return vectors if self.interests is None else self.interests(vectors, users)
