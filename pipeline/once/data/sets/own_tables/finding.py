"""Which files of a folder are the items table and the interactions table."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from once.data.files.suffixes import DELIMITED, JSON, PARQUET, WORKBOOKS, suffix
from once.data.sets.folders import folder_entries, listing
from once.errors import OnceError
from once.storage.locations import locate

TABLES = ("items", "interactions")
# The usual names of an items table, each with what it calls an item.
ITEM_TABLES = {
    "items": "item",
    "movies": "movie",
    "books": "book",
    "news": "news",
    "articles": "item",
    "products": "product",
    "games": "game",
    "songs": "song",
    "catalog": "item",
}
USUAL_NAMES = {
    "items": list(ITEM_TABLES),
    "interactions": ["interactions", "ratings", "clicks", "views", "events", "reviews", "purchases", "log"],
}
# What else gives a table away, where no file has a usual name.
OTHER_NAMES = {
    "items": r"\.item$|^meta(data)?[_.]|^(artists|tracks|catalogue|item|movie|book|product|anime)\.",
    "interactions": r"\.inter$|^u\.data$|^user_artists\.|^(review|rating|interaction|transaction"
    r"|recommendation|behaviou?r|order|play|listen)s?([_.]|$)",
}


def find_tables(source: str, named: Mapping[str, str | None], wanted: Iterable[str]) -> dict[str, Path]:
    """The file or Parquet folder of each `wanted` table. `named` has the names that params give."""
    folder = locate(source)
    entries = [path for path in folder_entries(source) if _could_be_a_table(path)]
    found = {table: [folder / name] if name else _by_name(table, entries) for table, name in named.items()}
    files = [path for path in entries if path.is_file()]
    for table, other in (TABLES, TABLES[::-1]):
        if not found[table] and len(files) == 1 and suffix(files[0]) in WORKBOOKS:
            found[table] = files  # with a sheet for each table
        elif not found[table] and len(files) == 2 and len(found[other]) == 1:
            found[table] = [path for path in files if path not in found[other]]
    missing = [table for table in wanted if len(found[table]) != 1 or not found[table][0].exists()]
    if missing:
        needs = [
            f"one {table} table, called {named[table] or ', '.join(USUAL_NAMES[table])}" for table in missing
        ]
        keys = [f"overrides.dataset.{table}" for table in missing]
        raise OnceError(
            f"source: {folder} needs {'; and '.join(needs)}. It holds: {listing(folder)}. "
            f"Name the file in {' and '.join(keys)}."
        )
    return {table: found[table][0] for table in wanted}


def last_word(path: Path) -> str:
    """`books` for `books.csv.gz` and for `BX-Books.csv`."""
    return re.split(r"[\W_]", _stem(path))[-1]


def _stem(path: Path) -> str:
    return path.name.lower().partition(".")[0]


def _could_be_a_table(path: Path) -> bool:
    if path.name.lower().startswith((".", "~$", "readme", "license")):
        return False
    if path.is_dir():
        return next(path.glob("*.parquet"), None) is not None or next(path.glob("*=*"), None) is not None
    return suffix(path) in (*DELIMITED, *JSON, *PARQUET, *WORKBOOKS)


def _by_name(table: str, entries: list[Path]) -> list[Path]:
    """The entries with the most telling names. A CSV or Parquet file goes before the workbook beside it."""
    usual = [path for path in entries if _stem(path) in USUAL_NAMES[table]]
    exported = [path for path in usual if suffix(path) in (".csv", ".tsv", ".parquet", ".jsonl", ".ndjson")]
    telling = [path for path in entries if re.search(OTHER_NAMES[table], path.name.lower())]
    of_another = "|".join(pattern for other, pattern in OTHER_NAMES.items() if other != table)
    alike = [
        path
        for path in entries
        if last_word(path) in USUAL_NAMES[table] and not re.search(of_another, path.name.lower())
    ]
    return exported or usual or telling or alike
