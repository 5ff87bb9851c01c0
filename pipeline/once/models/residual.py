"""A scorer that starts from content similarity, and lets the model add a gated residual."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from once.models.history import HistoryEncoder
from once.models.interaction import Interaction
from once.models.interests import Interests
from once.models.query import Query, UserTensors
from once.models.recommender import Recommender, Scored


class ResidualRecommender(Recommender):
    """Scores an item by its cosine with the mean of the history, over a temperature.

    That is a fair recommender before any training. Training can weigh recent items more, learn a prior over
    items, and open a gate through which the model adds to the user's vector or, if it has none, to the score.
    """

    works_untrained = True

    def __init__(
        self,
        *,
        history_encoder: HistoryEncoder,
        interaction: Interaction,
        interests: Interests | None,
        embedded_items: int,
        width: int,
        temperature: float,
    ) -> None:
        super().__init__(
            history_encoder=history_encoder,
            interaction=interaction,
            interests=interests,
            embedded_items=embedded_items,
            width=width,
        )
        self.temperature = temperature
        self.item_prior = nn.Parameter(torch.zeros(width))
        self.gate = nn.Parameter(torch.zeros(()))
        self.recency_decay = nn.Parameter(torch.zeros(()))  # the n-th newest item weighs n ** -recency_decay

    @property
    def has_user_vectors(self) -> bool:
        return True

    @property
    def pointwise(self) -> bool:
        return False

    def learning_rates(self) -> dict[str, list[Tensor]]:
        return super().learning_rates() | {"similarity_lr": [self.item_prior, self.gate, self.recency_decay]}

    def score(self, encoded: Tensor, query: Query, users: UserTensors) -> Scored:
        history = query.history
        weights = (-self.recency_decay * history.later.log1p()).exp()
        history_mean = normalize(history.weighted_sum(query.table, weights))
        if self.interests:
            history_mean = self.interests(history_mean[:, None], users)[:, 0]
        if self.matches:
            history_mean = history_mean + self.gate * normalize(encoded[:, 0])
        # An empty history has no direction, and is ranked by the prior alone.
        known = history.index.index_select(0, history.offsets[:-1]) < len(query.table) - 1
        user_vectors = normalize(history_mean) * known[:, None] / self.temperature
        scores = query.candidates.dots(self.queries(user_vectors), self.keys(query.table))
        if not self.matches:
            scores = self.combine(scores, self.interact(encoded, query))
        return Scored(scores, user_vectors, encoded)

    def keys(self, table: Tensor) -> Tensor:
        return normalize(table)

    def queries(self, user_vectors: Tensor) -> Tensor:
        return user_vectors + self.item_prior

    def combine(self, products: Tensor, interactions: Tensor) -> Tensor:
        """The residual is bounded, or with item embeddings the model would learn its data by heart."""
        return products + self.gate * interactions.tanh()

    def reach(self) -> float:
        return abs(self.gate.item())
