"""The UCSD Goodreads dump: JSON Lines, streamed, keeping 13 bytes of each interaction."""

import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import polars as pl

from once.data.files.lines import TextFile
from once.errors import OnceError

DATE = "%a %b %d %H:%M:%S %z %Y"


def read_titles(files: Mapping[str, Path]) -> pl.DataFrame:
    """Each work under its best edition's id, or without the works every edition, where it has a title."""

    def read(kind: str, columns: Sequence[str]) -> pl.DataFrame | None:
        paths = [path for role, path in files.items() if role.split()[0] == kind]
        blocks = [
            block for path in paths for block in _read(TextFile(path), dict.fromkeys(columns, pl.String))
        ]
        if not blocks:
            return None
        table = pl.concat(blocks).select(
            item_id=columns[0], title=pl.col(columns[1]).str.strip_chars().replace("", None)
        )
        return table.sort("title", nulls_last=True).unique("item_id", keep="first")

    works = read("works", ["best_book_id", "original_title"])
    books = read("books", ["book_id", "title"])
    if works is not None and books is not None:
        works = works.join(books, on="item_id", how="left").select(
            "item_id", title=pl.coalesce("title", "title_right")
        )
    titles = books if works is None else works
    assert titles is not None
    if titles["title"].null_count() == titles.height:
        raise OnceError("No Goodreads book has a title. Add goodreads_books.json to the source folder.")
    return titles.drop_nulls("title").sort("item_id")


def read_interactions(
    path: Path, books: pl.Series, users: dict[str, int], *, more_users: bool
) -> tuple[pl.DataFrame, Counter[str]]:
    """`user`, `item`, `rating` and, for a positive, `time`.

    `books` is sorted. `users` numbers the users, and grows if `more_users`.
    """
    file = TextFile(path)
    counts: Counter[str] = Counter()
    blocks = []
    schema = {"user_id": pl.String, "book_id": pl.String, "rating": pl.Int8, "date_added": pl.String}
    for block in _read(file, schema):
        counts["lines"] += block.height
        file.refuse(
            block.filter(~pl.col("rating").is_between(0, 5)), "the rating {rating} is not from 0 to 5"
        )
        item = books.search_sorted(block["book_id"]).clip(upper_bound=len(books) - 1)
        known = books.gather(item) == block["book_id"]
        counts["of_other_books"] += int((~known).sum())
        block = block.with_columns(item=item.cast(pl.Int32)).filter(known)

        runs = block["user_id"].rle().struct.unnest()  # a user's lines are mostly together
        number = (
            (lambda name: users.setdefault(name, len(users)))
            if more_users
            else (lambda name: users.get(name, -1))
        )
        user = np.repeat(np.fromiter(map(number, runs["value"].to_list()), np.int32), runs["len"].to_numpy())
        counts["of_other_users"] += int((user < 0).sum())
        block = block.with_columns(user=user).filter(pl.col("user") >= 0)

        added = (
            pl.when(pl.col("rating") >= 4).then("date_added").str.to_datetime(DATE, strict=False, cache=False)
        )
        block = block.with_columns(time=added.dt.epoch("s").clip(0, 2**32 - 1).cast(pl.UInt32))
        bad = block.filter(pl.col("rating") >= 4, pl.col("time").is_null())
        file.refuse(bad, "{date_added!r} is not a date like Fri Aug 25 13:55:02 -0700 2017")
        blocks.append(block.select("user", "item", "rating", pl.col("time").fill_null(0)))
    return pl.concat(blocks, rechunk=False), counts


def _read(file: TextFile, schema: Mapping[str, type[pl.DataType]]) -> Iterator[pl.DataFrame]:
    """Blocks of `line` and the fields of `schema`, all of which every line must have."""
    found = False
    for first, text in file.blocks():
        try:
            block = pl.read_ndjson(text, schema=schema) if text.strip() else pl.DataFrame(schema=schema)
        except pl.exceptions.PolarsError as error:
            raise _find_fault(file, first, text, schema, str(error)) from None
        if block.height == text.count(b"\n") + (not text.endswith(b"\n")):
            block = block.with_row_index("line", first)
        else:
            block = block.with_columns(line=pl.Series([n for n, _ in _filled(first, text)], dtype=pl.UInt32))
        for name in schema:
            file.refuse(
                block.filter(pl.col(name).is_null()), f"it has no usable {name}. Is this the right file"
            )
        file.refuse_long_cells(block)
        found = found or block.height > 0
        yield block
    if not found:
        raise OnceError(f"{file} is empty.")


def _filled(first: int, text: bytes) -> Iterator[tuple[int, bytes]]:
    return ((number, line) for number, line in enumerate(text.split(b"\n"), first) if line.strip())


def _find_fault(
    file: TextFile, first: int, text: bytes, schema: Mapping[str, type[pl.DataType]], cause: str
) -> OnceError:
    """Polars does not say which line it could not read."""
    for number, line in _filled(first, text):
        try:
            row = {**json.loads(line)}
        except (ValueError, TypeError, RecursionError):
            return file.error(number, "it is not one JSON object. Is the file cut off")
        if "rating" in schema and not (type(row.get("rating")) is int and 0 <= row["rating"] <= 5):
            return file.error(number, f"the rating {row.get('rating')!r} is not a whole number from 0 to 5")
    return OnceError(f"{file} cannot be read at or after line {first}: {cause}")
