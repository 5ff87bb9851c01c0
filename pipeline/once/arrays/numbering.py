"""From dense numbers, of items or words, to the rows of a table that holds only those in use."""

import numpy as np

from once.arrays.ragged import Array


def distinct(*numbers: Array) -> Array:
    """Ascending. Counting dense numbers beats sorting them."""
    return np.flatnonzero(np.bincount(np.concatenate([part.ravel() for part in numbers])))


def positions(numbers: Array, used: Array) -> Array:
    """Where each of `numbers` is among `used`, which ascend."""
    place = np.empty(used.max(initial=0) + 1, np.int64)
    place[used] = np.arange(len(used))
    return place[numbers]
