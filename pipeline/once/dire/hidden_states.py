"""Items → the language model's last hidden states: the cached ones, through the tuned layers."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from once.arrays.ragged import Array, split_by_cost
from once.dire.packing import Packing
from once.dire.states import States
from once.models.bags import Bags
from once.runtime import distributed, environment
from once.runtime.device import Compute, to_device

if TYPE_CHECKING:  # transformers takes seconds to load, and a frozen encoder needs none of it
    from once.dire.tuning import TopLayers

# How many values a tuned layer keeps for the backward pass, for each token and each channel of its width.
ACTIVATIONS = {"lora": 16, "full": 24}
CPU_GB = 2
Pool = Callable[[Tensor, Bags], Tensor]


class HiddenStates(nn.Module):
    """The language model's last hidden states for any items: the cached ones, through the tuned layers.

    Items go through `top` in chunks. The first `kept_tokens` of a call keep their activations; the rest are
    computed again in the backward pass, which gives the same gradient. So no batch size sets the memory.
    """

    def __init__(self, *, states: States, top: "TopLayers | None", skipped: Array, compute: Compute) -> None:
        """`skipped` is how many tokens at each item's start are left out of the pooling."""
        super().__init__()
        self.states = states
        self.top = top
        self.skipped = skipped
        self.compute = compute
        weights = sum(each.nbytes for each in self.parameters() if each.requires_grad)
        # Still to come: gradients, Adam's two moments, the best weights, and a mean state for each item.
        spare = compute.free_bytes() - 4 * weights - 4 * len(states.paths) * states.width
        # The kept chunks, the one that is computed again, and all else get a third each.
        default = max(0, spare) / 3e9 if compute.device.type == "cuda" else CPU_GB
        memory = 1e9 * environment.ACTIVATIONS_GB.number(default)
        kept = 0 if top is None else len(top.layers) * ACTIVATIONS["lora" if top.has_lora else "full"]
        token = states.width * compute.dtype.itemsize * (4 + kept)
        self.chunk_tokens = min(compute.chunk_tokens(states.width), max(256, int(memory / token)))
        self.kept_tokens = int(memory / token)

    def forward(self, items: Array, pool: Pool) -> Tensor:
        """One vector for each item, which `pool` makes from `[nodes, width]` and the item's nodes."""
        paths = self.states.paths
        order = np.argsort(paths.values[paths.offsets[items + 1] - 1])  # trie order: a chunk then shares most
        vectors = distributed.spread(lambda part: self._in_chunks(part, pool), items[order])
        return vectors.index_select(0, to_device(np.argsort(order), self.compute.device))

    def last_states(self, items: Array) -> tuple[Tensor, Bags]:
        """The states of the items' distinct nodes, and each item's pooled nodes as rows of them."""
        device = self.compute.device
        packing = Packing.build(self.states.paths.take(items), causal=self.states.causal, device=device)
        states = self.states.gather(packing.nodes, device)
        rows = packing.paths
        pooled = rows.where(rows.columns >= self.skipped[items][rows.rows])
        last = states.float() if self.top is None else self.top(states.to(self.compute.dtype), packing)
        return last, Bags.of(pooled, device)

    def _in_chunks(self, items: Array, pool: Pool) -> Tensor:
        def encode(chunk: Array, _: Tensor) -> Tensor:
            with self.compute.autocast():
                return pool(*self.last_states(chunk))

        lengths = self.states.paths.lengths[items]
        tokens = np.cumsum(lengths)
        vectors = []
        # This argument tells `checkpoint` which device's dropout state to restore.
        marker = torch.empty(0, device=self.compute.device)
        for run in split_by_cost(lengths, self.chunk_tokens):
            if torch.is_grad_enabled() and tokens[run[-1]] > self.kept_tokens:
                vectors.append(checkpoint(encode, items[run], marker, use_reentrant=False))
            else:
                vectors.append(encode(items[run], marker))
        return torch.cat(vectors)
