"""Interaction modules. Each scores `[S, K, D]` user vectors against `[S, D]` candidates."""

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu

CROSS_LAYERS = 3


class Interaction(nn.Module):
    # A ranking model learns to predict each label; a matching model, to pick the click from its negatives.
    pointwise = True


class Dot(Interaction):
    pointwise = False

    def forward(self, users: Tensor, candidates: Tensor) -> Tensor:
        return (users[:, 0] * candidates).sum(dim=1)


class TargetAware(Interaction):
    """MINER-weighted: each interest's score, weighted by attention from the candidate."""

    pointwise = False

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

    def __init__(self, *, vectors: int, width: int) -> None:
        super().__init__()
        self.layers = deep((vectors + 1) * width, width).append(nn.Linear(2 * width, 1))

    def forward(self, users: Tensor, candidates: Tensor) -> Tensor:
        return self.layers(torch.cat([users.flatten(1), candidates], dim=1))[:, 0]


class DeepAndCross(Interaction):
    """DCN (Wang et al. 2017): cross layers beside a deep network."""

    def __init__(self, *, width: int) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.randn(CROSS_LAYERS, 2 * width) / (2 * width) ** 0.5)
        self.biases = nn.Parameter(torch.zeros(CROSS_LAYERS, 2 * width))
        self.deep, self.output = deep(2 * width, width), nn.Linear(4 * width, 1)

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
