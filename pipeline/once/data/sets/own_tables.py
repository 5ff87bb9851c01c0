"""`dataset: tables`: a user's own items table and interactions table."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from once.config.base import Share, Text
from once.config.datasets import LogDataset
from once.data.files.download import Located
from once.data.sets.folders import folder_entries, listing
from once.errors import OnceError
from once.storage.locations import locate

if TYPE_CHECKING:
    from once.data.events import Events

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".jsonl", ".ndjson")
# The usual names of an items table, each with what it calls an item.
ITEM_TABLES = {
    "items": "item",
    "movies": "movie",
    "books": "book",
    "news": "news",
    "articles": "news",
    "products": "product",
    "games": "game",
    "songs": "song",
    "catalog": "item",
}
INTERACTION_TABLES = ("interactions", "ratings", "clicks", "views", "events", "reviews", "purchases", "log")


class OwnTables(LogDataset):
    """An items table and an interactions table of the user's own, in the folder `source`."""

    locations = ("source", "items", "interactions")

    items: Text | None
    interactions: Text | None
    columns: dict[str, Text | None]  # "auto" finds a usual name; None says that there is no such column
    time_format: Text | None
    positive: float | None
    max_unknown: Share

    def files(self) -> Located:
        if not self.source:
            raise OnceError(
                "params.yaml: dataset: tables needs a source, the folder that holds the two tables."
            )
        folder, files = locate(self.source), {}
        tables = [
            path
            for path in folder_entries(self.source)
            if path.name.lower().removesuffix(".gz").endswith(TABLE_SUFFIXES)
        ]
        for role, usual in (("items", ITEM_TABLES), ("interactions", INTERACTION_TABLES)):
            named = getattr(self, role)
            found = [folder / named] if named else [path for path in tables if _stem(path.name) in usual]
            if len(found) != 1 or not found[0].is_file():
                raise OnceError(
                    f"source: {folder} needs one {role} table, called {named or ', '.join(usual)}"
                    f"{'' if named else ' (' + ', '.join(TABLE_SUFFIXES) + ')'}. "
                    f"It holds: {listing(folder)}. Name the file in overrides.dataset.{role}."
                )
            files[role] = found[0]
        return files

    def read(self, paths: Mapping[str, Path]) -> "Events":
        from once.data.sets.own_tables_reader import read_own_tables

        return read_own_tables(paths, self)

    def noun(self) -> str:
        """What an item is, by the name of the items table."""
        if self.items or not self.source:
            names = [self.items or ""]
        else:
            names = [path.name for path in folder_entries(self.source)]
        return next((ITEM_TABLES[stem] for name in names if (stem := _stem(name)) in ITEM_TABLES), "item")

    def shaping(self) -> dict[str, Any]:
        """A file's name says how it is read, so the plan holds that and no more of its path."""
        named = {"items": self.items, "interactions": self.interactions}
        return super().shaping() | {key: name and Path(name).name for key, name in named.items()}


def _stem(name: str) -> str:
    return Path(name).name.lower().partition(".")[0]
