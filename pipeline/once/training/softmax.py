"""Softmax cross-entropy against many shared negatives, and the sampling of those negatives."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from once.arrays.ragged import Array, Ragged
from once.runtime.device import to_device

CPU_LOGITS = 1 << 18  # at once, which a core's cache holds
GPU_LOGITS = 1 << 26
MASKED = -1e4


@dataclass(frozen=True)
class Negatives:
    """Distinct items that stand for a catalogue, and the log of how many items each one stands for."""

    items: Array  # ascending
    log_weights: Array

    def columns(self, rows: Ragged) -> tuple[Array, Array]:
        """The slots of `rows` that hold one of these items, and which one each holds."""
        found = np.searchsorted(self.items, rows.values).clip(max=len(self.items) - 1)
        slots = np.flatnonzero(self.items[found] == rows.values)
        return slots, found[slots]


class NegativeSampler:
    """Draws `samples` items by the square root of their frequency, or takes all if they are no more.

    The weights make a sum over the draws an unbiased estimate of the sum over all items (the log-Q correction
    of Bengio and Senécal 2008), so a model learns the same popularity as under the full softmax.
    """

    def __init__(self, chosen: Array, samples: int) -> None:
        frequency = np.bincount(chosen)
        self.samples = samples
        self.items = np.flatnonzero(frequency)
        roots = np.sqrt(frequency[self.items])
        self.chances = roots / roots.sum()
        self.cumulative = np.cumsum(self.chances)

    def draw(self, rng: np.random.Generator) -> Negatives:
        if len(self.items) <= self.samples:
            return Negatives(self.items, np.zeros(len(self.items)))
        strata = (np.arange(self.samples) + rng.random(self.samples)) / self.samples
        drawn = np.searchsorted(self.cumulative, strata).clip(max=len(self.items) - 1)
        rows, counts = np.unique(drawn, return_counts=True)
        return Negatives(self.items[rows], np.log(counts / (self.samples * self.chances[rows])))


def softmax_loss(
    queries: Tensor, targets: Tensor, negatives: Tensor, log_weights: Array, masked: Ragged
) -> Tensor:
    """The summed cross-entropy of `[T, D]` queries, each picking its target among `[M, D]` negatives.

    `masked` lists, for each query, the negatives that do not compete with its target.
    """
    bias = to_device(log_weights, queries.device)
    return _ChunkedSoftmax.apply(queries, negatives, (queries * targets).sum(dim=1), bias, masked)  # type: ignore[no-any-return,unused-ignore]


class _ChunkedSoftmax(torch.autograd.Function):
    """Works out the gradients with the loss, a few rows at a time, so that no `[T, M]` matrix is kept."""

    @staticmethod
    def forward(
        ctx: Any, queries: Tensor, negatives: Tensor, own: Tensor, bias: Tensor, masked: Ragged
    ) -> Tensor:
        # The last column is the target's.
        keys = torch.nn.functional.pad(negatives, (0, 0, 0, 1))
        bias = torch.nn.functional.pad(bias, (0, 1))
        size = max(64, (CPU_LOGITS if queries.is_cpu else GPU_LOGITS) // len(keys))
        cells = to_device(masked.rows % size * len(keys) + masked.values, queries.device)
        buffer = queries.new_empty(min(size, len(queries)), len(keys))
        to_queries = torch.empty_like(queries)
        to_keys = torch.zeros_like(keys)
        chance = torch.empty_like(own)
        for start in range(0, len(queries), size):
            stop = min(start + size, len(queries))
            logits = torch.addmm(bias, queries[start:stop], keys.T, out=buffer[: stop - start])
            logits.view(-1).index_fill_(0, cells[masked.offsets[start] : masked.offsets[stop]], MASKED)
            logits[:, -1] = own[start:stop]
            chances = torch.softmax(logits, dim=1, out=logits)
            chance[start:stop] = chances[:, -1]
            torch.mm(chances, keys, out=to_queries[start:stop])
            to_keys.addmm_(chances.T, queries[start:stop])
        ctx.save_for_backward(to_queries, to_keys[:-1], chance - 1)
        return -chance.clamp(min=1e-30).log().sum()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * part for part in ctx.saved_tensors), None, None
