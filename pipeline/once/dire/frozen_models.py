"""What a cache holds of an item: a language model's states of its tokens, or one vector pooled from them."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from once.arrays.ragged import Ragged
from once.dire.backbone import Backbone
from once.dire.frozen import FrozenLayers
from once.dire.states import one_node_each
from once.dire.stored_states import StoredStates
from once.dire.trie import Trie
from once.errors import OnceError
from once.runtime.device import Compute

Advance = Callable[[int], object]


def sequences_of(tokens: pa.Table) -> Ragged:
    return Ragged.from_arrow(tokens["tokens"])


class FrozenModel(ABC):
    """The part of a language model that does not learn."""

    compute: Compute
    width: int
    dtype: torch.dtype  # of the states that it gives
    causal = False  # whether items with a common prefix share its nodes
    pooled = False  # whether an item is one node
    longest: int | None = None  # tokens that an item may have

    @abstractmethod
    def read(self, tokens: pa.Table, advance: Advance) -> tuple[Tensor, Ragged]:
        """`[nodes, width]` on the CPU, and the nodes of each row. `advance` is told of the tokens done."""

    def check_lengths(self, tokens: pa.Table) -> None:
        longest = sequences_of(tokens).lengths.max(initial=0)
        if self.longest and longest > self.longest:
            raise OnceError(
                f"An item has {longest} tokens, but this encoder attends to {self.longest} at most. "
                "Lower the limits in overrides.dataset.fields."
            )


class LowerLayers(FrozenModel):
    """The embedding and the lowest `depth` layers, on the packed path."""

    def __init__(self, backbone: Backbone, *, depth: int, dtype: torch.dtype) -> None:
        self.compute = backbone.compute
        self.width = backbone.architecture.width
        self.dtype = dtype
        self.causal = backbone.family.causal
        self.longest = backbone.architecture.longest
        self._layers = FrozenLayers(backbone, depth=depth)

    def read(self, tokens: pa.Table, advance: Advance) -> tuple[Tensor, Ragged]:
        trie = Trie.build(sequences_of(tokens), causal=self.causal)
        states = self._layers.states(trie, advance=advance)
        return states.to(self.dtype), trie.paths.take(np.argsort(trie.order))


class MeanOfTokens(FrozenModel):
    """The mean of the last states of an item's own tokens, which are those after the opening."""

    dtype = torch.float32
    pooled = True

    def __init__(self, model: FrozenModel, stored: StoredStates | None = None) -> None:
        """`stored` has states that `model` gave earlier, which need only be pooled."""
        self.compute = model.compute
        self.width = model.width
        self.causal = model.causal
        self.longest = model.longest
        self._model = model
        self._stored = stored

    def read(self, tokens: pa.Table, advance: Advance) -> tuple[Tensor, Ragged]:
        found = self._stored.find(sequences_of(tokens)) if self._stored else {}
        if new := [row for row in range(len(tokens)) if row not in found]:
            states, paths = self._model.read(tokens.take(new), advance)
            found |= {row: states[paths[n]] for n, row in enumerate(new)}
        own = (found[row][opening:].float() for row, opening in enumerate(tokens["opening"].to_pylist()))
        vectors = [states.sum(dim=0) / max(len(states), 1) for states in own]
        return torch.stack(vectors), one_node_each(len(tokens))
