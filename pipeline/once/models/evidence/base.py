"""The protocol of evidence."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding

from once.data.users import UserBatch


@dataclass(frozen=True)
class Table:
    """A vector for each known item, and then for any that one request brings, with no copy of the former."""

    known: Tensor  # [N, D]
    unseen: Tensor | None = None

    def __getitem__(self, items: Tensor) -> Tensor:
        """From `[...]` items to `[..., D]`."""
        if self.unseen is None:
            return embedding(items, self.known)
        beyond = items - len(self.known)
        known = embedding(items.where(beyond < 0, 0), self.known)
        return torch.where(beyond[..., None] < 0, known, embedding(beyond.clamp(min=0), self.unseen))


@dataclass(frozen=True)
class Directions:
    """Two unit vectors for each item, on the CPU. Items beyond the catalogue's have no events."""

    text: Table  # from the item's text alone
    learnt: Table  # as the network scores it


@dataclass(frozen=True)
class Shortlist:
    """The K best items so far for each of B users, and what was found on the way to them."""

    users: UserBatch
    items: Tensor  # [B, K]
    scores: Tensor  # [B, K], the network's log-probability plus the evidence's first score
    boosts: sparse.csr_matrix  # as the evidence gave them
    lookalikes: Tensor  # [B, M], the catalogue's best matches for the text queries, less each history
    likeness: Tensor  # [B, M], their products with those queries


class Evidence(ABC):
    """Scores from a log that need no gradient. A combiner learns their weights on validation cases.

    An item's first score, which chooses the shortlist, is the network's log-probability, plus the product of
    its text direction with the user's text query, plus its boost. No method need look at every item.

    A subclass's constructor may name `log`, whose positives it may count, and `items`, the size of the
    catalogue, beside its own settings. It is built anew whenever the log has more rows.
    """

    popularity_feature: int | None = None  # which feature, from the end, is the log of an item's count

    @abstractmethod
    def text_queries(self, users: UserBatch, directions: Directions) -> Tensor:
        """`[B, D]`: what each user's next item should read like."""

    @abstractmethod
    def boosts(self, users: UserBatch) -> sparse.csr_matrix:
        """`[B, items]`, in float32: what else speaks for some items of the catalogue."""

    @abstractmethod
    def features(self, shortlist: Shortlist, directions: Directions) -> Tensor:
        """`[B, K, F]`: what is known for and against each item of the shortlist."""

    @abstractmethod
    def support(self, users: UserBatch, items: Tensor, directions: Directions) -> Tensor:
        """`[B, L, K]`: how much each history item, newest first, speaks for each of `[B, K]` items."""
