"""A content encoder and a recommender, trained together."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor, nn

from once.arrays.ragged import Array
from once.encoders.base import ContentEncoder
from once.models.index import ItemVectors
from once.models.recommender import Recommender
from once.runtime.device import to_device

ITEMS_PER_CALL = 8192


class Network(nn.Module):
    """All that training learns: a content encoder, and the recommender above it."""

    def __init__(self, *, content: ContentEncoder, recommender: Recommender, categories: Array) -> None:
        """`categories` has a number for each item."""
        super().__init__()
        self.content = content
        self.recommender = recommender
        self.categories = categories

    @property
    def device(self) -> torch.device:
        return self.recommender.empty_history.device

    def forward(self, loss: Callable[["Network"], Tensor]) -> Tensor:
        """An objective's loss goes through here, so that DistributedDataParallel sees the step."""
        return loss(self)

    def item_vectors(
        self, items: Array, targets: Array | None = None, *, as_new: Array | None = None
    ) -> ItemVectors:
        """Of these items, which ascend. A training step also says which of them are candidates.

        Where `as_new` is True, an item has its content vector alone.
        """
        numbers = items if as_new is None else np.where(as_new, len(self.categories), items)
        table = self.recommender.item_table(self.content(items, targets), to_device(numbers, self.device))
        return ItemVectors(table, to_device(self.categories[items], self.device))

    @torch.no_grad()
    def encode(self, items: Array) -> ItemVectors:
        """The item vectors for scoring."""
        self.eval()
        runs = range(0, len(items), ITEMS_PER_CALL)
        tables = [self.item_vectors(items[start : start + ITEMS_PER_CALL]).table for start in runs]
        return ItemVectors(torch.cat(tables), to_device(self.categories[items], self.device))

    def learnt_state(self) -> dict[str, Tensor]:
        """The weights that a trained model stores."""
        return self._with_recommender(self.content.learnt_state())

    def training_state(self) -> dict[str, Tensor]:
        """The weights that a checkpoint stores: the learnt ones, and the content encoder's item states."""
        return self._with_recommender(self.content.state_without_frozen())

    def _with_recommender(self, content: dict[str, Tensor]) -> dict[str, Tensor]:
        named = {f"content.{name}": tensor for name, tensor in content.items()}
        return named | self.recommender.state_dict(prefix="recommender.")
