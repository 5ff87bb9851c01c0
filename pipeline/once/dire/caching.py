"""Compute the frozen layers' output for every item, shard by shard."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch import Tensor, nn

from once.arrays.ragged import Ragged, split_by_cost
from once.dire.backbone import Backbone
from once.dire.packing import Packing
from once.dire.states import INDEX, MANIFEST, VERSION, shard_pattern, write_shard
from once.dire.trie import Trie
from once.errors import OnceError
from once.runtime import distributed
from once.runtime.progress import progress
from once.storage.formats import is_whole
from once.storage.hashing import file_digest

SHARD_NODES = 32768  # enough work to pay for reading each layer's weights again
PROBES = 2  # items of each shard that also go through the library's own attention
WORKING_BYTES = 8 << 30  # of a GPU, left for the states and activations


def write_cache(
    backbone: Backbone,
    sequences: Ragged,
    folder: Path,
    *,
    frozen: int,
    dtype: str,
    key: str = "",
    destination: Path | None = None,
    shard_nodes: int = SHARD_NODES,
) -> None:
    """Fill `folder`, keeping the shards that it already holds. The ranks share the others.

    `destination` is where the caller will link or copy the cache.
    """
    longest = sequences.lengths.max(initial=0)
    if longest > backbone.architecture.longest:
        raise OnceError(
            f"An item has {longest} tokens, but this encoder attends to {backbone.architecture.longest} "
            "at most. Lower the limits in overrides.dataset.fields."
        )
    causal, whole_model = backbone.family.causal, frozen == backbone.architecture.depth
    whole = Trie.build(sequences, causal=causal)
    groups = [whole.order[run] for run in split_by_cost(whole.added, shard_nodes)]
    tries = [Trie.build(sequences.take(group), causal=causal) for group in groups]
    if distributed.rank() == 0:
        for path in folder.glob("shard-*.npy"):
            if not is_whole(path):
                print(f"{path} is damaged, and will be computed again.")
                path.unlink()
    distributed.wait()
    missing = [number for number in range(len(tries)) if not any(folder.glob(shard_pattern(number)))]
    sizes = np.array([len(trie.tokens) for trie in tries])
    node_bytes = backbone.architecture.width * getattr(torch, dtype).itemsize
    _check_disk(folder, sizes[missing].sum() * node_bytes)
    if destination and destination.stat().st_dev != folder.stat().st_dev:
        _check_disk(destination.resolve(), sizes.sum() * node_bytes)
    distributed.wait()

    kept: dict[int, nn.Module] = {}  # the layers that a GPU has room for; the others are read for each shard
    with (
        ThreadPoolExecutor(1) as disk,
        progress("cache", sizes[distributed.mine(missing)].sum(), "tokens") as bar,
    ):
        written = disk.submit(lambda: None)  # one shard is hashed and written while the next is computed
        for number in distributed.mine(missing):
            shard = _Shard(backbone, tries[number])
            for depth in range(frozen):
                if depth not in kept and backbone.compute.free_bytes() > WORKING_BYTES:
                    kept[depth] = backbone.layer(depth)
                shard.advance(depth, kept.get(depth) or backbone.layer(depth))
                bar.update(sizes[number] * (depth + 1) // frozen - sizes[number] * depth // frozen)
            written.result()
            written = disk.submit(write_shard, folder, number, shard.finish(normalize=whole_model), dtype)
            del shard  # before the next one takes its memory
        written.result()
    distributed.wait()
    if distributed.rank() > 0:
        return

    pq.write_table(_index(groups, tries), folder / INDEX)
    manifest = {
        "version": VERSION,
        "key": key,
        "frozen_layers": frozen,
        "causal": causal,
        "width": backbone.architecture.width,
        "dtype": dtype,
        "compute_dtype": backbone.compute.dtype_name,
        "shard_nodes": sizes.tolist(),
        "index": file_digest(folder / INDEX),
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2))


class _Shard:
    """A trie's states on their way up, so that only one layer's weights are in memory at a time."""

    def __init__(self, backbone: Backbone, trie: Trie) -> None:
        self.backbone, self.trie = backbone, trie
        device, budget = backbone.compute.device, backbone.compute.chunk_tokens(backbone.architecture.width)
        self.chunks = [
            Packing.build(trie.paths.take(run), causal=backbone.family.causal, device=device)
            for run in split_by_cost(trie.paths.lengths, budget)
        ]
        self.rows = [torch.as_tensor(chunk.nodes, device=device) for chunk in self.chunks]
        depths = np.empty(len(trie.tokens), np.int64)
        depths[trie.paths.values] = trie.paths.columns
        tokens, positions = (torch.as_tensor(x[None], device=device).long() for x in (trie.tokens, depths))
        self.states = backbone.embed(tokens, positions)[0]

    def advance(self, number: int, layer: nn.Module) -> None:
        before, after = self.states, torch.empty_like(self.states)
        for chunk, rows in zip(self.chunks, self.rows, strict=True):
            output = self.backbone.run(layer, before.index_select(0, rows)[None], chunk.positions, chunk)
            after.index_copy_(0, rows, output[0])
        if not after.sum().isfinite():
            raise OnceError(f"Layer {number} of {self.backbone.folder} gave states that are not finite.")
        tolerance = 1e-3 if after.dtype == torch.float32 else 0.1
        for probe in np.linspace(0, len(self.trie.paths) - 1, PROBES, dtype=int):
            path = torch.as_tensor(self.trie.paths[probe], device=after.device)
            positions = torch.arange(len(path), device=after.device)[None]
            plain = self.backbone.run(layer, before[path][None], positions, None)[0].float()
            error = float(((after[path] - plain).norm(dim=1) / (plain.norm(dim=1) + 1e-6)).mean())
            if error > tolerance:
                raise OnceError(
                    f"The packed path differs from the plain one by {error:.1%} at layer {number} of "
                    f"{self.backbone.folder}. This model cannot be cached correctly; please report it."
                )
        self.states = after

    def finish(self, *, normalize: bool) -> Tensor:
        return (self.backbone.final_norm()(self.states) if normalize else self.states).cpu()


def _index(groups: list[np.ndarray], tries: list[Trie]) -> pa.Table:
    """One row for each item, in the items' order: its shard, and its nodes in that shard."""
    place = np.argsort(np.concatenate([group[trie.order] for group, trie in zip(groups, tries, strict=True)]))
    shard = np.repeat(np.arange(len(groups), dtype=np.int32), [len(group) for group in groups])
    nodes = Ragged.stack([trie.paths for trie in tries]).take(place)
    return pa.table(
        {"shard": shard[place], "nodes": nodes.with_values(nodes.values.astype(np.int32)).to_arrow()}
    )


def _check_disk(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise OnceError(
            f"The cache needs {needed / 1e9:.1f} GB more, but {folder} has {free / 1e9:.1f} GB free. "
            "Free some space, or move the workspace and ONCE_HOME to a larger disk."
        )
