"""A split's impressions as flat arrays, with what GENRE added to their users."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch

from once.data.schema import NEW_USER_CLICKS
from once.models.bags import Bags
from once.models.recommender import Users
from once.ragged import Array, Ragged


@dataclass(frozen=True)
class Additions:
    """One row for each user, and a last, empty one for impressions that may see none."""

    synthetic: Ragged  # item numbers, which follow those of the real items
    topics: Ragged
    regions: Ragged

    @staticmethod
    def read(ingest: Path, synthetic: Path, profiles: Path | None) -> "Additions":
        items, users = (pq.read_metadata(ingest / f"{name}.parquet").num_rows for name in ("items", "users"))
        users += 1
        owners = pq.read_table(synthetic, columns=["user"])["user"].to_numpy()
        generated = _by_user(owners, items + np.arange(len(owners)), users)
        if profiles is None:
            nothing = Ragged.from_lists([[]] * users)
            return Additions(generated, nothing, nothing)
        trained = pq.read_table(
            ingest / "impressions.parquet",
            columns=["user"],
            filters=[("split", "=", "train"), ("after_snapshot", "=", True)],
        )
        table = pq.read_table(profiles)
        terms = (_terms(table, column, trained["user"].to_numpy(), users) for column in ("topics", "regions"))
        return Additions(generated, *terms)


@dataclass(frozen=True)
class Impressions:
    ids: pa.ChunkedArray
    user: Array
    added: Array  # the row of `additions` that each impression may see
    new: Array  # True where the history was short before augmentation
    history: Ragged
    candidates: Ragged
    labels: Ragged
    additions: Additions

    @staticmethod
    def read(ingest: Path, split: str, additions: Additions) -> "Impressions":
        table = pq.read_table(ingest / "impressions.parquet", filters=[("split", "=", split)])
        user, new = table["user"].to_numpy(), table["history_length"].to_numpy() <= NEW_USER_CLICKS
        history, candidates, labels = (
            Ragged.from_arrow(table[c]) for c in ("history", "candidates", "labels")
        )
        added = np.where(table["after_snapshot"].to_numpy(), user, len(additions.synthetic) - 1)
        synthetic = additions.synthetic.take(added)
        history = history.extend(synthetic.where(new[synthetic.rows]))
        return Impressions(table["impression_id"], user, added, new, history, candidates, labels, additions)

    def __len__(self) -> int:
        return len(self.user)

    def items(self) -> Array:
        """The distinct items that scoring these impressions needs."""
        return np.flatnonzero(np.bincount(np.concatenate([self.history.values, self.candidates.values])))

    def users(self, rows: Array, items: Array, device: torch.device) -> Users:
        """The users of some impressions, for an item table that holds `items`, ascending."""
        history, added = self.history.take(rows), self.added[rows]
        return Users(
            history=Bags.of(history.with_values(np.searchsorted(items, history.values)), device),
            topics=Bags.of(self.additions.topics.take(added), device),
            regions=Bags.of(self.additions.regions.take(added), device),
        )


def _by_user(owners: Array, values: Array, users: int) -> Ragged:
    return Ragged.from_lengths(
        values[np.argsort(owners, kind="stable")], np.bincount(owners, minlength=users)
    )


def _terms(profiles: pa.Table, column: str, trained: Array, users: int) -> Ragged:
    """Each user's terms as numbers. A term that no training user has could only add noise, and is dropped."""
    words = pc.list_flatten(profiles[column])
    owners = np.repeat(profiles["user"].to_numpy(), pc.list_value_length(profiles[column]).to_numpy())
    vocabulary = pc.unique(words.filter(np.isin(owners, trained))).sort()
    numbers = pc.index_in(words, vocabulary).fill_null(-1).to_numpy()
    return _by_user(owners[numbers >= 0], numbers[numbers >= 0], users)
