"""A file of items to rank: an items table, or a `.txt` file with a title on each line."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polars as pl

from once.data.files.columns import TEXT_ROLES, USUAL, Column, best_text, called, known_names, text_candidates
from once.data.files.lines import TextFile
from once.data.files.tabular import open_table
from once.data.files.text import clean_text
from once.data.files.values import clean_ids, refuse_rounded_ids
from once.errors import OnceError


def read_candidates(path: Path, fields: Sequence[str]) -> list[dict[str, Any]]:
    """Each item's `item_id`, `title` and other `fields` as clean text, and its `vector`, where given."""
    if path.suffix.lower() == ".txt":
        titles = clean_text(pl.Series([line for _, line in TextFile(path).lines()], dtype=pl.String), "title")
        return [{"title": title} for title in titles if title]
    table = open_table(path, known_names(["id", *TEXT_ROLES], {}))
    ids = called(table.header, USUAL["id"])[:1]
    names = {field: text_candidates(table, field) for field in ("title", *fields)}
    if not ids and not names["title"]:
        columns = (
            "It has no header" if table.headerless else f"Its columns are: {', '.join(table.header)[:200]}"
        )
        raise OnceError(
            f"{path} has no title or item_id column. {columns}. "
            "Give it a header, or call it .txt if it is a list of titles."
        )
    vectors = called(table.header, ["vector"])[:1]
    used = [*ids, *vectors, *(name for found in names.values() for name in found)]
    table.refuse_repeated(used)
    rows = table.rows(used)
    items = rows.select("line")
    for name in ids:
        refuse_rounded_ids(table.file, rows["line"], rows[name])
        items = items.with_columns(item_id=clean_ids(rows[name]))
    for field, found in names.items():
        if column := best_text((Column(rows[name]) for name in found), field):
            items = items.with_columns(clean_text(column.values, field).alias(field))
    table.file.refuse_long_cells(items)
    for name in vectors:
        items = items.with_columns(vector=rows[name])
    return items.drop("line").to_dicts()
