"""Write the frozen layers' output for every item. Only token sequences that are new are computed."""

import shutil
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np

from once.arrays.ragged import Array, Ragged, split_by_cost
from once.dire.backbone import Backbone
from once.dire.cache_files import map_shard, shard_pattern, write_index
from once.dire.frozen import FrozenLayers
from once.dire.states import as_bits
from once.dire.store import ShardStore, StoredShard, sequence_keys
from once.dire.trie import Trie, added_nodes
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
    """Fill `folder` with the states of `sequences`, and return how many distinct ones had to be computed.

    `store` keeps the shards between calls, and must serve only this model, `frozen` and `dtype`. By default
    it is hidden in `folder`. The ranks share the work, and the first alone writes to `folder`.
    """
    _check_lengths(backbone, sequences)
    shards = ShardStore(store or folder / ".store")
    keys = sequence_keys(sequences)
    row_of = {sequence: row for row, sequence in enumerate(keys)}
    ordered = sorted(row_of)
    places = {sequence: place for place, sequence in enumerate(ordered)}
    distinct = sequences.take(np.array([row_of[sequence] for sequence in ordered]))

    if distributed.rank() == 0:
        shards.drop_damaged(places)
    distributed.wait()
    missing = np.ones(len(distinct), bool)
    missing[[places[sequence] for shard in shards.find(places) for sequence in shard.keys]] = False
    causal = backbone.family.causal
    added = added_nodes(distinct, causal=causal)
    groups = _new_shards(distinct, added, missing, causal=causal, budget=shard_nodes)
    sizes = [int(added_nodes(distinct.take(group), causal=causal).sum()) for group in groups]
    node_bytes = backbone.architecture.width * DTYPES[dtype].itemsize
    _check_disk(shards.folder, sum(sizes) * node_bytes)
    if distributed.rank() == 0 and folder.stat().st_dev != shards.folder.stat().st_dev:
        _check_disk(folder, added.sum() * node_bytes)
    distributed.wait()

    layers = FrozenLayers(backbone, depth=frozen)
    with ThreadPoolExecutor(1) as disk, progress("cache", sum(distributed.mine(sizes)), "tokens") as bar:
        writing: Future[StoredShard] | None = None  # one shard is written while the next is computed
        for group in distributed.mine(groups):
            trie = Trie.build(distinct.take(group), causal=causal)
            states = as_bits(layers.states(trie, advance=bar.update).to(DTYPES[dtype]))
            if writing:
                writing.result()
            writing = disk.submit(shards.add, states, [ordered[n] for n in group[trie.order]], trie.paths)
            del states  # before the next shard takes its memory
        if writing:
            writing.result()
    distributed.wait()

    if distributed.rank() == 0:
        manifest = {
            "key": key,
            "frozen_layers": frozen,
            "causal": causal,
            "width": backbone.architecture.width,
            "dtype": dtype,
            "compute_dtype": backbone.compute.dtype_name,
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


def _check_lengths(backbone: Backbone, sequences: Ragged) -> None:
    longest = sequences.lengths.max(initial=0)
    if longest > backbone.architecture.longest:
        raise OnceError(
            f"An item has {longest} tokens, but this encoder attends to {backbone.architecture.longest} "
            "at most. Lower the limits in overrides.dataset.fields."
        )


def _check_disk(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise OnceError(
            f"The cache needs {needed / 1e9:.1f} GB more, but {folder.resolve()} has {free / 1e9:.1f} GB "
            "free. Free some space (ONCE_HOME/states may be deleted), or move the workspace and ONCE_HOME "
            "to a larger disk."
        )
