"""The word-level content encoder, learnt from scratch or started from pretrained word vectors."""

from collections.abc import Callable, Mapping

import numpy as np
import torch
from torch import Tensor, nn

from once.arrays.numbering import distinct, positions
from once.arrays.ragged import Array, Ragged
from once.data.schema import LABEL_FIELDS
from once.models.bags import AdditiveAttention, Bags
from once.models.dropout import Dropout
from once.runtime import distributed
from once.runtime.device import to_device


class Label(nn.Module):
    """A category's embedding through a dense layer."""

    def __init__(self, *, width: int) -> None:
        super().__init__()
        self.dense = nn.Linear(width, width)

    def forward(self, table: Tensor, bags: Bags) -> Tensor:
        return self.dense(bags.mean(table)).relu() * ~bags.empty[:, None]


class WordEncoder(nn.Module):
    """One view for each field. NAML attends over the views that an item has; LSTUR concatenates them."""

    def __init__(
        self,
        *,
        fields: Mapping[str, Ragged],
        text_view: Callable[[], nn.Module],
        concatenate: bool,
        vocabulary: int,
        word_width: int,
        width: int,
        dropout: float,
        device: torch.device,
    ) -> None:
        super().__init__()
        self.fields, self.dropout, self.device = fields, Dropout(dropout), device
        self.embedding = nn.Embedding(vocabulary, word_width)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.resize = nn.Identity() if word_width == width else nn.Linear(word_width, width, bias=False)
        self.views = nn.ModuleList(
            Label(width=width) if name in LABEL_FIELDS else text_view() for name in fields
        )
        self.merge = nn.Linear(len(fields) * width, width) if concatenate else AdditiveAttention(width=width)

    @torch.no_grad()
    def start_from(self, vectors: Tensor) -> None:
        """`vectors` has a row for each word, which is NaN where the word has none."""
        known = vectors[:, :1].isfinite()
        nn.init.normal_(self.embedding.weight, std=float(vectors[known[:, 0]].square().mean().sqrt()))
        self.embedding.weight.copy_(torch.where(known, vectors, self.embedding.weight))

    def forward(self, items: Array, targets: Array | None = None) -> Tensor:
        return distributed.spread(self._encode, items)

    def _encode(self, items: Array) -> Tensor:
        """Each distinct word is looked up, dropped out and projected once."""
        device, words = self.device, [field.take(items) for field in self.fields.values()]
        used = distinct(*(field.values for field in words))
        table = self.resize(self.dropout(self.embedding.weight.index_select(0, to_device(used, device))))
        views = [
            view(table, Bags.of(field.with_values(positions(field.values, used)), device))
            for view, field in zip(self.views, words, strict=True)
        ]
        if isinstance(self.merge, nn.Linear):
            return self.merge(torch.cat(views, dim=1))
        present = np.stack([field.lengths > 0 for field in words], axis=1)
        rows = np.arange(present.size).reshape(len(words), len(items)).T
        return self.merge(
            torch.cat(views), Bags.of(Ragged.from_lengths(rows[present], present.sum(1)), device)
        )
