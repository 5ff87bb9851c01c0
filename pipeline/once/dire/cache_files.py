"""The files of a hidden-state cache: NumPy shards of trie nodes, a Parquet index and a manifest."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from once.arrays.ragged import Array, Ragged
from once.errors import OnceError
from once.storage.disk import read_json, write_json
from once.storage.formats import require_version
from once.storage.hashing import file_digest

VERSION = 1
INDEX = "index.parquet"
MANIFEST = "manifest.json"


def shard_pattern(number: int) -> str:
    """A shard's name ends in the hash of its content."""
    return f"shard-{number:05}-*.npy"


def write_index(folder: Path, shards: Array, nodes: Ragged, manifest: dict[str, Any]) -> None:
    """Write each item's shard and its nodes in that shard, then the manifest, which completes the cache."""
    columns = {
        "shard": shards.astype(np.int32),
        "nodes": nodes.with_values(nodes.values.astype(np.int32)).to_arrow(),
    }
    pq.write_table(pa.table(columns), folder / INDEX)
    write_json(folder / MANIFEST, {"version": VERSION, **manifest, "index": file_digest(folder / INDEX)})


def read_index(folder: Path) -> tuple[Array, Ragged, dict[str, Any]]:
    """Each item's shard, its nodes in that shard, and the manifest."""
    manifest = read_json(folder / MANIFEST)
    require_version(manifest["version"], VERSION, folder)
    if file_digest(folder / INDEX) != manifest["index"]:
        raise damaged(folder / INDEX)
    index = pq.read_table(folder / INDEX)
    return index["shard"].to_numpy(), Ragged.from_arrow(index["nodes"]), manifest


def map_shard(path: Path) -> Array:
    """`[nodes, width]`, read-only because the file is a hard link into DVC's cache.

    Arrow's map keeps no file open, unlike NumPy's, and a cache may have more shards than a process may open.
    """
    header = np.load(path, mmap_mode="r")
    with pa.memory_map(str(path)) as file:
        return np.frombuffer(file.read_buffer(), header.dtype, offset=header.offset).reshape(header.shape)


def damaged(path: Path) -> OnceError:
    return OnceError(
        f"{path} is damaged or missing. Delete it and its copy in .dvc/cache (`find . -samefile` lists "
        f"both), then run `dvc pull` or `dvc repro -f -s {path.parent.name}`."
    )
