"""The word-level content encoder, learnt from scratch or started from pretrained word vectors."""

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from once.arrays.numbering import distinct, positions
from once.arrays.ragged import Array, Ragged
from once.data.schema import LABEL_FIELDS
from once.encoders.base import ContentEncoder
from once.models.bags import AdditiveAttention, Bags
from once.models.dropout import Dropout
from once.models.sequences import Convolution, Fastformer, Pooling, SelfAttention, Transformer
from once.runtime import distributed
from once.runtime.device import to_device

MIXERS = {
    "convolution": Convolution,
    "self_attention": SelfAttention,
    "fastformer": Fastformer,
    "transformer": Transformer,
}


class Label(nn.Module):
    """The view of a category: the mean of its words' vectors, through a dense layer."""

    def __init__(self, *, width: int) -> None:
        super().__init__()
        self.dense = nn.Linear(width, width)

    def forward(self, table: Tensor, bags: Bags) -> Tensor:
        return self.dense(bags.mean(table)).relu() * ~bags.empty[:, None]


class WordEncoder(ContentEncoder):
    """Learns word vectors, and pools those of each text field into a view of the item.

    `words` names the layer that mixes a field's words first. `views` merges the fields: NAML attends over
    those that an item has, and LSTUR concatenates them.
    """

    def __init__(
        self,
        *,
        tokens: pa.Table,
        words: str,
        views: str,
        vocabulary: int,
        word_width: int,
        word_vectors: Array | None,
        width: int,
        dropout: float,
        device: torch.device,
    ) -> None:
        """`word_vectors` has a row for each word to start from, which is NaN where the word has none."""
        super().__init__()
        self.read(tokens)
        self.word_vectors = word_vectors
        self.device = device
        self.dropout = Dropout(dropout)
        self.embedding = nn.Embedding(vocabulary, word_width)
        nn.init.normal_(self.embedding.weight, std=0.1)
        self.resize = nn.Identity() if word_width == width else nn.Linear(word_width, width, bias=False)

        def text_view() -> Pooling:
            mixer = None if words == "additive" else MIXERS[words](width=width)
            return Pooling(mixer=mixer, width=width, dropout=dropout)

        self.views = nn.ModuleList(
            Label(width=width) if name in LABEL_FIELDS else text_view() for name in self.fields
        )
        self.concatenate = views == "concatenate"
        self.merge = (
            nn.Linear(len(self.fields) * width, width) if self.concatenate else AdditiveAttention(width=width)
        )

    def read(self, tokens: pa.Table) -> None:
        """From now on, an item's number is its row in `tokens`."""
        self.fields = {name: Ragged.from_arrow(tokens[name]) for name in tokens.column_names}

    @torch.no_grad()
    def prepare(self, items: Array) -> None:
        if self.word_vectors is None:
            return
        vectors = torch.tensor(self.word_vectors, device=self.device)
        known = vectors[:, :1].isfinite()
        nn.init.normal_(self.embedding.weight, std=float(vectors[known[:, 0]].square().mean().sqrt()))
        self.embedding.weight.copy_(torch.where(known, vectors, self.embedding.weight))

    def learning_rates(self) -> dict[str, list[Tensor]]:
        return {"word_lr": [self.embedding.weight]}

    def forward(self, items: Array, targets: Array | None = None) -> Tensor:
        return distributed.spread(self._encode, items)

    def _encode(self, items: Array) -> Tensor:
        """Each distinct word is looked up, dropped out and projected once."""
        device = self.device
        words = [field.take(items) for field in self.fields.values()]
        used = distinct(*(field.values for field in words))
        table = self.resize(self.dropout(self.embedding.weight.index_select(0, to_device(used, device))))
        views = [
            view(table, Bags.of(field.with_values(positions(field.values, used)), device))
            for view, field in zip(self.views, words, strict=True)
        ]
        if self.concatenate:
            return self.merge(torch.cat(views, dim=1))
        present = np.stack([field.lengths > 0 for field in words], axis=1)
        rows = np.arange(present.size).reshape(len(words), len(items)).T
        return self.merge(
            torch.cat(views), Bags.of(Ragged.from_lengths(rows[present], present.sum(1)), device)
        )
