"""Items with the text that GENRE tasks wrote, as the content encoder reads them."""

from collections.abc import Collection

import polars as pl

from once.config.task_files import SUMMARY


def with_written_fields(items: pl.DataFrame, written: pl.DataFrame) -> pl.DataFrame:
    """`written` has `item_id` and a column for each field. An item that got no reply stays as it is."""
    blank = {field: pl.lit("") for field in written.columns if field not in items}
    return items.with_columns(**blank).update(written, on="item_id")


def like_real_items(generated: pl.DataFrame, fields: Collection[str]) -> pl.DataFrame:
    """Where real items have summaries, a generated item's description is read as its summary."""
    if SUMMARY not in fields:
        return generated
    return generated.with_columns(pl.col("description").alias(SUMMARY), description=pl.lit(""))
