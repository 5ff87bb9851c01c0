"""Seeded draws of items that a user never touched."""

import numpy as np

from once.arrays.ragged import Array, PairSet, Ragged

ROUNDS = 40
BLOCK_ROWS = 200_000


def draw_untouched(
    users: Array, count: int, pool: Array, touched: PairSet, rng: np.random.Generator
) -> Ragged:
    """For each of `users`, `count` distinct items, each as likely as it is frequent in `pool`.

    A user who has touched nearly all of the pool gets fewer.
    """
    blocks = []
    for block in np.split(users, range(BLOCK_ROWS, len(users), BLOCK_ROWS)):
        drawn = np.full((len(block), count), -1, np.int32)
        rows = np.arange(len(block))  # those that still have an empty slot
        for _ in range(ROUNDS if len(pool) else 0):
            part = drawn[rows]
            at = np.nonzero(part < 0)
            items = rng.choice(pool, len(at[0]))
            part[at] = np.where(touched.has(block[rows[at[0]]], items), -1, items)
            part.sort(axis=1)
            part[:, 1:][part[:, 1:] == part[:, :-1]] = -1
            drawn[rows] = part
            rows = rows[(part < 0).any(axis=1)]
        blocks.append(Ragged.from_lengths(drawn[drawn >= 0], (drawn >= 0).sum(axis=1)))
    return Ragged.stack(blocks)
