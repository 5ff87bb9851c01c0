"""A scorer whose item vectors all have one length, for a softmax over the catalogue."""

from dataclasses import replace

import torch
from torch import Tensor

from once.models.bags import Bags
from once.models.history import HistoryEncoder
from once.models.interaction import Interaction
from once.models.interests import Interests
from once.models.query import Query, UserTensors
from once.models.recommender import Recommender, Scored


class NormalizedRecommender(Recommender):
    """Scores an item's direction against the history encoder's output, over a temperature.

    An item cannot win by growing its vector, so one with few events stays close to what its text says.
    """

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
        self.user_scale = 1 / (width * temperature)

    @property
    def causal(self) -> bool:
        return self.matches and self.history_encoder.causal

    def forward(self, table: Tensor, categories: Tensor, users: UserTensors, candidates: Bags) -> Scored:
        return super().forward(self.keys(table), categories, users, candidates)

    def score(self, encoded: Tensor, query: Query, users: UserTensors) -> Scored:
        if not self.matches:
            return super().score(encoded, query, users)
        return replace(super().score(encoded * self.user_scale, query, users), encoded=encoded)

    def keys(self, table: Tensor) -> Tensor:
        """Each vector scaled so that its entries' mean square is 1."""
        return table * (table.square().mean(dim=1, keepdim=True) + 1e-8).rsqrt()

    def queries_at(self, keys: Tensor, users: UserTensors, slots: Tensor) -> Tensor:
        encoded = self.history_encoder.at_slots(torch.cat([keys, self.empty_history]), users.history, slots)
        if self.interests:
            encoded = self.interests(encoded[:, None], users, users.history.bag.index_select(0, slots))[:, 0]
        return encoded * self.user_scale
