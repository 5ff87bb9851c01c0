"""Unquoted TSV files, read in blocks, with errors that name the file and the line."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from once.errors import OnceError

BLOCK_CHARACTERS = 1 << 25


def read_tsv(path: Path, columns: Sequence[str], *, at_most: int) -> Iterator[pl.DataFrame]:
    """Blocks of `line` (its number) and the first `columns`, from lines of up to `at_most` columns."""
    first, found = 1, False
    try:
        with path.open(encoding="utf-8-sig") as file:
            while lines := file.readlines(BLOCK_CHARACTERS):
                block = pl.DataFrame({"text": lines}).with_row_index("line", first)
                first += len(lines)
                block = block.filter(pl.col("text").str.contains(r"\S"))
                block = block.select("line", cells=pl.col("text").str.split("\t"))
                block = block.with_columns(count=pl.col("cells").list.len())
                refuse(
                    path,
                    block.filter(~pl.col("count").is_between(len(columns), at_most)),
                    f"has {{count}} tab-separated columns, not {at_most} ({', '.join(columns)}"
                    f"{', ...' if at_most > len(columns) else ''})",
                )
                found = found or block.height > 0
                cells = {
                    name: pl.col("cells").list.get(n).str.strip_chars() for n, name in enumerate(columns)
                }
                yield block.select("line", **cells)
    except UnicodeDecodeError as error:
        raise OnceError(f"{path} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from error
    if not found:
        raise OnceError(f"{path} is empty.")


def refuse(path: Path, bad: pl.DataFrame, cause: str) -> None:
    """Stop at the first row of `bad`, if any. `cause` may name that row's columns in braces."""
    if bad.height:
        row = bad.row(0, named=True)
        raise OnceError(f"{path}, line {row['line']}: {cause.format(**row)}.")
