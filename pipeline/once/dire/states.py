"""The hidden-state cache on disk: NumPy shards of trie nodes, a Parquet index and a manifest."""

import io
import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import torch
from torch import Tensor

from once.arrays.ragged import Array, Ragged
from once.errors import OnceError
from once.runtime.device import DTYPES, send, staging
from once.storage.formats import is_whole, require_version, write_named
from once.storage.hashing import file_digest

VERSION = 1
INDEX = "index.parquet"
MANIFEST = "manifest.json"


def shard_pattern(number: int) -> str:
    """A shard's name ends in the hash of its content."""
    return f"shard-{number:05}-*.npy"


def write_shard(folder: Path, number: int, states: Tensor, dtype: str) -> None:
    buffer = io.BytesIO()
    np.save(buffer, _bits(states.to("cpu", DTYPES[dtype])))
    write_named(folder, shard_pattern(number), buffer.getbuffer())


def _bits(states: Tensor) -> Array:
    """NumPy has no bfloat16, so its bits are kept as uint16. Float16 is too narrow for an LLM's states."""
    return (states.view(torch.uint16) if states.dtype == torch.bfloat16 else states).numpy()


class States:
    """One or more caches read as one: the items, and the nodes, of each follow those of the last."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._shards: list[Array] = []
        manifests = [json.loads((folder / MANIFEST).read_bytes()) for folder in folders]
        paths = []
        for folder, manifest in zip(folders, manifests, strict=True):
            require_version(manifest["version"], VERSION, folder)
            if file_digest(folder / INDEX) != manifest["index"]:
                raise _damaged(folder / INDEX)
            starts = sum(map(len, self._shards)) + np.cumsum([0, *manifest["shard_nodes"]])
            index = pq.read_table(folder / INDEX)
            nodes = Ragged.from_arrow(index["nodes"])
            paths.append(nodes.with_values(nodes.values + starts[index["shard"].to_numpy()][nodes.rows]))
            self._shards += [_map(folder, number) for number in range(len(manifest["shard_nodes"]))]
        self.paths = Ragged.stack(paths)
        self.frozen_layers: int = manifests[0]["frozen_layers"]
        self.width: int = manifests[0]["width"]
        self.causal: bool = manifests[0]["causal"]
        self.dtype = DTYPES[manifests[0]["dtype"]]
        self._starts = np.cumsum([0, *map(len, self._shards)])

    def gather(self, nodes: Array, device: torch.device) -> Tensor:
        """`[nodes, width]` in the stored dtype. `nodes` must ascend."""
        edges = np.searchsorted(nodes, self._starts)
        staged = staging((len(nodes), self.width), self.dtype, device)
        for n in np.flatnonzero(np.diff(edges)):
            run = slice(edges[n], edges[n + 1])
            # Under any other mode, NumPy copies the rows twice.
            self._shards[n].take(nodes[run] - self._starts[n], axis=0, out=_bits(staged)[run], mode="clip")
        return send(staged, device)


def _map(folder: Path, number: int) -> Array:
    """Read-only: the file is a hard link into DVC's cache."""
    path = next(folder.glob(shard_pattern(number)), folder / shard_pattern(number))
    if not path.exists() or not is_whole(path):
        raise _damaged(path)
    return np.asarray(np.load(path, mmap_mode="r"))


def _damaged(path: Path) -> OnceError:
    return OnceError(
        f"{path} is damaged or missing. Delete it and its copy in .dvc/cache (`find . -samefile` lists "
        f"both), then run `dvc pull` or `dvc repro -f -s {path.parent.name}`."
    )
