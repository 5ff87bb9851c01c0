"""DIRE's content encoder: cached states, the tuned layers, projection and attention fusion."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from once.dire.packing import Packing
from once.dire.states import States
from once.models.bags import AdditiveAttention, Bags
from once.ragged import Array, Ragged, split_by_cost

MEASURED_ITEMS = 512


class DireEncoder(nn.Module):
    """Items go through `top` in chunks of `chunk_tokens`. The first `kept_tokens` of a call keep their
    activations; the rest are computed again in the backward pass, which gives the same gradient.
    """

    mean: Tensor
    scale: Tensor

    def __init__(
        self, *, states: States, top: nn.Module | None, width: int, chunk_tokens: int, kept_tokens: int
    ) -> None:
        super().__init__()
        self.states, self.top = states, top
        self.chunk_tokens, self.kept_tokens = chunk_tokens, kept_tokens
        self.projection = nn.Linear(states.width, width)
        self.fusion = AdditiveAttention(width=width)
        self.register_buffer("mean", torch.zeros(states.width))
        self.register_buffer("scale", torch.ones(states.width))
        self.unpooled = 0  # tokens at each item's start that the fusion leaves out

    @torch.no_grad()
    def standardize(self, items: Array) -> None:
        """Centre and scale each channel of the last hidden states, as measured on some of `items`.

        An LLM's states share a large mean and a few huge channels, which drown what tells items apart.
        So does the opening that all items share, which is no longer pooled.
        """
        self.eval()
        self.unpooled = self.states.opening
        states, rows = self.last_states(self.states.paths.take(items[:: -(-len(items) // MEASURED_ITEMS)]))
        pooled = states[rows.values[rows.columns >= self.unpooled]].float()
        if len(pooled) > 1:
            self.mean, self.scale = pooled.mean(dim=0), 1 / (pooled.std(dim=0) + 1e-6)
        nn.init.orthogonal_(self.projection.weight)
        nn.init.zeros_(self.projection.bias)

    def forward(self, items: Array) -> Tensor:
        paths = self.states.paths.take(items)
        order = np.argsort(paths.values[paths.offsets[1:] - 1])  # trie order, so that a chunk shares most
        vectors, tokens = [], 0
        for run in split_by_cost(paths.lengths[order], self.chunk_tokens):
            chunk = paths.take(order[run])
            tokens += len(chunk.values)
            if torch.is_grad_enabled() and tokens > self.kept_tokens:
                # The tensor argument tells `checkpoint` which device's dropout state to restore.
                vectors.append(checkpoint(self._encode, chunk, self.mean, use_reentrant=False))
            else:
                vectors.append(self._encode(chunk, self.mean))
        return torch.cat(vectors).index_select(0, torch.as_tensor(np.argsort(order), device=self.mean.device))

    def last_states(self, paths: Ragged) -> tuple[Tensor, Ragged]:
        """The distinct nodes' last hidden states, and each path as rows of those."""
        packing = Packing.build(paths, causal=self.states.causal, device=self.mean.device)
        states = self.states.gather(packing.nodes).to(self.mean.device).float()
        return states if self.top is None else self.top(states, packing), packing.paths

    def _encode(self, paths: Ragged, mean: Tensor) -> Tensor:
        states, rows = self.last_states(paths)
        projected = self.projection((states - mean) * self.scale)  # equation 3
        pooled = rows.where(rows.columns >= self.unpooled)
        return self.fusion(projected, Bags.of(pooled, mean.device))  # equation 4
