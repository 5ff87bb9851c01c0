"""Everything above the content encoder: from content vectors and a history to scores."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, pad

from once.models.bags import Bags
from once.models.history import HistoryEncoder, Query
from once.models.interaction import Dot, Interaction
from once.models.similarity import Similarity


@dataclass(frozen=True)
class Users:
    numbers: Tensor  # [B]
    history: Bags  # rows of the item table, oldest first; the row past its end stands for an empty history
    topics: Bags
    regions: Bags


@dataclass(frozen=True)
class Scored:
    scores: Tensor  # [S]
    # [B, D], for `Recommender.keys`. They give the whole score of a model that matches, and else its
    # similarity term; in both cases less the items' common appeal.
    vectors: Tensor | None
    encoded: Tensor  # what the interaction module got for the users
    penalty: Tensor | float


class Interests(nn.Module):
    """Fold a profile's topics and regions into the user's vectors."""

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

    def forward(self, vectors: Tensor, users: Users, owners: Tensor | None = None) -> Tensor:
        """`vectors[i]`, which is `[K, D]`, belongs to user `owners[i]`, or to user i."""
        pooled = [users.topics.mean(self.topics), users.regions.mean(self.regions)]
        interest = torch.cat(pooled, dim=1)  # equation 5
        interest = interest if owners is None else interest.index_select(0, owners)
        both = torch.cat([vectors, interest[:, None].expand(-1, vectors.shape[1], -1)], dim=2)
        return vectors + self.mlp(both) if self.residual else self.mlp(both)  # equation 6


class Recommender(nn.Module):
    def __init__(
        self,
        *,
        history_encoder: HistoryEncoder,
        interaction: Interaction,
        interests: Interests | None,
        similarity: Similarity | None,
        identified: int,
        width: int,
    ) -> None:
        """Items numbered below `identified` learn a vector of their own, which starts at zero.

        With `similarity`, the model adds to that one through a gate that starts shut: a model that
        matches, to the user's vector; any other, to the score.
        """
        super().__init__()
        self.history_encoder, self.interaction = history_encoder, interaction
        self.interests, self.similarity = interests, similarity
        self.identities = nn.Parameter(torch.zeros(identified, width)) if identified else None
        self.newcomer = nn.Parameter(0.01 * torch.randn(1, width))  # the one click of an empty history

    @property
    def matches(self) -> bool:
        """Whether a user has one vector, whose products with the items are the scores."""
        return isinstance(self.interaction, Dot) and not self.history_encoder.sees_candidate

    def item_table(self, content: Tensor, items: Tensor) -> Tensor:
        """`[N, D]`, from the content vectors of the items with these numbers."""
        if self.identities is None:
            return content
        own = self.identities.index_select(0, items.clamp(max=len(self.identities) - 1))
        return content + own * (items < len(self.identities))[:, None]

    def forward(self, table: Tensor, categories: Tensor, users: Users, candidates: Bags) -> Scored:
        """Score each user's own candidates. `categories` has one number for each row of `table`."""
        table = torch.cat([table, self.newcomer])
        query = Query(table, pad(categories, (0, 1)), users.numbers, users.history, candidates)
        vectors, each = self.history_encoder(query), self.history_encoder.sees_candidate
        penalty = self.history_encoder.penalty(vectors)
        if self.interests:
            vectors = self.interests(vectors, users, candidates.bag if each else None)
        if self.similarity is None:
            if self.matches:
                return Scored(candidates.dots(vectors[:, 0], table), vectors[:, 0], vectors, penalty)
            return Scored(self._interact(vectors, query), None, vectors, penalty)

        taste = self.similarity.taste(table, users.history)
        if self.interests:
            taste = self.interests(taste[:, None], users)[:, 0]
        if self.matches:
            taste = taste + self.similarity.gate * normalize(vectors[:, 0])
        # An empty history has no direction, and is ranked by what appeals to everyone.
        known = users.history.index.index_select(0, users.history.offsets[:-1]) < len(table) - 1
        direction = normalize(taste) * known[:, None] / self.similarity.temperature
        scores = candidates.dots(direction + self.similarity.appeal, normalize(table))
        if not self.matches:
            scores = self.similarity.add(scores, self._interact(vectors, query))
        return Scored(scores, direction, vectors, penalty)

    def keys(self, table: Tensor) -> Tensor:
        """Item vectors, as `Scored.vectors` are to be multiplied with them."""
        return table if self.similarity is None else normalize(table)

    def _interact(self, vectors: Tensor, query: Query) -> Tensor:
        if not self.history_encoder.sees_candidate:
            vectors = vectors.index_select(0, query.candidates.bag)
        return self.interaction(vectors, query.candidate_rows(query.table))
