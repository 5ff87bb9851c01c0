"""The products of a few query vectors with every row of a long table."""

from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

BLOCK = 512  # rows, which stay in the processor's cache while every query is multiplied with them
FEWEST_BLOCKED = 8192


class ProductTable:
    """`[N, D]` vectors to multiply queries with.

    On a CPU, a long table is also kept as transposed blocks, which halves the time for up to 32 queries.
    """

    def __init__(self, vectors: Tensor) -> None:
        self.vectors = vectors

    def products(self, queries: Tensor) -> Tensor:
        """From `[B, D]` to `[B, N]`."""
        if len(self.vectors) < FEWEST_BLOCKED or not queries.is_cpu:
            return queries @ self.vectors.T
        blocks = self._blocks
        products = queries.new_empty(len(queries), len(blocks), BLOCK)
        torch.bmm(queries.expand(len(blocks), -1, -1), blocks, out=products.transpose(0, 1))
        return products.flatten(1)[:, : len(self.vectors)]

    def estimates(self, query: Tensor) -> Tensor:
        """From `[D]` to about `[N]` of `products`, by reading a quarter as many bytes.

        It uses half precision, and the larger half of the query's entries. Of a normally distributed
        query's squared length, those hold 93%.
        """
        count, width, _ = self._half_blocks.shape
        axes = query.abs().topk(-(-width // 2)).indices.sort().values
        rows = width * torch.arange(count)[:, None] + axes
        weights = query[axes].half().repeat(count, 1)
        sums = embedding_bag(rows, self._half_blocks.flatten(0, 1), mode="sum", per_sample_weights=weights)
        return sums.flatten()[: len(self.vectors)].float()

    @cached_property
    def _blocks(self) -> Tensor:
        return _in_blocks(self.vectors)

    @cached_property
    def _half_blocks(self) -> Tensor:
        """Centred, so that an entry that is left out shifts all estimates alike."""
        return _in_blocks(self.vectors.half().sub_(self.vectors.mean(dim=0).half()))


def products(queries: Tensor, *tables: ProductTable) -> Tensor:
    """From `[B, D]` and the parts of a table to `[B, N]`."""
    parts = [table.products(queries) for table in tables]
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)


def _in_blocks(vectors: Tensor) -> Tensor:
    """`[blocks, D, BLOCK]`, padded with zeros."""
    return pad(vectors, (0, 0, 0, -len(vectors) % BLOCK)).unflatten(0, (-1, BLOCK)).mT.contiguous()
