"""A pull towards variety, by maximal marginal relevance (Carbonell and Goldstein 1998)."""

import numpy as np

from once.arrays.ragged import Array


def depth_for(k: int, variety: float) -> int:
    """How many of the best items a list of `k` is chosen from."""
    return max(100, 3 * k) if variety else k


def varied(scores: Array, vectors: Array, k: int, variety: float) -> Array:
    """The places of `k` items among some that are in order, best first. The best stays first.

    Each pick weighs its score, scaled to [0, 1], against its highest cosine with those before it.
    """
    if len(scores) < 2:
        return np.arange(len(scores))
    relevance = (scores - scores[-1]) / max(scores[0] - scores[-1], 1e-9)
    centred = vectors - vectors.mean(axis=0)  # what all of them share makes no two alike
    directions = centred / np.linalg.norm(centred, axis=1, keepdims=True).clip(min=1e-9)
    likeness = np.zeros(len(scores))
    picks = [0]
    while len(picks) < min(k, len(scores)):
        likeness = np.maximum(likeness, directions @ directions[picks[-1]])
        worth = (1 - variety) * relevance - variety * likeness
        worth[picks] = -np.inf
        picks.append(int(worth.argmax()))
    return np.array(picks)
