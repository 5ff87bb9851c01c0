"""Sparse counts of which items follow which in a log."""

import numpy as np
from scipy import sparse

from once.arrays.ragged import Array, Ragged, split_by_cost

MAX_PAIRS = 30_000_000  # kept over the whole catalogue, which bounds memory on a large log
BLOCK_PAIRS = 4_000_000  # counted at once


def count_transitions(sequences: Ragged, items: int, weights: Array) -> sparse.csr_matrix:
    """[items, items]: entry (a, b) adds `weights[d - 1]` for each time that b came d steps after a.

    A catalogue with more than `MAX_PAIRS` pairs keeps only the largest entries of each row.
    """
    frequency = np.bincount(sequences.values, minlength=items)
    slots_of_item = Ragged.from_lengths(np.argsort(sequences.values, kind="stable"), frequency)
    ends = np.repeat(sequences.offsets[1:], sequences.lengths)
    blocks = []
    for sources in split_by_cost(frequency * len(weights), BLOCK_PAIRS):
        slots = slots_of_item.take(sources)
        starts = slots.values + 1
        later = Ragged.from_runs(
            sequences.values, starts, np.minimum(starts + len(weights), ends[slots.values])
        )
        entries = (weights.astype(np.float32)[later.columns], later.values, later.offsets[slots.offsets])
        block = sparse.csr_matrix(entries, (len(sources), items))
        block.sum_duplicates()
        blocks.append(largest_in_rows(block, max(MAX_PAIRS // items, 1)))
    return sparse.vstack(blocks, format="csr")


def largest_in_rows(matrix: sparse.csr_matrix, count: int) -> sparse.csr_matrix:
    """The matrix without the entries that tie with, or fall below, their row's entry of rank `count + 1`.

    Ties go together, so that what is kept does not depend on the order of the items.
    """
    for row in np.flatnonzero(np.diff(matrix.indptr) > count):
        values = matrix.data[matrix.indptr[row] : matrix.indptr[row + 1]]
        values[values <= np.partition(values, -count - 1)[-count - 1]] = 0
    matrix.eliminate_zeros()
    return matrix.copy()  # lets go of the unpruned arrays
