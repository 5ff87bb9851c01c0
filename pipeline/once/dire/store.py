"""Hidden states kept by their token sequence, so that no sequence is computed twice."""

import hashlib
import io
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import compress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from once.arrays.ragged import Array, Ragged
from once.dire.cache_files import map_shard, read_index
from once.storage.disk import atomic, link
from once.storage.formats import DIGITS, is_whole, write_named

logger = logging.getLogger(__name__)

KEEP_UNUSED = timedelta(days=14)


def sequence_keys(sequences: Ragged) -> list[bytes]:
    """Each token sequence as bytes, which sort as the sequences do."""
    tokens = sequences.with_values(sequences.values.astype(">u4"))
    return [tokens[row].tobytes() for row in range(len(tokens))]


def item_keys(tokens: pa.Table, *, pooled: bool) -> list[bytes]:
    """What a store knows each row by. A pooled vector depends on the text, and on where its opening ends."""
    if not pooled:
        return sequence_keys(Ragged.from_arrow(tokens["tokens"]))
    rows = zip(tokens["text"].to_pylist(), tokens["opening"].to_pylist(), strict=True)
    return [f"{text}\0{opening}".encode() for text, opening in rows]


@dataclass(frozen=True)
class StoredShard:
    """A file of hidden states, and some of the token sequences that it holds."""

    file: Path  # `[nodes, width]`, named by its hash
    keys: Sequence[bytes]
    paths: Ragged  # the nodes of each of those sequences

    def only(self, keep: Sequence[bool]) -> "StoredShard":
        return StoredShard(self.file, list(compress(self.keys, keep)), self.paths.take(np.flatnonzero(keep)))


class ShardStore:
    """A folder of shards that one model, split layer and dtype gave. Caches are hard links to its files.

    Beside each `HASH.npy`, a listing `HASH-*.parquet` names its sequences and their nodes. No file is ever
    changed, but a listing's modification time says when the shard was last needed.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def add(self, states: Array, keys: Sequence[bytes], paths: Ragged) -> StoredShard:
        content = io.BytesIO()
        np.save(content, states)
        file = self.folder / f"{hashlib.sha256(content.getbuffer()).hexdigest()[:DIGITS]}.npy"
        if not (file.exists() and is_whole(file)):
            with atomic(file) as scratch:
                scratch.write_bytes(content.getbuffer())
        return self._list(StoredShard(file, keys, paths))

    def adopt(self, cache: Path, tokens: Path) -> None:
        """Take in the shards of a finished cache, which was made from that table of tokens."""
        shard_of, nodes, manifest = read_index(cache)
        keys = item_keys(pq.read_table(tokens), pooled=manifest.get("pooled", False))
        for file in cache.glob("shard-*.npy"):
            _, number, name = file.name.split("-")
            row_of = {keys[row]: row for row in np.flatnonzero(shard_of == int(number))}
            ordered = sorted(row_of)
            link(file, self.folder / name)
            paths = nodes.take(np.array([row_of[key] for key in ordered]))
            self._list(StoredShard(self.folder / name, ordered, paths))

    def drop_damaged(self, wanted: Mapping[bytes, int]) -> None:
        """Check each shard that holds a wanted sequence."""
        for shard in self._holding(wanted):
            if not is_whole(shard.file):
                logger.warning("%s is damaged, and will be computed again.", shard.file)
                shard.file.unlink()

    def find(self, wanted: Mapping[bytes, int]) -> list[StoredShard]:
        """Shards that hold the wanted sequences once each, as far as the store has them.

        The choice and the order depend only on the store's content, and on the ranks that `wanted` gives.
        """
        candidates = sorted(
            self._holding(wanted), key=lambda shard: (-len(shard.keys), shard.file.stat().st_size, shard.file)
        )
        covered: set[bytes] = set()
        chosen = []
        for candidate in candidates:
            shard = candidate.only([key not in covered for key in candidate.keys])
            if shard.keys:
                covered.update(shard.keys)
                chosen.append(shard)
                for listing in self.folder.glob(f"{shard.file.stem}-*.parquet"):
                    listing.touch()
        return sorted(chosen, key=lambda shard: min(wanted[key] for key in shard.keys))

    def compacted(self, shard: StoredShard) -> StoredShard:
        """The shard itself, or a copy of the nodes that its sequences use, if those are under half of it."""
        states = map_shard(shard.file)
        used, renumbered = np.unique(shard.paths.values, return_inverse=True)
        if 2 * len(used) >= len(states):
            return shard
        return self.add(states[used], shard.keys, shard.paths.with_values(renumbered))

    def _list(self, shard: StoredShard) -> StoredShard:
        nodes = shard.paths.with_values(shard.paths.values.astype(np.int32)).to_arrow()
        content = io.BytesIO()
        pq.write_table(pa.table({"key": pa.array(shard.keys, pa.binary()), "nodes": nodes}), content)
        write_named(self.folder, f"{shard.file.stem}-*.parquet", content.getbuffer())
        return shard

    def _holding(self, wanted: Mapping[bytes, int]) -> Iterator[StoredShard]:
        for listing in sorted(self.folder.glob("[!.]*.parquet")):
            file = self.folder / f"{listing.name.partition('-')[0]}.npy"
            if file.exists() and is_whole(listing):
                table = pq.ParquetFile(listing).read()
                whole = StoredShard(file, table["key"].to_pylist(), Ragged.from_arrow(table["nodes"]))
                if (shard := whole.only([key in wanted for key in whole.keys])).keys:
                    yield shard


def prune(store: Path, keep: timedelta = KEEP_UNUSED, *, dry_run: bool = False) -> int:
    """Delete the shards that no cache links to and no run has needed within `keep`. Return their bytes."""
    oldest = time.time() - keep.total_seconds()
    deleted = 0
    for shard in store.glob("*.npy"):
        files = [shard, *store.glob(f"{shard.stem}-*.parquet")]
        if shard.stat().st_nlink == 1 and all(file.stat().st_mtime <= oldest for file in files):
            deleted += shard.stat().st_size
            for file in () if dry_run else files:
                file.unlink()
    return deleted
