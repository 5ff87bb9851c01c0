"""Vectors for items that training never saw."""

from collections.abc import Mapping, Sequence

from torch import Tensor

from once.serving.bundle import Bundle
from once.serving.item_encoder import ItemEncoder


def encode_unseen(bundle: Bundle, items: Sequence[Mapping[str, str]]) -> Tensor:
    """`[items, D]`, on the CPU."""
    return ItemEncoder(bundle).encode(items)
