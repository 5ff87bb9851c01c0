"""DIRE's content encoders: an item's last hidden states, projected and fused into one vector."""

from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor, nn

from once.arrays.ragged import Array
from once.dire.reader import HiddenStates
from once.models.bags import AdditiveAttention, Bags
from once.runtime.device import to_device

MEASURED_ITEMS, MEASURED_TOKENS_OF = 4096, 256  # items behind the principal axes, and the channels' scales
SPREAD = 0.6  # of a standardised item vector's entries


def mean_state(states: Tensor, nodes: Bags) -> Tensor:
    return nodes.mean(states.float())


@torch.no_grad()
def measure_channels(reader: HiddenStates, items: Array) -> tuple[Tensor, Tensor]:
    """The mean of each channel of the last hidden states, and one over its spread, on some of `items`.

    An LLM's states share a large mean and a few huge channels, which drown what tells items apart.
    """
    with reader.compute.autocast():
        states, nodes = reader.last_states(_some(items, MEASURED_TOKENS_OF))
    tokens = states.float().index_select(0, nodes.index)
    scale = 1 / (tokens.std(dim=0) + 1e-6) if len(tokens) > 1 else tokens.new_ones(tokens.shape[1])
    return reader(_some(items, MEASURED_ITEMS), mean_state), scale


class DireEncoder(nn.Module, ABC):
    mean: Tensor
    scale: Tensor

    def __init__(self, *, reader: HiddenStates, width: int, standardized: bool) -> None:
        super().__init__()
        self.reader, self.projection = reader, nn.Linear(reader.states.width, width)
        self.standardized = standardized
        self.register_buffer("mean", torch.zeros(reader.states.width))
        self.register_buffer("scale", torch.ones(reader.states.width))

    @abstractmethod
    def forward(self, items: Array, targets: Array | None = None) -> Tensor:
        """`[N, D]`. A training step also says which of `items` are candidates."""

    @torch.no_grad()
    def standardize(self, items: Array) -> None:
        """Centre and scale the states, and start the projection on the principal axes of `items`."""
        self.eval()
        vectors, self.scale = measure_channels(self.reader, items)
        self.mean = vectors.mean(dim=0)
        centred = ((vectors - self.mean) * self.scale).cpu()
        axes = torch.linalg.svd(centred, full_matrices=False).Vh[: self.projection.out_features]
        self.projection.weight[: len(axes)] = axes * SPREAD / ((centred @ axes.T).std() + 1e-6)
        nn.init.zeros_(self.projection.bias)

    def project(self, states: Tensor) -> Tensor:
        """Equation 3."""
        return self.projection((states - self.mean) * self.scale if self.standardized else states)


class AttentionFusion(DireEncoder):
    """The paper's: each token is projected, and additive attention pools them (equation 4)."""

    def __init__(self, *, reader: HiddenStates, width: int, standardized: bool) -> None:
        super().__init__(reader=reader, width=width, standardized=standardized)
        self.fusion = AdditiveAttention(width=width)

    def forward(self, items: Array, targets: Array | None = None) -> Tensor:
        return self.reader(items, lambda states, nodes: self.fusion(self.project(states), nodes))


class MeanFusion(DireEncoder):
    """The mean state is projected. It is remembered, so that a step seldom runs the language model.

    With no tuned layer, an item is read once. With some, a step reads its candidates, and takes the items
    of its histories as they were last read, which is at most an epoch ago.
    """

    memory: Tensor

    def __init__(self, *, reader: HiddenStates, width: int, standardized: bool) -> None:
        super().__init__(reader=reader, width=width, standardized=standardized)
        shape, tuned = (len(reader.states.paths), reader.states.width), reader.top is not None
        self.register_buffer("memory", torch.zeros(shape), persistent=tuned)
        self._read = np.zeros(shape[0], bool)

    def forward(self, items: Array, targets: Array | None = None) -> Tensor:
        if self.reader.top is None:
            fresh, self._read[items] = items[~self._read[items]], True
        else:
            fresh = items if targets is None else targets
        device = self.memory.device
        states = self.memory.index_select(0, to_device(items, device))
        if len(fresh):
            read = self.reader(fresh, mean_state)
            self.memory.index_copy_(0, to_device(fresh, device), read.detach())
            states = states.index_copy(0, to_device(np.searchsorted(items, fresh), device), read)
        return self.project(states)


def _some(items: Array, most: int) -> Array:
    return items[:: -(-len(items) // most)]
