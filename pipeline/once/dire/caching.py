"""Write a frozen model's output for every item. Only items that are new are computed."""

import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa

from once.arrays.ragged import Array, Ragged, split_by_cost
from once.dire.backbone import Backbone
from once.dire.cache_files import map_shard, shard_pattern, write_index
from once.dire.frozen_models import FrozenModel, LowerLayers, sequences_of
from once.dire.states import as_bits
from once.dire.store import ShardStore, StoredShard, item_keys
from once.dire.trie import added_nodes
from once.errors import OnceError
from once.runtime import distributed
from once.runtime.device import DTYPES
from once.runtime.progress import progress
from once.storage.disk import link

SHARD_NODES = 32768  # enough work to pay for reading each layer's weights again


def write_cache(
    backbone: Backbone,
    sequences: Ragged,
    folder: Path,
    *,
    frozen: int,
    dtype: str,
    key: str = "",
    store: Path | None = None,
    shard_nodes: int = SHARD_NODES,
) -> int:
    """`fill_cache` with the lowest `frozen` layers. By default the store is hidden in `folder`."""
    return fill_cache(
        LowerLayers(backbone, depth=frozen, dtype=DTYPES[dtype]),
        pa.table({"tokens": sequences.to_arrow()}),
        folder,
        store=store or folder / ".store",
        labels={"key": key, "frozen_layers": frozen},
        shard_nodes=shard_nodes,
    )


def fill_cache(
    model: FrozenModel,
    tokens: pa.Table,
    folder: Path,
    *,
    store: Path,
    labels: Mapping[str, object],
    shard_nodes: int = SHARD_NODES,
) -> int:
    """Fill `folder` with the states of each row of `tokens`, and return how many had to be computed.

    `store` keeps the shards between calls, and must serve only this model. `labels` start the manifest. The
    ranks share the work, and the first alone writes to `folder`.
    """
    model.check_lengths(tokens)
    shards = ShardStore(store)
    keys = item_keys(tokens, pooled=model.pooled)
    row_of = {key: row for row, key in enumerate(keys)}
    ordered = sorted(row_of)
    places = {key: place for place, key in enumerate(ordered)}
    distinct = tokens.take(np.array([row_of[key] for key in ordered]))
    sequences = sequences_of(distinct)

    if distributed.rank() == 0:
        shards.drop_damaged(places)
    distributed.wait()
    missing = np.ones(len(distinct), bool)
    missing[[places[key] for shard in shards.find(places) for key in shard.keys]] = False
    added = added_nodes(sequences, causal=model.causal)
    groups = _new_shards(sequences, added, missing, causal=model.causal, budget=shard_nodes)
    sizes = [int(added_nodes(sequences.take(group), causal=model.causal).sum()) for group in groups]
    node_bytes = model.width * model.dtype.itemsize
    _check_disk(shards.folder, (missing.sum() if model.pooled else sum(sizes)) * node_bytes)
    if distributed.rank() == 0 and folder.stat().st_dev != shards.folder.stat().st_dev:
        _check_disk(folder, (len(distinct) if model.pooled else added.sum()) * node_bytes)
    distributed.wait()

    with ThreadPoolExecutor(1) as disk, progress("cache", sum(distributed.mine(sizes)), "tokens") as bar:
        writing: Future[StoredShard] | None = None  # one shard is written while the next is computed
        for group in distributed.mine(groups):
            states, paths = model.read(distinct.take(group), bar.update)
            if writing:
                writing.result()
            writing = disk.submit(shards.add, as_bits(states), [ordered[n] for n in group], paths)
            del states  # before the next shard takes its memory
        if writing:
            writing.result()
    distributed.wait()

    if distributed.rank() == 0:
        manifest = {
            **labels,
            "causal": model.causal,
            "width": model.width,
            "dtype": str(model.dtype).removeprefix("torch."),
            "compute_dtype": model.compute.dtype_name,
            "pooled": model.pooled,
        }
        _publish([shards.compacted(shard) for shard in shards.find(places)], keys, folder, manifest)
    return int(missing.sum())


def _new_shards(distinct: Ragged, added: Array, missing: Array, *, causal: bool, budget: int) -> list[Array]:
    """The rows of `distinct` to compute, grouped into shards.

    The groups are those of a run from scratch, so a resumed run writes the same files. Only the new sequences
    of groups that are partly stored are pooled, since a small shard reads the weights as a large one does.
    """
    groups = split_by_cost(added, budget)
    whole = [group for group in groups if missing[group].all()]
    rest = missing.copy()
    for group in whole:
        rest[group] = False
    rows = np.flatnonzero(rest)
    costs = added_nodes(distinct.take(rows), causal=causal)
    return whole + [rows[run] for run in split_by_cost(costs, budget)]


def _publish(
    shards: Sequence[StoredShard], keys: Sequence[bytes], folder: Path, manifest: Mapping[str, object]
) -> None:
    """Link the shards into `folder`, and index them by item. `keys` has each item's sequence."""
    for stale in folder.glob("shard-*.npy"):
        stale.unlink()
    for number, shard in enumerate(shards):
        link(shard.file, folder / shard_pattern(number).replace("*", shard.file.stem))
    row_of = {key: row for row, key in enumerate(key for shard in shards for key in shard.keys)}
    rows = np.array([row_of[key] for key in keys])
    numbers = np.repeat(np.arange(len(shards)), [len(shard.keys) for shard in shards])
    nodes = Ragged.stack([shard.paths for shard in shards]).take(rows)
    sizes = [len(map_shard(shard.file)) for shard in shards]
    write_index(folder, numbers[rows], nodes, {**manifest, "shard_nodes": sizes})


def _check_disk(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise OnceError(
            f"The cache needs {needed / 1e9:.1f} GB more, but {folder.resolve()} has {free / 1e9:.1f} GB "
            "free. Free some space (`once prune` deletes unused states), or move the workspace and ONCE_HOME "
            "to a larger disk."
        )
