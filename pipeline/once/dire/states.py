"""The hidden-state cache on disk: NumPy shards of trie nodes, a Parquet index and a manifest."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import torch
from torch import Tensor

from once.errors import OnceError
from once.ragged import Array, Ragged

VERSION = 1
INDEX = "index.parquet"
MANIFEST = "manifest.json"


def shard_name(number: int) -> str:
    return f"shard-{number:05}.npy"


def to_stored(states: Tensor, dtype: str) -> Array:
    """NumPy has no bfloat16, so its bits are kept as uint16. Float16 is too narrow for an LLM's states."""
    states = states.to("cpu", getattr(torch, dtype))
    return (states.view(torch.uint16) if states.dtype == torch.bfloat16 else states).numpy()


class States:
    """One or more caches read as one: the items, and the nodes, of each follow those of the last."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._shards: list[Array] = []
        manifests = [json.loads((folder / MANIFEST).read_bytes()) for folder in folders]
        paths = []
        for folder, manifest in zip(folders, manifests, strict=True):
            if manifest["version"] > VERSION:
                raise OnceError(f"{folder} was written by a newer release of once. Upgrade to read it.")
            starts = sum(map(len, self._shards)) + np.cumsum([0, *manifest["shard_nodes"]])
            index = pq.read_table(folder / INDEX)
            nodes = Ragged.from_arrow(index["nodes"])
            paths.append(nodes.with_values(nodes.values + starts[index["shard"].to_numpy()][nodes.rows]))
            self._shards += [_map(folder / shard_name(n)) for n in range(len(manifest["shard_nodes"]))]
        self.paths = Ragged.stack(paths)
        self.frozen_layers: int = manifests[0]["frozen_layers"]
        self.width: int = manifests[0]["width"]
        self.causal: bool = manifests[0]["causal"]
        self.opening: int = manifests[0]["opening"]
        self._starts = np.cumsum([0, *map(len, self._shards)])

    def gather(self, nodes: Array) -> Tensor:
        """`[nodes, width]` in the stored dtype. `nodes` must ascend."""
        edges = np.searchsorted(nodes, self._starts)
        rows = np.empty((len(nodes), self.width), self._shards[0].dtype)
        for n in np.flatnonzero(np.diff(edges)):
            run = slice(edges[n], edges[n + 1])
            rows[run] = self._shards[n][nodes[run] - self._starts[n]]
        states = torch.from_numpy(rows)
        return states.view(torch.bfloat16) if states.dtype == torch.uint16 else states


def _map(path: Path) -> Array:
    """Read-only: the file is a hard link into DVC's cache."""
    try:
        return np.asarray(np.load(path, mmap_mode="r"))
    except (ValueError, EOFError) as error:
        raise OnceError(f"{path} is damaged ({error}). Run `dvc repro -f -s cache`.") from error
