"""Compute the frozen layers' output for every item, shard by shard."""

import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch import Tensor

from once.dire.backbone import Backbone
from once.dire.packing import Packing
from once.dire.states import INDEX, MANIFEST, VERSION, shard_name, to_stored
from once.dire.trie import Trie
from once.disk import atomic
from once.errors import OnceError
from once.progress import progress
from once.ragged import Ragged, split_by_cost

SHARD_NODES = 32768  # enough work to pay for reading each layer's weights again
PROBES = 2  # items of each shard that also go through the library's own attention


def write_cache(
    backbone: Backbone,
    sequences: Ragged,
    folder: Path,
    *,
    frozen: int,
    dtype: str,
    key: str,
    shard_nodes: int = SHARD_NODES,
) -> None:
    """Fill `folder`, keeping the shards that it already holds."""
    longest = sequences.lengths.max(initial=0)
    if longest > backbone.architecture.longest:
        raise OnceError(
            f"An item has {longest} tokens, but this encoder attends to {backbone.architecture.longest} "
            "at most. Lower the limits in overrides.dataset.fields."
        )
    causal = backbone.family.causal
    whole = Trie.build(sequences, causal=causal)
    groups = [whole.order[run] for run in split_by_cost(whole.added, shard_nodes)]
    tries = [Trie.build(sequences.take(group), causal=causal) for group in groups]
    missing = {n: trie for n, trie in enumerate(tries) if not (folder / shard_name(n)).exists()}
    total, left = (sum(len(trie.tokens) for trie in some) for some in (tries, missing.values()))
    _check_disk(folder, left * backbone.architecture.width * getattr(torch, dtype).itemsize)

    with progress("cache", total, "tokens", done=total - left) as bar:
        for number, trie in missing.items():
            shard = _Shard(backbone, trie)
            for layer in range(frozen):
                shard.advance(layer)
                bar.update(len(trie.tokens) * (layer + 1) // frozen - len(trie.tokens) * layer // frozen)
            states = shard.finish(normalize=frozen == backbone.architecture.depth)
            with atomic(folder / shard_name(number)) as scratch:
                np.save(scratch, to_stored(states, dtype))

    pq.write_table(_index(groups, tries), folder / INDEX)
    manifest = {
        "version": VERSION,
        "key": key,
        "frozen_layers": frozen,
        "causal": causal,
        "opening": _opening(sequences),
        "width": backbone.architecture.width,
        "dtype": dtype,
        "compute_dtype": backbone.compute.dtype_name,
        "shard_nodes": [len(trie.tokens) for trie in tries],
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=2))


class _Shard:
    """A trie's states on their way up, so that only one layer's weights are in memory at a time."""

    def __init__(self, backbone: Backbone, trie: Trie) -> None:
        self.backbone, self.trie = backbone, trie
        device = backbone.compute.device
        self.chunks = [
            Packing.build(trie.paths.take(run), causal=backbone.family.causal, device=device)
            for run in split_by_cost(trie.paths.lengths, backbone.compute.chunk_tokens)
        ]
        self.rows = [torch.as_tensor(chunk.nodes, device=device) for chunk in self.chunks]
        depths = np.empty(len(trie.tokens), np.int64)
        depths[trie.paths.values] = trie.paths.columns
        tokens, positions = (torch.as_tensor(x[None], device=device).long() for x in (trie.tokens, depths))
        self.states = backbone.embed(tokens, positions)[0]

    def advance(self, number: int) -> None:
        layer, before, after = self.backbone.layer(number), self.states, torch.empty_like(self.states)
        for chunk, rows in zip(self.chunks, self.rows, strict=True):
            output = self.backbone.run(layer, before.index_select(0, rows)[None], chunk.positions, chunk)
            after.index_copy_(0, rows, output[0])
        if not after.sum(dim=1, dtype=torch.float32).isfinite().all():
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
        return self.backbone.final_norm()(self.states) if normalize else self.states


def _index(groups: list[np.ndarray], tries: list[Trie]) -> pa.Table:
    """One row for each item, in the items' order: its shard, and its nodes in that shard."""
    place = np.argsort(np.concatenate([group[trie.order] for group, trie in zip(groups, tries, strict=True)]))
    shard = np.repeat(np.arange(len(groups), dtype=np.int32), [len(group) for group in groups])
    nodes = Ragged.stack([trie.paths for trie in tries]).take(place)
    return pa.table(
        {"shard": shard[place], "nodes": nodes.with_values(nodes.values.astype(np.int32)).to_arrow()}
    )


def _opening(sequences: Ragged) -> int:
    """How many tokens at the start are the same in every item."""
    matrix = sequences.padded(-1)
    return int(np.logical_and.accumulate((matrix == matrix[:1]).all(axis=0)).sum())


def _check_disk(folder: Path, needed: int) -> None:
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise OnceError(
            f"The cache needs {needed / 1e9:.1f} GB more, but {folder} has {free / 1e9:.1f} GB free. "
            "Free some space, or set ONCE_HOME to a larger disk."
        )
