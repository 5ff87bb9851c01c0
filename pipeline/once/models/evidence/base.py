"""The protocol of evidence."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from torch import Tensor

from once.data.users import UserBatch


@dataclass(frozen=True)
class Directions:
    """Two unit vectors for each item, on the CPU. Items beyond the catalogue's have no events."""

    text: Tensor  # [N, D], from the item's text alone
    learnt: Tensor  # [N, D], as the network scores it


@dataclass(frozen=True)
class Shortlist:
    """The K best items so far for each of B users."""

    users: UserBatch
    items: Tensor  # [B, K]
    scores: Tensor  # [B, K], the network's log-probability plus the evidence's first score


class Evidence(ABC):
    """Scores from a log that need no gradient. A combiner learns their weights on validation cases.

    A subclass's constructor may name `log`, whose positives it may count, and `items`, the size of the
    catalogue, beside its own settings. It is built anew whenever the log has more rows.
    """

    @abstractmethod
    def first_scores(self, users: UserBatch, directions: Directions) -> Tensor:
        """`[B, N]`, which are added to the network's log-probabilities to choose each user's shortlist."""

    @abstractmethod
    def features(self, shortlist: Shortlist, directions: Directions) -> Tensor:
        """`[B, K, F]`: what is known for and against each item of the shortlist."""

    @abstractmethod
    def support(self, users: UserBatch, items: Tensor, directions: Directions) -> Tensor:
        """`[B, L, K]`: how much each history item, newest first, speaks for each of `[B, K]` items."""
