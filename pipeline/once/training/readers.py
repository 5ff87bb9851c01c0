"""Users as the models see them, on the host."""

from dataclasses import dataclass

import numpy as np
import torch

from once.arrays.numbering import positions
from once.arrays.ragged import Array, Ragged
from once.models.bags import Bags
from once.models.recommender import Users
from once.runtime.device import to_device


@dataclass(frozen=True)
class UserBatch:
    user: Array  # their numbers
    history: Ragged  # item numbers, oldest first
    topics: Ragged
    regions: Ragged

    @staticmethod
    def without_profiles(user: Array, history: Ragged) -> "UserBatch":
        nothing = Ragged.from_lengths(np.zeros(0, np.int64), np.zeros(len(user), np.int64))
        return UserBatch(user, history, nothing, nothing)

    def take(self, rows: Array) -> "UserBatch":
        return UserBatch(self.user[rows], *(part.take(rows) for part in self._ragged))

    def followed_by(self, others: "UserBatch") -> "UserBatch":
        parts = map(Ragged.stack, zip(self._ragged, others._ragged, strict=True))
        return UserBatch(np.concatenate([self.user, others.user]), *parts)

    def on(self, device: torch.device, items: Array) -> Users:
        """For an item table that holds `items`, which ascend."""
        empty, rows = self.history.lengths == 0, positions(self.history.values, items)
        newcomers = Ragged.from_lengths(np.full(empty.sum(), len(items)), empty)
        parts = (self.history.with_values(rows).extend(newcomers), self.topics, self.regions)
        return Users(to_device(self.user, device), *(Bags.of(part, device) for part in parts))

    @property
    def _ragged(self) -> tuple[Ragged, Ragged, Ragged]:
        return self.history, self.topics, self.regions
