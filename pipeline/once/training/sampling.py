"""Training examples: a click, and negatives from the same impression or the same batch."""

from dataclasses import dataclass

import numpy as np

from once.arrays.ragged import Array, Ragged
from once.storage.hashing import derive_seed
from once.training.impressions import Impressions
from once.training.readers import UserBatch


@dataclass(frozen=True)
class Contest:
    """Each of some readers must pick their own target from among all of theirs."""

    readers: slice
    targets: Array
    barred: Array  # [readers, targets], True where another's target is no negative: this user chose it too


@dataclass(frozen=True)
class Batch:
    readers: UserBatch  # one for each click, and then any that are a prefix of such a reader's history
    candidates: Array  # [clicks, 1 + negatives] item numbers, the click first
    contests: list[Contest]


class Sampler:
    """Any batch can be made alone from the seed, the epoch and the step, so a run can resume anywhere."""

    def __init__(
        self,
        impressions: Impressions,
        *,
        batch_size: int,
        negatives: int,
        seed: int,
        in_batch: bool = False,
        prefixes: bool = False,
    ) -> None:
        self.impressions, self.batch_size, self.seed = impressions, batch_size, seed
        self.negatives, self.in_batch, self.prefixes = negatives, in_batch, prefixes
        self.clicks = impressions.clicks
        self.skips = impressions.candidates.where(impressions.labels.values == 0)
        self.steps = -(-len(self.clicks.values) // batch_size)
        self._epoch, self._order = -1, np.zeros(0, np.int64)

    def batch(self, epoch: int, step: int) -> Batch:
        if epoch != self._epoch:
            rng = np.random.default_rng(derive_seed(self.seed, "order", epoch))
            self._epoch, self._order = epoch, rng.permutation(len(self.clicks.values))
        examples = self._order[step * self.batch_size : (step + 1) * self.batch_size]
        rows, clicks = self.clicks.rows[examples], self.clicks.values[examples]
        rng = np.random.default_rng(derive_seed(self.seed, "negatives", epoch, step))
        candidates = np.column_stack([clicks, self._draw(self.skips.take(rows), rng)])
        readers = self.impressions.readers.take(rows)
        if not self.in_batch:
            return Batch(readers, candidates, [])

        history = self.impressions.history.take(rows)
        chosen = history.extend(self.clicks.take(rows))
        contests = [_contest(0, clicks, chosen)]
        if self.prefixes and len(long := np.flatnonzero(history.lengths > 1)):
            # A profile or a generated item was written from the whole history, so a prefix has neither.
            starts = history.offsets[long]
            stops = starts + rng.integers(1, history.lengths[long])
            earlier = Ragged.from_runs(history.values, starts, stops)
            readers = readers.followed_by(UserBatch.without_profiles(readers.user[long], earlier))
            contests.append(_contest(len(rows), history.values[stops], chosen.take(long)))
        return Batch(readers, candidates, contests)

    def _draw(self, skips: Ragged, rng: np.random.Generator) -> Array:
        """No negative repeats until the impression has run out. One with none borrows from the others."""
        drawn = rng.choice(self.skips.values, (len(skips), self.negatives))
        shuffled = skips.shuffled(rng).values
        some = skips.lengths > 0
        drawn[some] = shuffled[
            skips.offsets[:-1][some, None] + np.arange(self.negatives) % skips.lengths[some, None]
        ]
        return drawn


def _contest(first: int, targets: Array, chosen: Ragged) -> Contest:
    items, column = np.unique(targets, return_inverse=True)
    chosen = chosen.where(np.isin(chosen.values, items))
    liked = np.zeros((len(targets), len(items)), bool)
    liked[chosen.rows, np.searchsorted(items, chosen.values)] = True
    barred = liked[:, column]
    np.fill_diagonal(barred, False)
    return Contest(slice(first, first + len(targets)), targets, barred)
