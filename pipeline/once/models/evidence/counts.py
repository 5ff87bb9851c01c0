"""Evidence from which items follow which, smoothed through their text, and from popularity."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from once.arrays.ragged import Array, Ragged
from once.data.log import NO_TIME, Log
from once.data.users import UserBatch
from once.models.evidence.base import Directions, Evidence, Shortlist
from once.models.evidence.pairs import PairCounts
from once.models.evidence.popularity import Popularity

LONGEST = 50  # of a history's newest items
FIRST_LONGEST = 10  # of those, for the first scores
TEXT_WEIGHT = 2.0  # in the first scores, beside the log counts
FAST_DECAY = 0.6
SHARPNESS = 8.0  # of the weights that a cosine gives


@dataclass(frozen=True)
class Histories:
    """B histories, newest first and padded to L items, with five ways to weigh their items.

    Those are the newest item alone, a fast and a slow decay, all alike, and a decay in time.
    """

    items: Tensor  # [B, L]
    weights: Tensor  # [B, 5, L], each summing to 1, or to 0 for an empty history
    latest: Array  # [B] times
    summary: Tensor  # [B, 3]: the log length, the log of the last gap in time, and the last visit's log size

    @staticmethod
    def of(users: UserBatch, time_unit: float) -> "Histories":
        recent = users.newest(LONGEST)
        rows = recent.history.rows
        ages = recent.history.lengths[rows] - 1 - recent.history.columns
        shape = (len(users), max(2, recent.history.lengths.max()))
        items = np.zeros(shape, np.int64)
        items[rows, ages] = recent.history.values
        times = np.full(shape, NO_TIME)
        times[rows, ages] = recent.times.values
        timed = (times != NO_TIME) & (times[:, :1] != NO_TIME)
        elapsed = np.where(timed, times[:, :1].astype(float) - times, 0).clip(min=0) / time_unit
        age = np.arange(shape[1])
        real = age < recent.history.lengths[:, None]
        nearness = real / (1 + elapsed)
        decays = [age == 0, FAST_DECAY**age, 0.9**age, 1, 0.95**age * nearness]
        weights = np.stack([decay * real for decay in decays], axis=1, dtype=np.float32)
        weights /= weights.sum(axis=2, keepdims=True).clip(min=1e-9)
        summary = np.log1p([users.history.lengths, elapsed[:, 1], nearness.sum(axis=1)], dtype=np.float32).T
        return Histories(
            torch.from_numpy(items), torch.from_numpy(weights), times[:, 0], torch.from_numpy(summary)
        )

    @property
    def fast(self) -> Tensor:
        """`[B, 1, L]`."""
        return self.weights[:, 1:2]

    @property
    def real(self) -> Tensor:
        """`[B, L]`, False on the padding."""
        return self.weights[:, 3] > 0


class CountEvidence(Evidence):
    """What the log's counts and the items' text say for an item, given a history.

    It measures how often the item stood near the history's items, how like them it is, and how popular it is
    and has been lately. Text fills the gaps in the counts: an item also gains from what follows items that
    read like the history, and from the evidence for the items that read like it.
    """

    popularity_feature = -18  # the last of `Popularity.of`

    def __init__(self, *, log: Log, items: int) -> None:
        sequences = log.positives
        times = log.positive_times
        self.items = items
        self.pairs = PairCounts.of(sequences, items)
        self.popularity = Popularity(sequences, times, items)
        timed = (sequences.columns[1:] > 0) & (times[1:] != NO_TIME) & (times[:-1] != NO_TIME)
        gaps = np.diff(times.astype(float))[timed]
        # Events much closer than the usual gap count as one visit.
        self.time_unit = gaps.mean() / 20 if gaps.any() else 1.0

    def text_queries(self, users: UserBatch, directions: Directions) -> Tensor:
        items, weights = map(torch.from_numpy, _newest(users.history))
        return TEXT_WEIGHT * (weights[:, None] @ directions.text[items])[:, 0]

    def boosts(self, users: UserBatch) -> sparse.csr_matrix:
        """The weighted log counts of what came after the newest items of each history."""
        items, weights = _newest(users.history)
        counted = (weights > 0) & (items < self.items)
        offsets = np.concatenate([[0], counted.sum(axis=1).cumsum()])
        sources = sparse.csr_matrix((weights[counted], items[counted], offsets), (len(users), self.items))
        return sources @ self.pairs.followers

    def features(self, shortlist: Shortlist, directions: Directions) -> Tensor:
        histories = Histories.of(shortlist.users, self.time_unit)
        items = shortlist.items
        counted = (3 * self._weighted_counts(histories.items, histories.weights, items)).log1p()
        text = directions.text[items]
        following = (_following(shortlist.boosts, directions.text.known)[:, None] @ text.mT).mT
        parts = [counted.flatten(2), self._through_text(shortlist, histories), following]
        # Each item's neighbours on the shortlist lend it their scores, and some of their counts.
        own = [shortlist.scores, counted[..., 1, 0], counted[..., 1, 4], counted[..., 2, 4]]
        lent = torch.stack([torch.ones_like(shortlist.scores), *own], dim=1)
        for table, vectors in ((directions.text, text), (directions.learnt, directions.learnt[items])):
            cosines = (table[histories.items] * histories.real[..., None]) @ vectors.mT
            likeness = (vectors @ vectors.mT).mul_(SHARPNESS).exp_()
            likeness.diagonal(dim1=1, dim2=2).fill_(1e-3)
            crowd, borrowed = (lent @ likeness).mT.split([1, len(own)], dim=2)
            parts += [(histories.weights @ cosines).mT, cosines.amax(dim=1)[..., None].clamp(min=0)]
            parts += [crowd.log(), borrowed / crowd]
        popular = [self.popularity.of(items.numpy()), self.popularity.at(items.numpy(), histories.latest)]
        habits = histories.fast @ torch.from_numpy(self.popularity.of(histories.items.numpy()))
        user = torch.cat([habits, histories.summary[:, None]], dim=2).expand(-1, items.shape[1], -1)
        return torch.cat([*parts, *map(torch.from_numpy, popular), user], dim=2)

    def support(self, users: UserBatch, items: Tensor, directions: Directions) -> Tensor:
        histories = Histories.of(users, self.time_unit)
        cosines = directions.text[histories.items] @ directions.text[items].mT
        together = self._counts(histories.items, histories.real, items)[..., 4]
        support = histories.weights[:, 2, :, None] * (together + cosines.clamp(min=0) ** 2)
        return support.masked_fill(~histories.real[..., None], -1)

    def _through_text(self, shortlist: Shortlist, histories: Histories) -> Tensor:
        """`[B, K, 5]`: counts with the items that read like the history."""
        weights = (SHARPNESS / TEXT_WEIGHT * shortlist.likeness).softmax(dim=1)[:, None]
        weights = weights * histories.real[:, None, :1]
        borrowed = self._weighted_counts(shortlist.lookalikes, weights, shortlist.items)[:, :, 0]
        return (borrowed + 0.01).log()

    def _weighted_counts(self, sources: Tensor, weights: Tensor, items: Tensor) -> Tensor:
        """From `[B, L]` items, `[B, W, L]` weights and `[B, K]` items to `[B, K, W, 5]`."""
        counts = self._counts(sources, weights.sum(dim=1) > 0, items)
        return (weights @ counts.flatten(2)).unflatten(2, counts.shape[2:]).transpose(1, 2)

    def _counts(self, sources: Tensor, real: Tensor, items: Tensor) -> Tensor:
        """`[B, L, K, 5]`, and zero where `real` is False."""
        counts = torch.zeros(*sources.shape, items.shape[1], 5)
        users, places = torch.where(real)
        counts[users, places] = self.pairs.between(sources[users, places], items[users])
        return counts


def _following(boosts: sparse.csr_matrix, text: Tensor) -> Tensor:
    """`[B, D]`: the direction of the text of what follows each history."""
    items, offsets, weights = map(torch.from_numpy, (boosts.indices, boosts.indptr[:-1], boosts.data))
    return normalize(embedding_bag(items, text, offsets, mode="sum", per_sample_weights=weights))


def _newest(history: Ragged) -> tuple[Array, Array]:
    """`[B, FIRST_LONGEST]` items, newest first; and their weights, which sum to 1 but for the padding."""
    ages = np.arange(FIRST_LONGEST)
    real = ages < history.lengths[:, None]
    items = np.zeros(real.shape, np.int64)
    items[real] = history.values[(history.offsets[1:, None] - 1 - ages)[real]]
    weights = (real * FAST_DECAY**ages).astype(np.float32)
    return items, weights / weights.sum(axis=1, keepdims=True).clip(min=1e-9)
