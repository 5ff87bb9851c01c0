"""Everything above the content encoder: from content vectors and a history to scores."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, pad

from once.errors import OnceError
from once.models.bags import Bags
from once.models.history import HistoryEncoder
from once.models.interaction import Interaction
from once.models.interests import Interests, TextInterests
from once.models.query import Query, UserTensors


@dataclass(frozen=True)
class Scored:
    """A recommender's output for B users and their S candidates."""

    scores: Tensor  # [S]
    user_vectors: Tensor | None  # [B, D], to multiply with `Recommender.keys`, if it `has_user_vectors`
    encoded: Tensor  # what the interaction module got for the users
    penalty: Tensor | float = 0.0  # what the history encoder adds to the loss


class Recommender(nn.Module):
    """The paper's scorer: an interaction module scores a history encoder's output against each candidate.

    The first `embedded_items` items also learn a zero-initialised vector, which is added to their content's.
    """

    works_untrained = False  # whether it ranks sensibly before training, so that epoch 0 is validated too

    def __init__(
        self,
        *,
        history_encoder: HistoryEncoder,
        interaction: Interaction,
        interests: Interests | None,
        embedded_items: int,
        width: int,
    ) -> None:
        super().__init__()
        if history_encoder.vectors > 1 and not interaction.takes_several_vectors:
            raise OnceError(
                f"{type(history_encoder).__name__} gives several vectors, and "
                f"{type(interaction).__name__} takes one. Set overrides.model.interaction to "
                "target_aware or deep."
            )
        self.history_encoder = history_encoder
        self.interaction = interaction
        self.interests = interests
        self.text_interests: TextInterests | None = None  # only a trained model that `has_user_vectors`
        self.item_embedding = nn.Parameter(torch.zeros(embedded_items, width)) if embedded_items else None
        self.sparse_gradients = False  # for `item_embedding`, which an optimizer must ask for
        self.empty_history = nn.Parameter(0.01 * torch.randn(1, width))  # stands in as its one item

    @property
    def matches(self) -> bool:
        """Whether a user has one vector, whose products with the items' keys are the whole scores."""
        return self.interaction.is_dot_product and not self.history_encoder.sees_candidate

    @property
    def has_user_vectors(self) -> bool:
        """Whether those products are at least a part of the scores."""
        return self.matches

    @property
    def causal(self) -> bool:
        """Whether it has `queries_at`, and so can learn from every position of a history in one pass."""
        return False

    @property
    def pointwise(self) -> bool:
        """Whether a score is the logit of a click, and so is learnt label by label."""
        return self.interaction.pointwise

    def learning_rates(self) -> dict[str, list[Tensor]]:
        """The parameters that have a learning rate of their own, by the recipe's key for it."""
        return {} if self.item_embedding is None else {"item_id_lr": [self.item_embedding]}

    def item_table(self, content: Tensor, items: Tensor) -> Tensor:
        """`[N, D]`, from the content vectors of the items with these numbers."""
        if self.item_embedding is None:
            return content
        rows = items.clamp(max=len(self.item_embedding) - 1)
        own = embedding(rows, self.item_embedding, sparse=self.sparse_gradients)
        return content + own * (items < len(self.item_embedding))[:, None]

    def content_vectors(self, table: Tensor) -> Tensor:
        """The inverse of `item_table`, for the table of all items."""
        return table - self.item_table(torch.zeros_like(table), torch.arange(len(table), device=table.device))

    def forward(self, table: Tensor, categories: Tensor, users: UserTensors, candidates: Bags) -> Scored:
        """Score each user's own candidates. `categories` has one number for each row of `table`."""
        table = torch.cat([table, self.empty_history])
        query = Query(table, pad(categories, (0, 1)), users.numbers, users.history, candidates)
        encoded = self.history_encoder(query)
        penalty = self.history_encoder.penalty(encoded)
        if self.interests:
            owners = candidates.bag if self.history_encoder.sees_candidate else None
            encoded = self.interests(encoded, users, owners)
        scored = replace(self.score(encoded, query, users), penalty=penalty)
        if self.text_interests is None or scored.user_vectors is None:
            return scored
        added = self.text_interests(users)
        scores = scored.scores + candidates.dots(added, self.keys(table))
        return replace(scored, scores=scores, user_vectors=scored.user_vectors + added)

    def score(self, encoded: Tensor, query: Query, users: UserTensors) -> Scored:
        if self.matches:
            return Scored(query.candidates.dots(encoded[:, 0], query.table), encoded[:, 0], encoded)
        return Scored(self.interact(encoded, query), None, encoded)

    def interact(self, encoded: Tensor, query: Query) -> Tensor:
        if not self.history_encoder.sees_candidate:
            encoded = encoded.index_select(0, query.candidates.bag)
        return self.interaction(encoded, query.candidate_rows(query.table))

    def keys(self, table: Tensor) -> Tensor:
        """The item vectors that user vectors are multiplied with."""
        return table

    def queries(self, user_vectors: Tensor) -> Tensor:
        """User vectors, with any term that all users share."""
        return user_vectors

    def queries_at(self, keys: Tensor, users: UserTensors, slots: Tensor) -> Tensor:
        """`[T, D]`: for each of these slots of the histories, the user's query if the history ended there."""
        raise NotImplementedError

    def combine(self, products: Tensor, interactions: Tensor) -> Tensor:
        """The scores of a model that does not match, from the products of `queries` and `keys`."""
        return interactions

    def reach(self) -> float:
        """The most by which `combine` moves a score away from its product."""
        return math.inf
