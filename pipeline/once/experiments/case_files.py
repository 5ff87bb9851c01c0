"""Write a data set's splits under its own ids, for another model to learn from and to score."""

from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from once.arrays.ragged import Ragged
from once.data.examples import Cases
from once.data.ingested import Ingested
from once.errors import OnceError
from once.storage.disk import atomic
from once.workspace.repository import keep_out_of_git

CASES_PER_BLOCK = 5000
FILES = ("items", "train", "validation", "test")


def write_cases(data: Ingested, folder: Path) -> None:
    """Write items.parquet and a file for each split. That of the test split has no targets."""
    paths = {name: folder / f"{name}.parquet" for name in FILES}
    if taken := [path.name for path in paths.values() if path.exists()]:
        raise OnceError(f"{folder} already has {', '.join(taken)}. Choose another folder.")
    for name, path in paths.items():
        keep_out_of_git(path)
        with atomic(path) as scratch:
            if name == "items":
                _items(data).write_parquet(scratch)
            elif name == "train" and data.is_log:
                _training_events(data).write_parquet(scratch)
            else:
                _write_split(data, name, scratch)


def _items(data: Ingested) -> pl.DataFrame:
    items = pl.read_parquet(data.folder / "items.parquet")
    hidden = pl.read_parquet(data.folder / "hidden.parquet")
    if hidden.is_empty():
        return items
    splits = pl.repeat(None, items.height, dtype=pl.String, eager=True)
    return items.with_columns(hidden=splits.scatter(hidden["item"], hidden["split"].cast(pl.String)))


def _training_events(data: Ingested) -> pl.DataFrame:
    events = pl.read_parquet(data.folder / "interactions.parquet").filter(split="train")
    return events.select(
        pl.Series("user_id", data.user_ids).gather(events["user"]),
        pl.Series("item_id", data.items["item_id"]).gather(events["item"]),
        "time",
        "positive",
    )


def _write_split(data: Ingested, split: str, path: Path) -> None:
    cases = data.cases(split)
    blocks = np.array_split(np.arange(len(cases)), 1 + len(cases) // CASES_PER_BLOCK)
    tables = (_case_table(data, cases.take(rows), labelled=split != "test") for rows in blocks)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _case_table(data: Ingested, cases: Cases, *, labelled: bool) -> pa.Table:
    """Candidates stand in the catalogue's order, since a file's own order may give the clicks away."""
    lists = {"history": cases.builder.log.histories(cases.at, None)}
    if data.is_log:
        lists["exclude"] = cases.builder.excluded(cases.at).unique()
    else:
        shown = cases.shown
        lists["candidates"] = shown.with_values(shown.values[np.lexsort((shown.values, shown.rows))])
    if labelled:
        lists["targets"] = cases.targets
    columns = {name: _item_ids(data, items) for name, items in lists.items()}
    return pa.table({"case_id": cases.ids, "user_id": data.user_ids.take(cases.at.user), **columns})


def _item_ids(data: Ingested, items: Ragged) -> pa.LargeListArray:
    return pa.LargeListArray.from_arrays(
        items.offsets, data.items["item_id"].take(items.values).combine_chunks()
    )
