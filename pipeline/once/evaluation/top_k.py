"""Top-k evaluation of a log: each target is ranked among all items that its user had not touched."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch

from once.arrays.ragged import Array, split_by_cost
from once.data.examples import Cases
from once.runtime import distributed

CUTOFFS = (10, 20)
SCORES_PER_CALL = 1 << 23
CASES_PER_CALL = 512
FEWEST_PER_CALL = 32  # with fewer, reading the item vectors takes longer than multiplying by them

# Gives `[cases, items]` scores for some cases. It may read their users, and never their targets.
Ranker = Callable[[Cases], Array]


@dataclass(frozen=True)
class Ranks:
    """Where each case's target stands: it shares the ranks from `above` + 1 to `last` with its ties."""

    above: Array
    last: Array

    def take(self, rows: Array) -> "Ranks":
        return Ranks(self.above[rows], self.last[rows])

    @property
    def mean(self) -> Array:
        return (self.above + 1 + self.last) / 2

    def metrics(self) -> dict[str, Array]:
        """Recall and nDCG at each cutoff, for each case, as their mean over every order of a tie.

        With one target, recall@k is 1 if its rank is at most k, and nDCG@k is then 1 / log2(1 + rank).
        """
        metrics = {}
        for k in CUTOFFS:
            for name, worth in (("recall", np.ones(k)), ("ndcg", 1 / np.log2(np.arange(2, k + 2)))):
                metrics[f"{name}@{k}"] = self.earned(worth)
        return metrics

    def earned(self, worth: Array) -> Array:
        """What each target earns, given what each of the first ranks is worth."""
        total = np.concatenate([[0], np.cumsum(worth)])
        earned: Array = total[self.last.clip(max=len(worth))] - total[self.above.clip(max=len(worth))]
        return earned / (self.last - self.above)


def cases_per_call(items: int) -> int:
    return int(np.clip(SCORES_PER_CALL // items, FEWEST_PER_CALL, CASES_PER_CALL))


def rank_targets(ranker: Ranker, cases: Cases, items: int, catalogue: Array | None) -> tuple[Ranks, Array]:
    """Each target's rank among `items`, or among those of `catalogue`; and the scores of what was shown.

    Several processes share the cases.
    """
    counts = np.zeros((2, len(cases)), np.int64)
    shown = np.zeros(len(cases.shown.values), np.float32)
    for rows in distributed.mine(split_by_cost(np.ones(len(cases), np.int64), cases_per_call(items))):
        block = cases.take(rows)
        scores = ranker(block)
        slots = slice(cases.shown.offsets[rows[0]], cases.shown.offsets[rows[-1] + 1])
        shown[slots] = scores[block.shown.rows, block.shown.values]
        own = scores[np.arange(len(rows)), block.targets.values]
        excluded = block.builder.excluded(block.at)
        scores[excluded.rows, excluded.values] = -np.inf
        scores[np.arange(len(rows)), block.targets.values] = own
        # Counting row by row is several times as quick as counting along an axis.
        for case, row, score in zip(
            rows, scores if catalogue is None else scores[:, catalogue], own, strict=True
        ):
            counts[:, case] = np.count_nonzero(row > score), np.count_nonzero(row >= score)
    above, last = distributed.summed(torch.from_numpy(counts)).numpy()
    return Ranks(above, last), distributed.summed(torch.from_numpy(shown)).numpy()
