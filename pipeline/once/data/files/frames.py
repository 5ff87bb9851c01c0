"""Tables that are in memory: pandas', polars' or Arrow's, a dict of columns, or a list of rows as dicts."""

import sys
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from once.data.files.table import distinct_names
from once.errors import OnceError


def to_polars(frame: Any, name: str) -> pl.DataFrame:
    """Any such table as polars'. Messages call it `name`."""
    try:
        if (pandas := sys.modules.get("pandas")) and isinstance(frame, pandas.DataFrame):
            return pl.DataFrame(_from_pandas(frame))
        if isinstance(frame, pl.LazyFrame):
            return frame.collect()
        return pl.DataFrame(frame, strict=False, infer_schema_length=None)
    except (TypeError, ValueError, pl.exceptions.PolarsError, pa.ArrowException) as error:
        raise OnceError(f"The {name} cannot be read as a table: {error}") from error


def write_frame(frame: Any, path: Path) -> None:
    """Write such a table as a Parquet file, which is then read like any other."""
    try:
        to_polars(frame, path.stem).write_parquet(path)
    except pl.exceptions.PolarsError as error:
        raise OnceError(f"The {path.stem} cannot be read as a table: {error}") from error


def _from_pandas(frame: Any) -> pa.Table:
    """An index that has a name counts as a column."""
    frame = frame.reset_index([name for name in frame.index.names if name not in (None, *frame.columns)])
    columns = [_column(column) for _, column in frame.items()]
    return pa.table(columns, names=distinct_names([str(name) for name in frame.columns]))


def _column(column: Any) -> pa.Array:
    try:
        return pa.array(column)
    except (pa.ArrowException, OverflowError):  # of mixed types, as titles are when one is the number 1984
        return pa.array(column.astype("string"))
