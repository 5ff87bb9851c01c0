"""Writing a table block by block, in the format that its file's suffix names."""

import json
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from once.errors import OnceError
from once.runtime.text_tables import FORMULA
from once.storage.disk import atomic

PLAIN_ID = r"^[-+@][\w.@+-]*$"
Writer = Callable[[Path, pa.Schema, Iterable[pa.Table]], None]


def write_table(path: Path, blocks: Iterable[pa.Table]) -> None:
    """Write one or more blocks that share a schema. The file appears only once it is whole."""
    write = writer_for(path)
    rest = iter(blocks)
    first = next(rest)
    with atomic(path) as scratch:
        write(scratch, first.schema, chain([first], rest))


def writer_for(path: Path) -> Writer:
    writers: dict[str, Writer] = {
        ".parquet": _write_parquet,
        ".csv": partial(_write_delimited, delimiter=","),
        ".tsv": partial(_write_delimited, delimiter="\t"),
        ".jsonl": _write_json_lines,
    }
    if path.suffix.lower() not in writers:
        raise OnceError(f"{path} names no format. End it with one of: {', '.join(writers)}.")
    return writers[path.suffix.lower()]


def _write_parquet(path: Path, schema: pa.Schema, blocks: Iterable[pa.Table]) -> None:
    with pq.ParquetWriter(path, schema) as writer:
        for block in blocks:
            writer.write_table(block)


def _write_delimited(path: Path, schema: pa.Schema, blocks: Iterable[pa.Table], *, delimiter: str) -> None:
    options = pyarrow.csv.WriteOptions(delimiter=delimiter)
    with pyarrow.csv.CSVWriter(path, schema, write_options=options) as writer:
        for block in blocks:
            writer.write_table(
                pa.table([_without_formulas(name, block[name]) for name in schema.names], schema=schema)
            )


def _without_formulas(name: str, column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Put an apostrophe before each text that a spreadsheet would run as a formula.

    An id such as `@ann` or `-1042` can call nothing, and must still join, so it stays as it is.
    """
    if column.type not in (pa.string(), pa.large_string()):
        return column
    escaped = pc.replace_substring_regex(column, FORMULA, r"'\0")
    return (
        pc.if_else(pc.match_substring_regex(column, PLAIN_ID), column, escaped)
        if name.endswith("_id")
        else escaped
    )


def _write_json_lines(path: Path, _schema: pa.Schema, blocks: Iterable[pa.Table]) -> None:
    with path.open("w", encoding="utf-8") as file:
        for block in blocks:
            file.writelines(f"{json.dumps(row, ensure_ascii=False)}\n" for row in block.to_pylist())
