"""Attention for generating many replies at once behind one shared prefix, with no padded linear work.

Axes: n tokens in this step, R replies, K key heads, G query heads to a key head, T tokens of a reply's
own, P tokens of the prefix, D a head's width.
"""

from typing import Any

import torch
from torch import Tensor, nn

from once.arrays.ragged import Array, Ragged


class Decoding:
    """The key-value cache of a batch of replies. Their shared prefix is stored, and read, once for all."""

    def __init__(
        self, *, replies: int, capacity: int, prefix: "Decoding | None", device: torch.device
    ) -> None:
        self.replies = replies
        self.capacity = capacity
        self.prefix = prefix
        self.device = device
        self.start = prefix.capacity if prefix else 0
        self.memory: dict[nn.Module, tuple[Tensor, Tensor]] = {}  # each [R, K, T, D]

    def feed(self, tokens: Ragged, seen: Array) -> dict[str, Any]:
        """The model's inputs for `tokens`, which follow the `seen` tokens of each reply."""
        own = seen[tokens.rows] + tokens.columns
        self.rows, self.columns, self.own, ids = (
            torch.tensor(part, dtype=torch.long, device=self.device)
            for part in (tokens.rows, tokens.columns, own, tokens.values)
        )
        self.most = int(tokens.lengths.max())
        self.reach = int(own.max()) + 1
        self.future = (torch.arange(self.reach, device=self.device) > self.own[:, None])[:, None, None]
        return {"input_ids": ids[None], "position_ids": self.start + self.own[None], "layout": self}

    def attend(self, module: nn.Module, query: Tensor, key: Tensor, value: Tensor, **options: Any) -> Tensor:
        _, heads, _, width = key.shape
        if module not in self.memory:
            shape = (self.replies, heads, self.capacity, width)
            self.memory[module] = key.new_zeros(shape), value.new_zeros(shape)
        keys, values = (held[:, :, : self.reach] for held in self.memory[module])
        keys[self.rows, :, self.own] = key[0].transpose(0, 1)
        values[self.rows, :, self.own] = value[0].transpose(0, 1)

        query = query[0].transpose(0, 1).unflatten(1, (heads, -1)) * options["scaling"]  # [n, K, G, D]
        logits = self._each(query, keys.mT).masked_fill(self.future, -torch.inf)
        if self.prefix is None:
            output = self._each(logits.softmax(-1), values)
        else:
            shared_keys, shared_values = (held[0] for held in self.prefix.memory[module])
            logits = torch.cat([logits, torch.einsum("nkgd,kpd->nkgp", query, shared_keys)], dim=-1)
            own, shared = logits.softmax(-1).split([self.reach, self.start], dim=-1)
            output = self._each(own, values) + torch.einsum("nkgp,kpd->nkgd", shared, shared_values)
        return output.flatten(1, 2)[None]

    def _each(self, tokens: Tensor, matrices: Tensor) -> Tensor:
        """Multiply `[n, K, G, a]` by the `[R, K, a, b]` of each token's own reply."""
        _, heads, group, size = tokens.shape
        padded = tokens.new_zeros(self.replies, heads, self.most, group, size)
        padded[self.rows, :, self.columns] = tokens
        product = padded.flatten(2, 3) @ matrices
        return product.unflatten(2, (self.most, group))[self.rows, :, self.columns]
