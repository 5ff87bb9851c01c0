"""A table in CSV, TSV, Parquet or JSON Lines, read as text with each row's line."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any

import polars as pl

from once.data.files.delimited import SEPARATORS, records, split_line
from once.data.files.lines import TextFile
from once.errors import OnceError

PREAMBLE_LINES = 30  # titles and export details that may stand above a header
BATCH_ROWS = 2_000  # few, since the garbage collector walks every row that is held

Row = tuple[int, list[str]]


def plain_name(name: str) -> str:
    """`User ID`, `userId` and `user_id` are one name."""
    return re.sub(r"[\W_]", "", name.casefold())


@dataclass(frozen=True)
class Table:
    file: TextFile
    header: list[str]
    _read: Callable[[list[str]], pl.DataFrame]  # `line`, then the columns of these names as 0, 1, ...

    def read(self, columns: Mapping[str, str]) -> pl.DataFrame:
        """`line`, and each of the file's `columns` under its key, as stripped text."""
        for name in columns.values():
            if self.header.count(name) > 1:
                raise OnceError(f"{self.file} has two columns called {name}.")
        table = self._read(list(columns.values()))
        if not table.height:
            raise OnceError(f"{self.file} has no rows.")
        texts = {key: pl.col(str(n)).fill_null("").str.strip_chars() for n, key in enumerate(columns)}
        self.file.refuse_long_cells(table := table.select("line", **texts))
        return table


def open_table(path: Path, names: set[str]) -> Table:
    """A text file's header is the line near its top with the most of `names`, as `plain_name` spells them."""
    file, name = TextFile(path), path.name.lower().removesuffix(".gz")
    if name.endswith(".parquet"):
        return _parquet(file)
    return _json_lines(file) if name.endswith((".jsonl", ".ndjson", ".json")) else _delimited(file, names)


def _parquet(file: TextFile) -> Table:
    try:
        frame = pl.read_parquet(file.path, glob=False)
    except pl.exceptions.PolarsError as error:
        raise OnceError(f"{file} is not a sound Parquet file ({error}).") from None

    def text(name: str) -> pl.Series:
        column = frame[name]
        if column.dtype.is_float() and ((column.round() == column) & (column.abs() < 2**53)).all():
            column = column.cast(pl.Int64)  # pandas keeps whole numbers as floats beside a missing one
        if isinstance(column.dtype, pl.List):
            return column.cast(pl.List(pl.String)).list.join(", ")
        if column.dtype.is_nested():
            raise OnceError(f"{file}: the column {name} holds {column.dtype}, not text or numbers.")
        return column.cast(pl.String)

    def read(names: list[str]) -> pl.DataFrame:
        return pl.DataFrame({str(n): text(name) for n, name in enumerate(names)}).with_row_index("line", 1)

    return Table(file, frame.columns, read)


def _json_lines(file: TextFile) -> Table:
    def objects() -> Iterator[tuple[int, dict[str, Any]]]:
        for number, line in file.lines():
            if line.strip():
                try:
                    yield number, {**json.loads(line, parse_int=str, parse_float=str)}
                except (ValueError, TypeError, RecursionError):
                    raise file.error(number, "it is not one JSON object") from None

    def text(value: object) -> str:
        if isinstance(value, list):
            return ", ".join(map(text, value))
        return "" if value is None else str(value).encode(errors="replace").decode()

    def read(names: list[str]) -> pl.DataFrame:
        return _frame(
            ((number, [text(row.get(name)) for name in names]) for number, row in objects()), len(names)
        )

    return Table(file, list(dict.fromkeys(key for _, row in islice(objects(), 10_000) for key in row)), read)


def _delimited(file: TextFile, names: set[str]) -> Table:
    lines = file.lines()
    top = list(islice(lines, PREAMBLE_LINES))
    if not any(line.strip() for _, line in top):
        raise OnceError(f"{file} is empty.")
    splits = [
        (number, separator, split_line(line, separator)) for number, line in top for separator in SEPARATORS
    ]
    # With no known name, the widest line is the best guess, and the caller says what it lacks.
    start, separator, cells = max(
        splits, key=lambda split: (len(names & set(map(plain_name, split[2]))), len(split[2]))
    )
    header = [cell.strip() for cell in cells]
    needed = max(n + 1 for n, name in enumerate(header) if name or n == 0)  # less any trailing separators

    def rows(picks: list[int]) -> Iterator[Row]:
        for number, cells in records(file, chain(top[start:], lines), separator, len(header)):
            if len(cells) != len(header) and (len(cells) < needed or "".join(cells[needed:]).strip()):
                if "".join(cells).strip():
                    raise file.error(
                        number,
                        f"it has {len(cells)} fields, and the header on line {start} has {needed}. "
                        f"A text that holds {separator!r} must be in quotes",
                    )
            elif cells[0].strip() or "".join(cells).strip():
                yield number, [cells[pick] for pick in picks]

    return Table(file, header, lambda wanted: _frame(rows(list(map(header.index, wanted))), len(wanted)))


def _frame(rows: Iterator[Row], width: int) -> pl.DataFrame:
    schema = {"line": pl.UInt32, **{str(n): pl.String for n in range(width)}}
    frames = [pl.DataFrame(schema=schema)]
    while batch := list(islice(rows, BATCH_ROWS)):
        numbers, cells = zip(*batch, strict=True)
        frames.append(
            pl.DataFrame(dict(zip(schema, [numbers, *zip(*cells, strict=True)], strict=True)), schema)
        )
    return pl.concat(frames, rechunk=True)
