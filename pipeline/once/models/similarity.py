"""A recommender that works before any training, for a model to add to."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from once.models.bags import Bags


class Similarity(nn.Module):
    """The cosine between an item and the mean of a history, over a temperature.

    Training can make recent clicks weigh more, and some kinds of item appeal to everyone.
    """

    def __init__(self, *, width: int, temperature: float) -> None:
        super().__init__()
        self.temperature = temperature
        self.appeal = nn.Parameter(torch.zeros(width))
        self.gate = nn.Parameter(torch.zeros(()))  # how much the model adds
        self.forgetting = nn.Parameter(torch.zeros(()))  # the n-th newest click weighs n ** -forgetting

    def taste(self, table: Tensor, history: Bags) -> Tensor:
        """`[B, D]`."""
        return normalize(history.weighted_sum(table, (-self.forgetting * history.later.log1p()).exp()))

    def add(self, scores: Tensor, own: Tensor) -> Tensor:
        """A model's `own` scores are bounded, or with item ids it would learn its data by heart."""
        return scores + self.gate * own.tanh()
