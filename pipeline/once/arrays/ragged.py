"""Rows of different lengths as one flat array with offsets."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Array = NDArray[Any]


def pair_keys(major: Array, minor: Array | int) -> Array:
    """One number for each pair, which sorts as the pair does."""
    return major.astype(np.int64, copy=False) << 32 | minor


class PairSet:
    """A set of pairs of numbers, such as users and their items, which answers many look-ups at once."""

    def __init__(self, major: Array, minor: Array) -> None:
        self._keys = np.sort(np.append(pair_keys(major, minor), np.iinfo(np.int64).max))

    def has(self, major: Array, minor: Array) -> Array:
        keys = pair_keys(major, minor)
        return self._keys[np.searchsorted(self._keys, keys)] == keys


@dataclass(frozen=True)
class Ragged:
    """Rows of different lengths: row i is `values[offsets[i]:offsets[i + 1]]`.

    A slot is one position in `values`.
    """

    values: Array
    offsets: Array

    @staticmethod
    def from_lengths(values: Array, lengths: Array) -> "Ragged":
        return Ragged(values, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))

    @staticmethod
    def from_runs(values: Array, starts: Array, stops: Array) -> "Ragged":
        """Row i is `values[starts[i]:stops[i]]`."""
        lengths = stops - starts
        slots = np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
        slots += np.arange(len(slots))
        return Ragged.from_lengths(values[slots], lengths)

    @staticmethod
    def from_lists(rows: Sequence[Sequence[int]]) -> "Ragged":
        values = np.fromiter(chain.from_iterable(rows), np.int32)
        return Ragged.from_lengths(values, np.array([len(row) for row in rows]))

    @staticmethod
    def empty(rows: int) -> "Ragged":
        return Ragged(np.zeros(0, np.int64), np.zeros(rows + 1, np.int64))

    @staticmethod
    def by_row(rows: Array, values: Array, count: int) -> "Ragged":
        """`count` rows, with each of `values` in the row that `rows` names, in their order."""
        return Ragged.from_lengths(
            values[np.argsort(rows, kind="stable")], np.bincount(rows, minlength=count)
        )

    @staticmethod
    def from_arrow(column: pa.ChunkedArray) -> "Ragged":
        lengths = pc.list_value_length(column).fill_null(0).to_numpy()
        return Ragged.from_lengths(pc.list_flatten(column).to_numpy(), lengths)

    @staticmethod
    def stack(parts: Sequence["Ragged"]) -> "Ragged":
        """The rows of each part in turn."""
        values = np.concatenate([part.values for part in parts])
        return Ragged.from_lengths(values, np.concatenate([part.lengths for part in parts]))

    def to_arrow(self) -> pa.LargeListArray:
        return pa.LargeListArray.from_arrays(self.offsets, self.values)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> Array:
        return self.values[self.offsets[row] : self.offsets[row + 1]]

    @cached_property
    def lengths(self) -> Array:
        return np.diff(self.offsets)

    @cached_property
    def rows(self) -> Array:
        """Each slot's row."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @cached_property
    def columns(self) -> Array:
        """Each slot's position in its row."""
        return np.arange(len(self.values)) - self.offsets[self.rows]

    def with_values(self, values: Array) -> "Ragged":
        return Ragged(values, self.offsets)

    def take(self, rows: Array) -> "Ragged":
        return Ragged.from_runs(self.values, self.offsets[rows], self.offsets[rows + 1])

    def shuffled(self, rng: np.random.Generator) -> "Ragged":
        """Each row in a random order."""
        return self.with_values(self.values[np.argsort(self.rows + rng.random(len(self.values)))])

    def where(self, keep: Array) -> "Ragged":
        """The same rows, with only the slots where `keep` is True."""
        return Ragged(self.values[keep], np.searchsorted(np.flatnonzero(keep), self.offsets))

    def extend(self, other: "Ragged") -> "Ragged":
        """Each row followed by the same row of `other`."""
        values = np.insert(self.values, self.offsets[1:][other.rows], other.values)
        return Ragged(values, self.offsets + other.offsets)

    def unique(self) -> "Ragged":
        """Each row's distinct values, ascending."""
        keys = np.sort(pair_keys(self.rows, self.values))
        keys = keys[np.diff(keys, prepend=-1) > 0]
        return Ragged.from_lengths(keys & 0xFFFFFFFF, np.bincount(keys >> 32, minlength=len(self)))

    def isin(self, other: "Ragged") -> Array:
        """For each slot, whether the same row of `other` holds its value."""
        return PairSet(other.rows, other.values).has(self.rows, self.values)

    def padded(self, fill: int) -> Array:
        matrix = np.full((len(self), self.lengths.max(initial=0)), fill, self.values.dtype)
        matrix[self.rows, self.columns] = self.values
        return matrix

    def sums(self) -> Array:
        return np.bincount(self.rows, self.values, len(self))


def split_by_cost(costs: Array, budget: int) -> list[Array]:
    """Consecutive runs of indices, each of which costs at most `budget` plus its last index's cost."""
    run = (np.cumsum(costs) - costs) // budget
    edges = [*np.flatnonzero(np.diff(run, prepend=-1)), len(costs)]
    return [np.arange(start, stop) for start, stop in pairwise(edges)]
