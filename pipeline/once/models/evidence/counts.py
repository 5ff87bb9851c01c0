"""Evidence from which items follow which, smoothed through their text, and from popularity."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn.functional import embedding

from once.arrays.ragged import Array
from once.data.log import NO_TIME, Log
from once.data.users import UserBatch
from once.models.evidence.base import Directions, Evidence, Shortlist
from once.models.evidence.pairs import PairCounts
from once.models.evidence.popularity import Popularity

LONGEST = 50  # of a history's newest items
FIRST_LONGEST = 10  # of those, for the first scores
TEXT_WEIGHT = 2.0  # in the first scores, beside the log counts
LOOKALIKES = 10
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
        decays = [age == 0, 0.6**age, 0.9**age, 1, 0.95**age * nearness]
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

    def __init__(self, *, log: Log, items: int) -> None:
        sequences = log.positives
        times = log.positive_times
        self.items = items
        self.pairs = PairCounts(sequences, items)
        self.popularity = Popularity(sequences, times, items)
        timed = (sequences.columns[1:] > 0) & (times[1:] != NO_TIME) & (times[:-1] != NO_TIME)
        gaps = np.diff(times.astype(float))[timed]
        # Events much closer than the usual gap count as one visit.
        self.time_unit = gaps.mean() / 20 if gaps.any() else 1.0

    def first_scores(self, users: UserBatch, directions: Directions) -> Tensor:
        histories = Histories.of(users.newest(FIRST_LONGEST), self.time_unit)
        scores = (
            TEXT_WEIGHT
            * (histories.fast @ embedding(histories.items, directions.text))[:, 0]
            @ directions.text.T
        )
        followers = self._followers(histories).tocoo()
        scores.numpy()[followers.row, followers.col] += followers.data
        return scores

    def features(self, shortlist: Shortlist, directions: Directions) -> Tensor:
        histories = Histories.of(shortlist.users, self.time_unit)
        items = shortlist.items
        counted = (3 * self._weighted_counts(histories.items, histories.weights, items)).log1p()
        parts = [counted.flatten(2), self._through_text(shortlist, histories, directions)]
        # Each item's neighbours on the shortlist lend it their scores, and some of their counts.
        lent = torch.stack(
            [shortlist.scores, counted[..., 1, 0], counted[..., 1, 4], counted[..., 2, 4]], dim=2
        )
        for table in (directions.text, directions.learnt):
            vectors = embedding(items, table)
            cosines = (vectors @ embedding(histories.items, table).mT) * histories.real[:, None]
            likeness = (SHARPNESS * (vectors @ vectors.mT)).exp_()
            likeness.diagonal(dim1=1, dim2=2).fill_(1e-3)
            crowd = likeness.sum(dim=2, keepdim=True)
            parts += [cosines @ histories.weights.mT, cosines.amax(dim=2, keepdim=True).clamp(min=0)]
            parts += [crowd.log(), likeness @ lent / crowd]
        popular = [self.popularity.of(items.numpy()), self.popularity.at(items.numpy(), histories.latest)]
        habits = histories.fast @ torch.from_numpy(self.popularity.of(histories.items.numpy()))
        user = torch.cat([habits, histories.summary[:, None]], dim=2).expand(-1, items.shape[1], -1)
        return torch.cat([*parts, *map(torch.from_numpy, popular), user], dim=2)

    def support(self, users: UserBatch, items: Tensor, directions: Directions) -> Tensor:
        histories = Histories.of(users, self.time_unit)
        cosines = embedding(histories.items, directions.text) @ embedding(items, directions.text).mT
        together = self._counts(histories.items, histories.real, items)[..., 4]
        support = histories.weights[:, 2, :, None] * (together + cosines.clamp(min=0) ** 2)
        return support.masked_fill(~histories.real[..., None], -1)

    def _followers(self, histories: Histories) -> sparse.csr_matrix:
        """`[B, items]`: the weighted log counts of what came after the newest items of each history."""
        items = histories.items[:, :FIRST_LONGEST].numpy()
        weights = histories.fast[:, 0, :FIRST_LONGEST].numpy()
        rows, ages = np.nonzero((weights > 0) & (items < self.items))
        shape = (len(items), self.items)
        return (
            sparse.csr_matrix((weights[rows, ages], (rows, items[rows, ages])), shape) @ self.pairs.followers
        )

    def _through_text(self, shortlist: Shortlist, histories: Histories, directions: Directions) -> Tensor:
        """`[B, K, 6]`: counts with the items that read like the history, and likeness to what follows it."""
        text = directions.text
        cosines = (histories.fast @ embedding(histories.items, text))[:, 0] @ text[: self.items].T
        own = shortlist.users.history
        own = own.where(own.values < self.items)
        cosines.numpy()[own.rows, own.values] = -1
        nearest, lookalikes = cosines.topk(min(LOOKALIKES, self.items))
        weights = (SHARPNESS * nearest).softmax(dim=1)[:, None] * histories.real[:, None, :1]
        borrowed = (self._weighted_counts(lookalikes, weights, shortlist.items)[:, :, 0] + 0.01).log()
        following = torch.from_numpy(self._followers(histories) @ text[: self.items].numpy())
        following = torch.nn.functional.normalize(following)[..., None]
        return torch.cat([borrowed, embedding(shortlist.items, text) @ following], dim=2)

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
