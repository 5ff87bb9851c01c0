"""A content encoder that reads nothing, by which to measure what text adds."""

import torch
from torch import Tensor, nn

from once.arrays.ragged import Array
from once.encoders.base import ContentEncoder
from once.models.dropout import Dropout


class NoText(ContentEncoder):
    """Gives every item the same vector, so that only the items' own vectors tell them apart.

    In training, dropout makes the items differ a little. Else their cosines would start with no gradient.
    """

    def __init__(self, *, width: int, dropout: float) -> None:
        super().__init__()
        self.vector = nn.Parameter(torch.randn(1, width) / width**0.5)
        self.dropout = Dropout(dropout)

    def forward(self, items: Array, targets: Array | None = None) -> Tensor:
        return self.dropout(self.vector.repeat(len(items), 1))
