"""Ways to turn a sequence of vectors into one. They serve both a text's words and a user's history."""

from math import gcd

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, scaled_dot_product_attention

from once.errors import OnceError
from once.models.bags import AdditiveAttention, Bags
from once.models.dropout import Dropout

HEAD_WIDTH = 16
POSITIONS = 128  # those beyond share the last vector


def count_heads(width: int, heads: int | None) -> int:
    """The number of attention heads: `heads`, or by default as many as are about 16 channels wide."""
    if heads is not None and (heads < 1 or width % heads):
        raise OnceError(f"heads is {heads}, which does not divide recipe.width, {width}.")
    return heads or gcd(width, max(1, width // HEAD_WIDTH))


class Recency(nn.Module):
    """Add a learnt vector for each position, counted from the sequence's end."""

    def __init__(self, *, width: int) -> None:
        super().__init__()
        self.vectors = nn.Parameter(0.02 * torch.randn(POSITIONS, width))

    def forward(self, table: Tensor, bags: Bags) -> Tensor:
        """`[S, D]`."""
        return table.index_select(0, bags.index) + self.vectors.index_select(
            0, bags.later.clamp(max=POSITIONS - 1)
        )


class SelfAttention(nn.Module):
    """NRMS's multi-head self-attention (Wu et al. 2019): no positions, no residual, no output layer."""

    def __init__(self, *, width: int, heads: int | None = None) -> None:
        super().__init__()
        self.heads = count_heads(width, heads)
        self.projections = nn.Linear(width, 3 * width, bias=False)

    def forward(self, table: Tensor, bags: Bags) -> Tensor:
        projected, real = bags.pad(self.projections(table))
        query, key, value = projected.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = scaled_dot_product_attention(query, key, value, attn_mask=real[:, None, None])
        return bags.unpad(mixed.transpose(1, 2).flatten(2))


class Fastformer(nn.Module):
    """Additive attention to a global query, then to a global key (Wu et al. 2021). Values are the queries."""

    def __init__(self, *, width: int, heads: int | None = None) -> None:
        super().__init__()
        self.heads = count_heads(width, heads)
        self.recency = Recency(width=width)
        self.query, self.key, self.output = (nn.Linear(width, width) for _ in range(3))
        self.weights = nn.Parameter(0.02 * torch.randn(2, self.heads, width // self.heads))

    def forward(self, table: Tensor, bags: Bags) -> Tensor:
        def pool(vectors: Tensor, weights: Tensor) -> Tensor:
            """From `[S, heads, head width]` to the same, where each slot has its bag's pooled vector."""
            shares = bags.softmax((vectors * weights).sum(dim=2, keepdim=True) / vectors.shape[2] ** 0.5)
            return bags.totals(shares * vectors).index_select(0, bags.bag)

        vectors = self.recency(table, bags)
        query, key = (layer(vectors).unflatten(1, (self.heads, -1)) for layer in (self.query, self.key))
        global_key = pool(pool(query, self.weights[0]) * key, self.weights[1])
        return self.output((global_key * query).flatten(1)) + query.flatten(1)


class Transformer(nn.Module):
    """One block of BERT's shape, for MINER, whose paper reads text with nothing but BERT."""

    def __init__(self, *, width: int, heads: int | None = None) -> None:
        super().__init__()
        self.recency = Recency(width=width)
        self.attention = SelfAttention(width=width, heads=heads)
        self.output = nn.Linear(width, width)
        self.middle = nn.LayerNorm(width)
        self.last = nn.LayerNorm(width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))
        nn.init.constant_(self.last.weight, width**-0.25)  # so that a dot product starts with variance 1

    def forward(self, table: Tensor, bags: Bags) -> Tensor:
        vectors = self.recency(table, bags)
        vectors = self.middle(vectors + self.output(self.attention(vectors, bags.of_slots())))
        return self.last(vectors + self.mlp(vectors))


class Convolution(nn.Module):
    """A one-dimensional convolution with a window of three, as in NAML and LSTUR."""

    def __init__(self, *, width: int) -> None:
        super().__init__()
        self.window = nn.Linear(width, 3 * width, bias=False)
        self.bias = nn.Parameter(torch.zeros(width))
        nn.init.uniform_(self.window.weight, -(bound := (3 * width) ** -0.5), bound)

    def forward(self, table: Tensor, bags: Bags) -> Tensor:
        """Each row is projected once for each place in the window. Beyond a bag's ends are zeros."""
        left, middle, right = self.window(pad(table, (0, 0, 0, 1))).chunk(3, dim=1)
        apart = bags.bag[1:] != bags.bag[:-1]
        zeros = len(table)
        before = pad(bags.index[:-1].masked_fill(apart, zeros), (1, 0), value=zeros)
        after = pad(bags.index[1:].masked_fill(apart, zeros), (0, 1), value=zeros)
        total = (middle + self.bias).index_select(0, bags.index)
        return total.add_(left.index_select(0, before)).add_(right.index_select(0, after)).relu_()


class Pooling(nn.Module):
    """Pool a bag by attention, after any `mixer`, which gives each slot a vector that has seen the others."""

    def __init__(self, *, mixer: nn.Module | None, width: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.mixer = mixer
        self.dropout = Dropout(dropout)
        self.attention = AdditiveAttention(width=width)

    def forward(self, table: Tensor, bags: Bags) -> Tensor:
        """From `[N, D]` to `[B, D]`."""
        if self.mixer is None or not bags.longest:
            return self.attention(table, bags)
        return self.attention(self.dropout(self.mixer(table, bags)), bags.of_slots())
