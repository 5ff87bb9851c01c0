"""Training examples: a click, and negatives from the same impression."""

from dataclasses import dataclass

import numpy as np

from once.hashing import derive_seed
from once.ragged import Array, Ragged
from once.training.impressions import Impressions


@dataclass(frozen=True)
class Batch:
    rows: Array  # [B] the impression of each example
    candidates: Array  # [B, 1 + negatives] item numbers, the click first


class Sampler:
    """Any batch can be made alone from the seed, the epoch and the step, so a run can resume anywhere."""

    def __init__(self, impressions: Impressions, *, batch_size: int, negatives: int, seed: int) -> None:
        self.batch_size, self.negatives, self.seed = batch_size, negatives, seed
        clicked = impressions.labels.values == 1
        self.clicks = impressions.candidates.where(clicked)
        self.skips = impressions.candidates.where(~clicked)
        self.steps = -(-len(self.clicks.values) // batch_size)
        self._epoch, self._order = -1, np.zeros(0, np.int64)

    def batch(self, epoch: int, step: int) -> Batch:
        if epoch != self._epoch:
            rng = np.random.default_rng(derive_seed(self.seed, "order", epoch))
            self._epoch, self._order = epoch, rng.permutation(len(self.clicks.values))
        examples = self._order[step * self.batch_size : (step + 1) * self.batch_size]
        rows = self.clicks.rows[examples]
        rng = np.random.default_rng(derive_seed(self.seed, "negatives", epoch, step))
        return Batch(
            rows, np.column_stack([self.clicks.values[examples], self._draw(self.skips.take(rows), rng)])
        )

    def _draw(self, skips: Ragged, rng: np.random.Generator) -> Array:
        """No negative repeats until the impression has run out. One with none borrows from the others."""
        drawn = rng.choice(self.skips.values, (len(skips), self.negatives))
        shuffled = skips.shuffled(rng).values
        some = skips.lengths > 0
        drawn[some] = shuffled[
            skips.offsets[:-1][some, None] + np.arange(self.negatives) % skips.lengths[some, None]
        ]
        return drawn
