"""A split's impressions as flat arrays, with what GENRE added to their users."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from once.arrays.numbering import distinct
from once.arrays.ragged import Array, Ragged
from once.data.schema import NEW_USER_CLICKS
from once.training.readers import UserBatch


@dataclass(frozen=True)
class Augmentations:
    """The ragged ones have a row for each user, and a last, empty one for impressions that may see none."""

    synthetic: Ragged  # item numbers, which follow those of the real items
    topics: Ragged
    regions: Ragged
    categories: Array  # of the real and the synthetic items, as numbers; 0 for none

    @staticmethod
    def read(ingest: Path, synthetic: Path | None, profiles: Path | None) -> "Augmentations":
        real = pq.read_table(ingest / "items.parquet", columns=["category"])[0]
        none = pa.table({"user": np.zeros(0, np.int64), "category": real[:0]})
        made = pq.read_table(synthetic) if synthetic else none
        users = pq.read_metadata(ingest / "users.parquet").num_rows + 1
        generated = _by_user(made["user"].to_numpy(), len(real) + np.arange(len(made)), users)
        names = pc.unique(real.filter(pc.not_equal(real, "")))
        numbers = [pc.index_in(part, names).fill_null(-1).to_numpy() for part in (real, made["category"])]
        categories = 1 + np.concatenate(numbers)
        if profiles is None:
            nothing = Ragged.from_lists([[]] * users)
            return Augmentations(generated, nothing, nothing, categories)
        trained = pq.read_table(
            ingest / "impressions.parquet",
            columns=["user"],
            filters=[("split", "=", "train"), ("after_snapshot", "=", True)],
        )
        table = pq.read_table(profiles)
        topics, regions = (
            _terms(table, name, trained[0].to_numpy(), users) for name in ("topics", "regions")
        )
        return Augmentations(generated, topics, regions, categories)


@dataclass(frozen=True)
class Impressions:
    ids: pa.ChunkedArray
    user: Array
    added: Array  # the row of `additions` that each impression may see
    clicked_before: Array  # the length of each history before it was cut
    history: Ragged  # of real items
    candidates: Ragged
    labels: Ragged
    additions: Augmentations

    @staticmethod
    def read(ingest: Path, split: str | None, additions: Augmentations) -> "Impressions":
        """Of one split, or of all."""
        table = pq.read_table(ingest / "impressions.parquet", filters=split and [("split", "=", split)])
        user, lengths = table["user"].to_numpy(), table["history_length"].to_numpy()
        history, candidates, labels = (
            Ragged.from_arrow(table[c]) for c in ("history", "candidates", "labels")
        )
        added = np.where(table["after_snapshot"].to_numpy(), user, len(additions.synthetic) - 1)
        return Impressions(
            table["impression_id"], user, added, lengths, history, candidates, labels, additions
        )

    def __len__(self) -> int:
        return len(self.user)

    @property
    def new(self) -> Array:
        return self.clicked_before <= NEW_USER_CLICKS

    @cached_property
    def clicks(self) -> Ragged:
        return self.candidates.where(self.labels.values == 1)

    @cached_property
    def readers(self) -> UserBatch:
        """Each impression's user, with what GENRE added."""
        additions = self.additions
        synthetic, topics, regions = (
            part.take(self.added) for part in (additions.synthetic, additions.topics, additions.regions)
        )
        history = self.history.extend(synthetic.where(self.new[synthetic.rows]))
        return UserBatch(self.user, history, topics, regions)

    def items(self) -> Array:
        """The distinct items that scoring these impressions needs."""
        return distinct(self.readers.history.values, self.candidates.values)

    def read_by(self, also: Ragged | None = None) -> Ragged:
        """For each user, the distinct items of their histories, their clicks and their row of `also`."""
        chosen, items = self.history.extend(self.clicks), len(self.additions.categories)
        pairs = self.user[chosen.rows].astype(np.int64) * items + chosen.values
        pairs = np.sort(pairs if also is None else np.concatenate([pairs, also.rows * items + also.values]))
        users, read = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], items)
        return _by_user(users, read, len(self.additions.synthetic) - 1)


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
