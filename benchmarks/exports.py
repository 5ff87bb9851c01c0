"""An export of any size, grown from a trained one.

python -m benchmarks.exports MODEL FOLDER --items 65000 --users 100000

The catalogue is copied over and over, with noise on each copy's vectors. Each user repeats a real user's
events within one copy. So the network, the encoder and the shape of the log are real, and the picks are not.
"""

from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from once.data.log import Log
from once.data.users import Augmentations
from once.models.index import ItemVectors
from once.serving.bundle import Bundle, KnownUsers
from once.serving.export import read_export, write_export

NOISE = 0.5  # as a share of the vectors' own spread
OWN_VECTORS = "recommender.item_embedding"


def grown(bundle: Bundle, *, items: int, users: int) -> Bundle:
    """Its items are called i0, i1 and so on, and its users u0, u1 and so on."""
    real = len(bundle.items)
    copies, originals = np.divmod(np.arange(items), real)
    vectors = bundle.vectors.take(originals)
    noise = torch.randn(vectors.table.shape, generator=torch.Generator().manual_seed(0))
    vectors.table[real:] += noise[real:].mul_(NOISE * bundle.vectors.table.std(dim=0))
    weights = dict(bundle.weights)
    if OWN_VECTORS in weights:
        weights[OWN_VECTORS] = weights[OWN_VECTORS][originals]

    log = _grown_log(bundle.users.builder.log, real, items, users)
    builder = replace(bundle.users.builder, log=log, augmentations=Augmentations.none(users))
    titles = bundle.items["title"].to_pylist()
    columns = {
        "item_id": [f"i{n}" for n in range(items)],
        "title": [f"{titles[n]} no. {c}" if c else titles[n] for n, c in zip(originals, copies, strict=True)],
        "popularity": np.bincount(log.positives.unique().values, minlength=items),
    }
    table = bundle.items.take(originals)
    for name, values in columns.items():
        table = table.set_column(table.column_names.index(name), name, [values])
    sizes = bundle.config.sizes.model_copy(update={"items": items, "users": users})
    ids = pa.chunked_array([[f"u{n}" for n in range(users)]])
    return replace(
        bundle,
        config=bundle.config.model_copy(update={"sizes": sizes}),
        weights=weights,
        items=table,
        vectors=ItemVectors(vectors.table, vectors.categories),
        users=KnownUsers(ids, builder, log.latest(), log.latest().end),
        counted=log.positive,
        metrics=None,
    )


def _grown_log(log: Log, real: int, items: int, users: int) -> Log:
    rng = np.random.default_rng(0)
    rows = log.events.with_values(np.arange(len(log.time))).take(rng.integers(len(log.events), size=users))
    first = real * (rng.integers(items, size=users) // real)
    events = (first[rows.rows] + log.events.values[rows.values]) % items
    slots = rows.values
    return Log(rows.with_values(events), log.positive[slots], log.time[slots], log.split[slots])


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--items", type=int, default=65_000)
    parser.add_argument("--users", type=int, default=100_000)
    given = parser.parse_args()
    write_export(grown(read_export(given.model), items=given.items, users=given.users), given.folder)


if __name__ == "__main__":
    main()
