"""NAML's own content encoder (Wu et al. 2019), learnt from scratch."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from once.data.schema import LABEL_FIELDS
from once.models.bags import AdditiveAttention, Bags
from once.ragged import Array, Ragged


class TextView(nn.Module):
    """A convolution over three words, then attention over the words."""

    def __init__(self, *, width: int, dropout: float) -> None:
        super().__init__()
        self.convolution = nn.Linear(3 * width, width)
        self.dropout = nn.Dropout(dropout)
        self.attention = AdditiveAttention(width=width)

    def forward(self, embedding: nn.Embedding, words: Ragged) -> Tensor:
        device, slots = embedding.weight.device, np.arange(len(words.values))
        vectors = self.dropout(embedding(torch.tensor(words.values, device=device)))
        # Beyond either end of a text, the window reads an added row of zeros.
        before = np.where(words.columns == 0, len(slots), slots - 1)
        after = np.where(words.columns == words.lengths[words.rows] - 1, len(slots), slots + 1)
        windows = torch.as_tensor(np.stack([before, slots, after], axis=1).ravel(), device=device)
        context = nn.functional.pad(vectors, (0, 0, 0, 1)).index_select(0, windows)
        features = self.convolution(context.view(-1, self.convolution.in_features)).relu()
        return self.attention(self.dropout(features), Bags.of(words.with_values(slots), device))


class LabelView(nn.Module):
    """A category's embedding through a dense layer."""

    def __init__(self, *, width: int) -> None:
        super().__init__()
        self.dense = nn.Linear(width, width)

    def forward(self, embedding: nn.Embedding, words: Ragged) -> Tensor:
        return self.dense(Bags.of(words, embedding.weight.device).mean(embedding.weight)).relu()


class WordEncoder(nn.Module):
    """One view for each field, and attention over the views that an item has."""

    def __init__(self, *, fields: Mapping[str, Ragged], vocabulary: int, width: int, dropout: float) -> None:
        super().__init__()
        self.fields = fields
        self.embedding = nn.Embedding(vocabulary, width)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.views = nn.ModuleList(
            LabelView(width=width) if name in LABEL_FIELDS else TextView(width=width, dropout=dropout)
            for name in fields
        )
        self.attention = AdditiveAttention(width=width)

    def forward(self, items: Array) -> Tensor:
        words = [field.take(items) for field in self.fields.values()]
        views = torch.cat(
            [view(self.embedding, field).float() for view, field in zip(self.views, words, strict=True)]
        )
        present = np.stack([field.lengths > 0 for field in words], axis=1)
        rows = np.arange(len(views)).reshape(len(words), len(items)).T
        return self.attention(
            views, Bags.of(Ragged.from_lengths(rows[present], present.sum(1)), views.device)
        )
