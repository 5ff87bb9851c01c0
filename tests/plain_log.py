"""What `ingest` wrote, read back by a plain loop."""

import polars as pl

from once.data.schema import SPLITS


def spelled_out(cases, interactions):
    """The cases, each with its whole `history` of item numbers."""
    rows = interactions.lazy().collect().select("item", "positive", "split").rows()
    histories = [
        [item for item, positive, split in rows[start:end] if positive and split in SPLITS[: known + 1]]
        for known, start, end in cases.select(pl.col("split").to_physical(), "start", "end").rows()
    ]
    return cases.with_columns(history=pl.Series(histories, dtype=pl.List(pl.Int32)))


def cases_of(tables):
    return spelled_out(tables.cases, tables.interactions)


def written_cases(workspace):
    return spelled_out(workspace.table("ingest/cases"), workspace.table("ingest/interactions"))
