"""What a model is asked, as tensors on its device."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from once.arrays.numbering import positions
from once.arrays.ragged import Array, Ragged
from once.data.users import UserBatch
from once.models.bags import Bags
from once.runtime.device import to_device


@dataclass(frozen=True)
class UserTensors:
    """A `UserBatch` on a device, with its histories as rows of an item table."""

    numbers: Tensor  # [B]
    history: Bags  # oldest first; an empty history has the one row past the table's end
    topics: Bags
    regions: Bags
    after_snapshot: Array  # [B], on the host

    @staticmethod
    def of(users: UserBatch, items: Array, device: torch.device) -> "UserTensors":
        """For an item table that holds `items`, which ascend."""
        empty = users.history.lengths == 0
        placeholders = Ragged.from_lengths(np.full(empty.sum(), len(items)), empty)
        history = users.history.with_values(positions(users.history.values, items)).extend(placeholders)
        past, topics, regions = (Bags.of(part, device) for part in (history, users.topics, users.regions))
        return UserTensors(to_device(users.user, device), past, topics, regions, users.after_snapshot)


@dataclass(frozen=True)
class Query:
    """The input of a history encoder: B users' histories and their S candidates, as rows of one table."""

    table: Tensor  # [N, D] item vectors
    categories: Tensor  # [N], 0 for none
    users: Tensor  # [B] their numbers
    history: Bags  # rows of `table`, oldest first, never empty
    candidates: Bags

    def candidate_rows(self, table: Tensor) -> Tensor:
        return table.index_select(0, self.candidates.index)

    def history_rows(self, table: Tensor) -> tuple[Tensor, Tensor]:
        """For each candidate, its user's rows as `[S, L, ...]`; and `[S, L]`, False on the padding."""
        padded, real = self.history.pad(table)
        return padded.index_select(0, self.candidates.bag), real.index_select(0, self.candidates.bag)
