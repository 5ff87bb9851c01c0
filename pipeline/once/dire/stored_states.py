"""Look up tokens' states in a store, so that pooling them does not run the model again."""

from pathlib import Path

import torch
from torch import Tensor

from once.arrays.ragged import Ragged
from once.dire.cache_files import map_shard
from once.dire.store import ShardStore, sequence_keys


class StoredStates:
    """Those of some token sequences that a store holds. It is false if there are none."""

    def __init__(self, store: Path, sequences: Ragged) -> None:
        shards = []
        if store.is_dir():
            wanted = dict.fromkeys(sequence_keys(sequences), 0)
            ShardStore(store).drop_damaged(wanted)
            shards = ShardStore(store).find(wanted)
        self._places = {key: (shard, row) for shard in shards for row, key in enumerate(shard.keys)}
        self._mapped = {shard.file: map_shard(shard.file) for shard in shards}

    def __bool__(self) -> bool:
        return bool(self._places)

    def find(self, sequences: Ragged) -> dict[int, Tensor]:
        """`[tokens, width]`, by the row of each sequence that is stored."""
        found = {}
        for row, key in enumerate(sequence_keys(sequences)):
            if key in self._places:
                shard, place = self._places[key]
                bits = torch.from_numpy(self._mapped[shard.file][shard.paths[place]])
                found[row] = bits.view(torch.bfloat16) if bits.dtype == torch.uint16 else bits
        return found
