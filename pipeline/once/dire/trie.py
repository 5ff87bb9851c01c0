"""Token sequences as a trie: in a causal model, equal prefixes have equal states."""

from dataclasses import dataclass

import numpy as np

from once.arrays.ragged import Array, Ragged

BLOCK = 16384  # sequences that `added_nodes` pads at a time


@dataclass(frozen=True)
class Trie:
    """Token sequences as paths through nodes, where a node is a token in one distinct context."""

    order: Array  # the sequences, sorted so that those with a common prefix are neighbours
    paths: Ragged  # the nodes of each sequence, in that order; nodes are numbered as they first appear
    tokens: Array  # each node's token
    added: Array  # how many nodes each path adds to those before it

    @staticmethod
    def build(sequences: Ragged, *, causal: bool) -> "Trie":
        """In a bidirectional model only equal sequences share their nodes."""
        matrix = sequences.padded(-1)
        order = np.lexsort(matrix.T[::-1]) if matrix.size else np.arange(len(sequences))
        matrix = matrix[order]
        shared = np.zeros(matrix.shape, bool)
        same = matrix[1:] == matrix[:-1]
        shared[1:] = np.logical_and.accumulate(same, axis=1) if causal else same.all(axis=1, keepdims=True)
        real = matrix >= 0
        new = real & ~shared
        # A shared slot takes the node above it, which is the highest so far in its column.
        nodes = np.maximum.accumulate(np.where(new, np.cumsum(new).reshape(new.shape) - 1, 0), axis=0)
        return Trie(order, Ragged.from_lengths(nodes[real], real.sum(axis=1)), matrix[new], new.sum(axis=1))


def added_nodes(ordered: Ragged, *, causal: bool) -> Array:
    """How many trie nodes each of some sorted, distinct sequences adds to those before it."""
    added = ordered.lengths.copy()
    if causal:
        for start in range(0, len(ordered) - 1, BLOCK):
            rows = np.arange(start, min(start + BLOCK + 1, len(ordered)))
            added[rows[1:]] = Trie.build(ordered.take(rows), causal=True).added[1:]
    return added
