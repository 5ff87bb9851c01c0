"""DIRE's content encoders: an item's last hidden states, projected and fused into one vector."""

import numpy as np
import torch
from torch import Tensor, nn

from once.arrays.ragged import Array
from once.dire.hidden_states import HiddenStates
from once.encoders.base import ContentEncoder
from once.models.bags import AdditiveAttention, Bags
from once.runtime.device import to_device

MEASURED_ITEMS = 4096  # behind the principal axes
MEASURED_TOKENS_OF = 256  # items behind the channels' scales
SPREAD = 0.6  # of a standardised item vector's entries
WHITENED_AXES = 2  # for each channel of the model's width
LEAST_SPREAD = 0.1  # of the channels' mean spread, since one may be constant among the measured items
LEAST_SINGULAR = 0.02  # of the largest singular value, so that whitening blows up no noise


def mean_state(states: Tensor, nodes: Bags) -> Tensor:
    return nodes.mean(states.float())


@torch.no_grad()
def measure_channels(hidden_states: HiddenStates, items: Array) -> tuple[Tensor, Tensor]:
    """The mean of each channel of the last hidden states, and one over its spread, on some of `items`.

    An LLM's states share a large mean and a few huge channels, which drown what tells items apart.
    """
    with hidden_states.compute.autocast():
        states, nodes = hidden_states.last_states(_some(items, MEASURED_TOKENS_OF))
    tokens = states.float().index_select(0, nodes.index)
    spread = tokens.std(dim=0) if len(tokens) > 1 else tokens.new_ones(tokens.shape[1])
    scale = 1 / (spread.clamp(min=LEAST_SPREAD * spread.mean()) + 1e-6)
    return hidden_states(_some(items, MEASURED_ITEMS), mean_state), scale


class DireEncoder(ContentEncoder):
    """Projects a language model's last hidden states to the model's width (equation 3).

    With `standardize`, the states are centred and scaled, and the projection starts on their principal axes.
    With `whiten` too, it learns only from the leading axes, each over the square root of its singular value.
    """

    mean: Tensor
    scale: Tensor
    axes: Tensor | None

    def __init__(
        self, *, hidden_states: HiddenStates, width: int, standardize: bool, whiten: bool = False
    ) -> None:
        super().__init__()
        self.hidden_states = hidden_states
        self.standardize = standardize
        channels = hidden_states.states.width
        axes = torch.zeros(min(channels, WHITENED_AXES * width), channels) if standardize and whiten else None
        self.projection = nn.Linear(channels if axes is None else len(axes), width)
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("scale", torch.ones(channels))
        self.register_buffer("axes", axes)

    @torch.no_grad()
    def prepare(self, items: Array) -> None:
        if not self.standardize:
            return
        self.eval()
        vectors, self.scale = measure_channels(self.hidden_states, items)
        self.mean = vectors.mean(dim=0)
        centred = ((vectors - self.mean) * self.scale).cpu()
        _, singular, axes = torch.linalg.svd(centred, full_matrices=False)
        width = self.projection.out_features
        if self.axes is None:
            axes = axes[:width]
            self.projection.weight[: len(axes)] = axes * SPREAD / ((centred @ axes.T).std() + 1e-6)
        else:
            axes = (axes * (singular.clamp(min=LEAST_SINGULAR * singular[0]) + 1e-6).rsqrt()[:, None])[
                : len(self.axes)
            ]
            spread = ((centred @ axes[:width].T).square().sum(dim=1).mean() / width).sqrt()
            self.axes[: len(axes)] = axes / (spread + 1e-6)
            nn.init.eye_(self.projection.weight).mul_(SPREAD)
        nn.init.zeros_(self.projection.bias)

    def learning_rates(self) -> dict[str, list[Tensor]]:
        if (top := self.hidden_states.top) is None:
            return {}
        return {"lora_lr" if top.has_lora else "full_lr": list(top.parameters())}

    def project(self, states: Tensor) -> Tensor:
        """Equation 3."""
        if self.axes is not None:  # multiplying the matrices first is much the quicker
            weight = self.projection.weight @ (self.axes * self.scale)
            return nn.functional.linear(states - self.mean, weight, self.projection.bias)
        return self.projection((states - self.mean) * self.scale if self.standardize else states)


class AttentionFusion(DireEncoder):
    """The paper's content encoder: additive attention pools the projected states (equation 4)."""

    def __init__(self, *, hidden_states: HiddenStates, width: int, standardize: bool) -> None:
        super().__init__(hidden_states=hidden_states, width=width, standardize=standardize)
        self.fusion = AdditiveAttention(width=width)

    def forward(self, items: Array, targets: Array | None = None) -> Tensor:
        return self.hidden_states(items, lambda states, nodes: self.fusion(self.project(states), nodes))


class MeanFusion(DireEncoder):
    """Projects the mean of an item's states, and remembers it so that a step seldom runs the tuned layers.

    With no layer to tune, an item is read once. With some, a step reads its candidates, and takes the items
    of its histories as they were last read, which is at most an epoch ago.
    """

    memory: Tensor

    def __init__(
        self, *, hidden_states: HiddenStates, width: int, standardize: bool, whiten: bool = False
    ) -> None:
        super().__init__(hidden_states=hidden_states, width=width, standardize=standardize, whiten=whiten)
        self.tuning = hidden_states.top is not None
        shape = (len(hidden_states.states.paths), hidden_states.states.width)
        self.register_buffer("memory", torch.zeros(shape), persistent=hidden_states.top is not None)
        self._read = np.zeros(shape[0], bool)

    @property
    def item_buffers(self) -> tuple[str, ...]:
        return () if self.hidden_states.top is None else ("memory",)

    def set_tuning(self, tuning: bool) -> None:
        """While the layers are not being tuned, each item is read just once more."""
        self.tuning = tuning
        self._read[:] = False

    def forward(self, items: Array, targets: Array | None = None) -> Tensor:
        if not self.tuning:
            self.hidden_states.eval()
            fresh = items[~self._read[items]]
            self._read[fresh] = True
        else:
            fresh = items if targets is None else targets
        device = self.memory.device
        states = self.memory.index_select(0, to_device(items, device))
        if len(fresh):
            with torch.set_grad_enabled(self.tuning and torch.is_grad_enabled()):
                read = self.hidden_states(fresh, mean_state)
            self.memory.index_copy_(0, to_device(fresh, device), read.detach())
            states = states.index_copy(0, to_device(np.searchsorted(items, fresh), device), read)
        return self.project(states)


def _some(items: Array, most: int) -> Array:
    return items[:: -(-len(items) // most)]
