"""Interaction modules, which score a user's vectors against a candidate."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu


class Interaction(nn.Module, ABC):
    """Scores each of S candidates against its user's K vectors.

    A subclass's constructor may name `width` and `vectors`, which is K, beside its own settings.
    """

    pointwise = (
        True  # a ranking model predicts each label; a matching model picks the click from its negatives
    )
    is_dot_product = False
    takes_several_vectors = False
    scores_all_pairs = False  # whether it has `all_pairs`

    @abstractmethod
    def forward(self, users: Tensor, candidates: Tensor) -> Tensor:
        """From `[S, K, D]` and `[S, D]` to `[S]`."""

    def all_pairs(self, users: Tensor, items: Tensor) -> Tensor:
        """From `[B, K, D]` and `[N, D]` to `[B, N]`."""
        raise NotImplementedError


class Dot(Interaction):
    """The dot product of the user's vector and the candidate's."""

    pointwise = False
    is_dot_product = True

    def forward(self, users: Tensor, candidates: Tensor) -> Tensor:
        return (users[:, 0] * candidates).sum(dim=1)


class TargetAware(Interaction):
    """MINER-weighted: each interest's score, weighted by attention from the candidate."""

    pointwise = False
    takes_several_vectors = True
    scores_all_pairs = True

    def __init__(self, *, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(width, width, bias=False)

    def forward(self, users: Tensor, candidates: Tensor) -> Tensor:
        return self.all_pairs(users, candidates[:, None])[:, 0]

    def all_pairs(self, users: Tensor, items: Tensor) -> Tensor:
        """From `[B, K, D]`, and `[N, D]` or `[B, N, D]`, to `[B, N]`."""
        logits, scores = (torch.cat([gelu(self.key(users)), users], dim=1) @ items.mT).chunk(2, dim=1)
        return (logits.softmax(dim=1) * scores).sum(dim=1)


def deep(inputs: int, width: int) -> nn.Sequential:
    """From `inputs` to `2 * width` features."""
    return nn.Sequential(
        nn.Linear(inputs, 4 * width), nn.PReLU(), nn.Linear(4 * width, 2 * width), nn.PReLU()
    )


class Deep(Interaction):
    """A multi-layer perceptron on the concatenation, as in DIN and BST."""

    takes_several_vectors = True

    def __init__(self, *, vectors: int, width: int) -> None:
        super().__init__()
        self.layers = deep((vectors + 1) * width, width).append(nn.Linear(2 * width, 1))

    def forward(self, users: Tensor, candidates: Tensor) -> Tensor:
        return self.layers(torch.cat([users.flatten(1), candidates], dim=1))[:, 0]


class DeepAndCross(Interaction):
    """DCN (Wang et al. 2017): cross layers beside a deep network."""

    def __init__(self, *, width: int, depth: int = 3) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.randn(depth, 2 * width) / (2 * width) ** 0.5)
        self.biases = nn.Parameter(torch.zeros(depth, 2 * width))
        self.deep = deep(2 * width, width)
        self.output = nn.Linear(4 * width, 1)

    def forward(self, users: Tensor, candidates: Tensor) -> Tensor:
        crossed = features = torch.cat([users[:, 0], candidates], dim=1)
        for weight, bias in zip(self.weights, self.biases, strict=True):
            crossed = features * (crossed @ weight)[:, None] + bias + crossed
        return self.output(torch.cat([crossed, self.deep(features)], dim=1))[:, 0]


class InnerProduct(Interaction):
    """IPNN (Qu et al. 2016): a deep network on the two fields and their inner products."""

    def __init__(self, *, width: int) -> None:
        super().__init__()
        self.layers = deep(2 * width + 4, width).append(nn.Linear(2 * width, 1))

    def forward(self, users: Tensor, candidates: Tensor) -> Tensor:
        fields = torch.stack([users[:, 0], candidates], dim=1)
        return self.layers(torch.cat([fields.flatten(1), (fields @ fields.mT).flatten(1)], dim=1))[:, 0]
