"""The products of a few query vectors with every row of a long table."""

from functools import cached_property
from math import ceil

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from once.arrays.ragged import Array

BLOCK = 1024  # rows, whose sums stay in the processor's cache
FEWEST_TRANSPOSED = 8192


class ProductTable:
    """`[N, D]` vectors to multiply queries with.

    On a CPU, a long table is also kept transposed, which more than halves the time for one query.
    """

    def __init__(self, vectors: Tensor) -> None:
        self.vectors = vectors

    def products(self, queries: Tensor) -> Tensor:
        """From `[B, D]` to `[B, N]`."""
        long = len(self.vectors) >= FEWEST_TRANSPOSED and queries.is_cpu
        return queries @ (self._transposed if long else self.vectors.T)

    def estimates(self, query: Tensor, share: float = 3 / 8) -> Array:
        """From `[D]` to about `[N]` of `products`, less a constant, by reading a fraction of the bytes.

        It uses half precision, and the largest `share` of the query's entries. Three eighths of a normally
        distributed query hold 85% of its squared length, and a quarter 72%.
        """
        count, width, _ = self._half_blocks.shape
        axes = query.abs().topk(ceil(share * width)).indices.sort().values
        rows = width * torch.arange(count)[:, None] + axes
        weights = query[axes].half().repeat(count, 1)
        sums = embedding_bag(rows, self._half_blocks.flatten(0, 1), mode="sum", per_sample_weights=weights)
        return sums.flatten()[: len(self.vectors)].float().numpy()

    @cached_property
    def _transposed(self) -> Tensor:
        """NumPy asks for huge pages. Rows a power of two apart would evict each other from a cache."""
        count, width = self.vectors.shape
        memory = np.empty((width, count + -count % 32 + 16), np.float32)
        return torch.from_numpy(memory)[:, :count].copy_(self.vectors.T)

    @cached_property
    def _half_blocks(self) -> Tensor:
        """`[blocks, D, BLOCK]`. Centred, so that an entry that is left out shifts all estimates alike."""
        centred = self.vectors.half().sub_(self.vectors.mean(dim=0).half())
        return pad(centred, (0, 0, 0, -len(centred) % BLOCK)).unflatten(0, (-1, BLOCK)).mT.contiguous()


def products(queries: Tensor, *tables: ProductTable) -> Tensor:
    """From `[B, D]` and the parts of a table to `[B, N]`."""
    parts = [table.products(queries) for table in tables]
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)
