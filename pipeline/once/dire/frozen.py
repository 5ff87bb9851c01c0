"""Take a trie of tokens through the frozen layers, one layer's weights at a time."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from once.arrays.ragged import split_by_cost
from once.dire.backbone import Backbone
from once.dire.packing import Packing
from once.dire.trie import Trie
from once.errors import OnceError

PROBES = 2  # sequences of each trie that also go through the library's own attention
FLOAT32_CPU_TOKENS = 2048  # in one pass through a layer; more would leave the CPU's cache
WORKING_BYTES = 8 << 30  # of a GPU, left for the states and activations


class FrozenLayers:
    """The embedding and the lowest `depth` layers of a language model.

    A GPU keeps as many layers as it has room for. The others are read from disk again for each trie.
    """

    def __init__(self, backbone: Backbone, *, depth: int) -> None:
        self._backbone = backbone
        self._depth = depth
        self._kept: dict[int, nn.Module] = {}

    def states(self, trie: Trie, *, advance: Callable[[int], object]) -> Tensor:
        """`[nodes, width]` on the CPU. If every layer is frozen, the model's final norm is applied too.

        After each layer, `advance` is called with that layer's share of the nodes.
        """
        backbone = self._backbone
        device = backbone.compute.device
        budget = backbone.compute.chunk_tokens(backbone.architecture.width)
        if device.type == "cpu" and backbone.compute.dtype == torch.float32:
            budget = min(budget, FLOAT32_CPU_TOKENS)
        chunks = [
            Packing.build(trie.paths.take(run), causal=backbone.family.causal, device=device)
            for run in split_by_cost(trie.paths.lengths, budget)
        ]
        rows = [torch.as_tensor(chunk.nodes, device=device) for chunk in chunks]
        positions = torch.empty(1, len(trie.tokens), dtype=torch.int64, device=device)
        for chunk, nodes in zip(chunks, rows, strict=True):
            positions[:, nodes] = chunk.positions
        states = backbone.embed(torch.as_tensor(trie.tokens[None], device=device).long(), positions)[0]
        for number in range(self._depth):
            layer = self._layer(number)
            after = torch.empty_like(states)
            for chunk, nodes in zip(chunks, rows, strict=True):
                output = backbone.run(layer, states.index_select(0, nodes)[None], chunk.positions, chunk)
                after.index_copy_(0, nodes, output[0])
            self._check(number, layer, trie, before=states, after=after)
            states = after
            del layer  # before the next one takes its memory
            advance(len(states) * (number + 1) // self._depth - len(states) * number // self._depth)
        if self._depth == backbone.architecture.depth:
            states = backbone.final_norm()(states)
        return states.cpu()

    def _layer(self, number: int) -> nn.Module:
        if number not in self._kept and self._backbone.compute.free_bytes() > WORKING_BYTES:
            self._kept[number] = self._backbone.layer(number)
        return self._kept.get(number) or self._backbone.layer(number)

    def _check(self, number: int, layer: nn.Module, trie: Trie, *, before: Tensor, after: Tensor) -> None:
        """Stop unless the layer's output is finite, and agrees with the library's own attention."""
        folder = self._backbone.folder
        if not after.sum().isfinite():
            raise OnceError(f"Layer {number} of {folder} gave states that are not finite.")
        if len(trie.paths) <= PROBES:  # as for a typed title, whose time the probes would triple
            return
        tolerance = 1e-3 if after.dtype == torch.float32 else 0.1
        for probe in np.linspace(0, len(trie.paths) - 1, PROBES, dtype=int):
            path = torch.as_tensor(trie.paths[probe], device=after.device)
            positions = torch.arange(len(path), device=after.device)[None]
            plain = self._backbone.run(layer, before[path][None], positions, None)[0].float()
            error = float(((after[path] - plain).norm(dim=1) / (plain.norm(dim=1) + 1e-6)).mean())
            if error > tolerance:
                raise OnceError(
                    f"The packed path differs from the plain one by {error:.1%} at layer {number} of "
                    f"{folder}. This model cannot be cached correctly; please report it."
                )
