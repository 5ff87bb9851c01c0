"""All that is needed to use one trained model, whether it comes from a workspace or from an export."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from tokenizers import Tokenizer
from torch import Tensor

from once.arrays.ragged import Array, Ragged
from once.config.model import ModelConfig
from once.data.log import Log, Positions
from once.data.users import Augmentations, UserBuilder
from once.models.index import ItemVectors
from once.serving.provenance import Provenance


@dataclass(frozen=True)
class KnownUsers:
    """The users that a model knows: their ids, their events, and where in those their history lies."""

    ids: pa.ChunkedArray
    builder: UserBuilder
    served: Positions
    scored_end: Array  # where the history of a user's latest impression ends

    def to_table(self) -> pa.Table:
        """A row for each user. Its positions count from that user's first event."""
        log = self.builder.log
        added = self.builder.augmentations
        first = log.events.offsets[:-1]
        lists = {
            "items": log.events,
            "positive": log.events.with_values(log.positive),
            "time": log.events.with_values(log.time),
            "generated": added.generated,
            "topics": added.topics,
            "regions": added.regions,
        }
        positions = {"start": self.served.start, "end": self.served.end, "scored_end": self.scored_end}
        return pa.table(
            {"user_id": self.ids, "snapshot_length": added.snapshot_lengths}
            | {name: rows.to_arrow() for name, rows in lists.items()}
            | {name: rows - first for name, rows in positions.items()}
        )

    @staticmethod
    def from_table(table: pa.Table, config: ModelConfig) -> "KnownUsers":
        events, positive, time, generated, topics, regions = (
            Ragged.from_arrow(table[name])
            for name in ("items", "positive", "time", "generated", "topics", "regions")
        )
        log = Log(events, positive.values, time.values, np.zeros(len(events.values), np.uint8))
        added = Augmentations(table["snapshot_length"].to_numpy(), generated, topics, regions)
        builder = UserBuilder(
            log, added, config.history, config.repeats, config.kind == "log" or config.rated
        )
        start, end, scored_end = (
            events.offsets[:-1] + table[name].to_numpy() for name in ("start", "end", "scored_end")
        )
        return KnownUsers(table["user_id"], builder, Positions(np.arange(len(table)), start, end), scored_end)


@dataclass(frozen=True)
class Bundle:
    """One trained model: its configuration and weights, and the items and users that it knows."""

    config: ModelConfig
    seed: int
    weights: dict[str, Tensor]
    items: pa.Table  # item_id, title, category, and as `popularity` how many users chose each
    vectors: ItemVectors  # of those items, and then of the generated ones
    users: KnownUsers
    counted: Array  # True for each event of those users that the evidence counts
    tokenizer: Tokenizer
    base: Callable[[], Path]  # the language model's folder, which only an unseen item needs
    plugins: dict[str, Path]  # the user's own Python files that the parts need, by their relative names
    metrics: dict[str, Any] | None
    final_fit: bool  # whether it went on to learn from the rows on which those were taken
    provenance: Provenance = field(default_factory=Provenance)

    def users_table(self) -> pa.Table:
        """All that it holds about each user."""
        counted = self.users.builder.log.events.with_values(self.counted)
        return self.users.to_table().append_column("counted", counted.to_arrow())

    def resized(self, **sizes: int) -> "Bundle":
        """The same with other `Sizes` in its configuration. The caller makes the rest agree."""
        resized = self.config.sizes.model_copy(update=sizes)
        return replace(self, config=self.config.model_copy(update={"sizes": resized}))
