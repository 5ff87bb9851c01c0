"""The items table, from rows that may repeat an item."""

from collections.abc import Mapping

import polars as pl

from once.data.files.lines import TextFile
from once.data.schema import TEXT_FIELDS


def distinct_items(files: Mapping[TextFile, pl.DataFrame]) -> pl.DataFrame:
    """From rows of `line`, `item_id` and texts. A text that one row leaves blank is taken from another."""
    rows = pl.concat(files.values())
    fields = [name for name in rows.columns if name not in ("line", "item_id")]
    texts = [pl.col(field).replace("", None).drop_nulls().first().fill_null("") for field in fields]
    items = rows.group_by("item_id").agg(texts).sort("item_id")
    for file, part in files.items():
        file.refuse(part.filter(pl.col("item_id") == ""), "it has no item id")
        first = part.select("item_id").join(items, on="item_id", maintain_order="left")
        for field in fields:
            both = part.select("line", "item_id", field=pl.lit(field), here=field, before=first[field])
            file.refuse(
                both.filter(pl.col("here") != "", pl.col("here") != pl.col("before")),
                "{item_id} has the {field} {here!r} here and {before!r} in an earlier line",
            )
    blank = {field: pl.lit("") for field in TEXT_FIELDS if field not in fields}
    return items.with_columns(**blank).select("item_id", *dict.fromkeys([*TEXT_FIELDS, *fields]))
