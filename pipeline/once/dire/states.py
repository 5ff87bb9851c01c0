"""Read the hidden-state cache."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from once.arrays.ragged import Array, Ragged
from once.dire.cache_files import MANIFEST, damaged, map_shard, read_index, shard_pattern
from once.runtime.device import DTYPES, send, staging
from once.storage.formats import is_whole

__all__ = ["MANIFEST", "States", "as_bits", "shard_pattern"]


class States:
    """The cached hidden states of the items in one or more cache folders, mapped from disk.

    The items and the nodes of each folder follow those of the folder before it. Row i of `paths` lists the
    nodes of item i, one for each token or one in all, and `gather` reads the states of nodes.
    """

    def __init__(self, folders: Sequence[Path]) -> None:
        self._shards: list[Array] = []
        paths = []
        for folder in folders:
            shards, nodes, manifest = read_index(folder)
            starts = sum(map(len, self._shards)) + np.cumsum([0, *manifest["shard_nodes"]])
            paths.append(nodes.with_values(nodes.values + np.repeat(starts[shards], nodes.lengths)))
            self._shards += [_map_whole(folder, number) for number in range(len(manifest["shard_nodes"]))]
        self.paths = Ragged.stack(paths)
        self.frozen_layers: int = manifest["frozen_layers"]
        self.width: int = manifest["width"]
        self.causal: bool = manifest["causal"]
        self.pooled: bool = manifest.get("pooled", False)  # whether an item is one node
        self.dtype = DTYPES[manifest["dtype"]]
        self._starts = np.cumsum([0, *map(len, self._shards)])

    def skipped(self, tokens: pa.Table) -> Array:
        """How many nodes at each item's start are not its own text."""
        return np.zeros(len(tokens), np.int32) if self.pooled else tokens["opening"].to_numpy()

    def gather(self, nodes: Array, device: torch.device) -> Tensor:
        """`[nodes, width]` in the stored dtype. `nodes` must ascend."""
        edges = np.searchsorted(nodes, self._starts)
        staged = staging((len(nodes), self.width), self.dtype, device)
        rows = as_bits(staged)
        for n in np.flatnonzero(np.diff(edges)):
            run = slice(edges[n], edges[n + 1])
            # Under any other mode, NumPy copies the rows twice.
            self._shards[n].take(nodes[run] - self._starts[n], axis=0, out=rows[run], mode="clip")
        return send(staged, device)


class HeldStates(States):
    """States that are in memory, and in no cache folder."""

    def __init__(
        self, states: Tensor, paths: Ragged, *, pooled: bool, causal: bool = False, frozen_layers: int = 0
    ) -> None:
        self._shards = [as_bits(states)]
        self._starts = np.array([0, len(states)])
        self.paths = paths
        self.frozen_layers = frozen_layers
        self.width = states.shape[1]
        self.causal = causal
        self.pooled = pooled
        self.dtype = states.dtype


def one_node_each(items: int) -> Ragged:
    return Ragged(np.arange(items), np.arange(items + 1))


def as_bits(states: Tensor) -> Array:
    """NumPy has no bfloat16, so its bits are kept as uint16. Float16 is too narrow for an LLM's states."""
    return (states.view(torch.uint16) if states.dtype == torch.bfloat16 else states).numpy()


def _map_whole(folder: Path, number: int) -> Array:
    path = next(folder.glob(shard_pattern(number)), folder / shard_pattern(number))
    if not path.exists() or not is_whole(path):
        raise damaged(path)
    return map_shard(path)
