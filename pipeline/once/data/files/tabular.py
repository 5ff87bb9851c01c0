"""Opening a table by its file's suffix: delimited text, JSON, Parquet or a workbook."""

from collections.abc import Collection, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from once.data.files.delimited import open_delimited
from once.data.files.frames import to_polars
from once.data.files.json_lines import open_json
from once.data.files.lines import TextFile
from once.data.files.suffixes import JSON, PARQUET, WORKBOOKS, parquet_parts, suffix
from once.data.files.table import HEAD_ROWS, Table, distinct_names
from once.errors import OnceError

MAX_LINE = 1 << 28  # characters, since a column that is not used may hold anything


def as_table(
    source: Any,
    name: str,
    known: Collection[str],
    *,
    encoding: str | None = None,
    header: Sequence[str] | None = None,
) -> Table:
    """The table at a path, as `open_table` gives it, or a table in memory, which messages call `name`."""
    if not isinstance(source, str | PathLike):
        return Table.of(to_polars(source, name), name)
    if not (path := Path(source).expanduser()).exists():
        raise OnceError(f"There is no {path} to read the {name} from.")
    return open_table(path, known, encoding=encoding, header=header)


def open_table(
    path: Path, known: Collection[str], *, encoding: str | None = None, header: Sequence[str] | None = None
) -> Table:
    """The table in a file, or in a folder of Parquet files.

    `known` are the names, as `plain_name` spells them, by which its header is recognised. `header` names
    the columns of a text file or a sheet that has none.
    """
    if path.is_dir() or suffix(path) in PARQUET:
        return _open_parquet(path)
    if suffix(path) in WORKBOOKS:
        from once.data.files.workbooks import open_workbook

        return open_workbook(path, known, header)
    file = TextFile(path, encoding=encoding or "UTF-8", max_line=MAX_LINE)
    return open_json(file) if suffix(path) in JSON else open_delimited(file, known, header)


def _open_parquet(path: Path) -> Table:
    def collect(rows: pl.LazyFrame) -> pl.DataFrame:
        try:
            return rows.collect()
        except pl.exceptions.PolarsError as error:
            raise OnceError(f"{path} is not a sound Parquet file ({str(error).splitlines()[0]}).") from None

    scan = pl.scan_parquet(parquet_parts(path), glob=False, hive_partitioning=path.is_dir())
    head = collect(scan.head(HEAD_ROWS))
    names = dict(zip(head.columns, distinct_names(head.columns), strict=True))
    rows = scan.rename(names).with_row_index("line", 1)
    file = TextFile(path, unit="row")
    return Table(file, head.rename(names), lambda wanted, _: collect(rows.select("line", *wanted)))
