"""A table of any format, and where its header is."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from once.data.files.lines import TextFile
from once.data.files.values import as_text
from once.errors import OnceError

PREAMBLE_LINES = 30  # titles and export details that may stand above a header
HEAD_ROWS = 10_000
NUMBER = re.compile(r"[-+]?\d[\d\s.,:/TZ+-]*")  # or a date


def plain_name(name: str) -> str:
    """`User ID`, `userId`, `user_id` and RecBole's `user_id:token` are one name."""
    return re.sub(r":(token|float)(_seq)?\s*$|[\W_]", "", name.casefold())


@dataclass(frozen=True)
class Table:
    """A table whose first rows are at hand, and whose columns are read whole when they are asked for."""

    file: TextFile
    head: pl.DataFrame
    load: Callable[[list[str], Collection[str]], pl.DataFrame]  # what `rows` returns
    headerless: bool = False

    @staticmethod
    def of(frame: pl.DataFrame, name: str) -> "Table":
        """A frame in memory as a table, which messages call `name`."""
        frame = frame.rename(dict(zip(frame.columns, distinct_names(frame.columns), strict=True)))
        numbered = frame.with_row_index("line", 1)
        file = TextFile(Path(name), unit="row")
        return Table(file, frame.head(HEAD_ROWS), lambda names, _: numbered.select("line", *names))

    @property
    def header(self) -> list[str]:
        return self.head.columns

    def rows(self, names: Sequence[str], numeric: Collection[str] = ()) -> pl.DataFrame:
        """`line` and the columns `names`.

        Text may come as integers where that loses nothing, and in the `numeric` columns as any numbers.
        """
        rows = self.load(list(dict.fromkeys(names)), numeric)
        if not rows.height:
            raise OnceError(f"{self.file} has no rows.")
        return rows

    def read(self, columns: Mapping[str, str]) -> pl.DataFrame:
        """`line`, and each of the file's `columns` under its key, as stripped text."""
        self.refuse_repeated(columns.values())
        rows = self.rows(list(columns.values()))
        table = rows.select("line", **{key: as_text(rows[name]) for key, name in columns.items()})
        self.file.refuse_long_cells(table)
        return table

    def refuse_repeated(self, names: Collection[str]) -> None:
        """Stop if the file has two columns under one of `names`."""
        counts = Counter(name.strip() for name in self.header)
        for name in names:
            if counts[name.strip()] > 1:
                raise OnceError(f"{self.file} has two columns called {name.strip()}.")


def distinct_names(header: Sequence[str]) -> list[str]:
    """Column names that a frame can have beside `line`. A repeated name gets a space after it."""
    names = ["line"]
    for position, cell in enumerate(header, 1):
        name = cell.strip() or f"column {position}"
        while name in names:
            name += " "
        names.append(name)
    return names[1:]


@dataclass(frozen=True)
class Layout:
    """Where the rows of a text file or a sheet start, and what its columns are called."""

    skipped: int  # the lines above the first row, the header among them
    cells: list[str]  # the header's
    known: int  # how many of those are known names
    headerless: bool = False

    @property
    def names(self) -> list[str]:
        return distinct_names(self.cells)


def find_layout(top: Sequence[Sequence[str]], known: Collection[str], given: Sequence[str] | None) -> Layout:
    """The layout of a table whose first lines have the cells `top`.

    The header is the line with the most `known` names. Failing that it is the first line of the usual
    width, unless that looks like the rows below it. `given` names replace the header's, from the left.
    """
    filled = [row for row in top if any(row)]
    width = Counter(map(len, filled)).most_common(1)[0][0]
    counts = [_known_names(row, known, width) for row in top[:PREAMBLE_LINES]]
    if max(counts):
        start = counts.index(max(counts))
        headerless = False
    else:
        rows = [row for row in filled if len(row) == width]
        most = max(sum(map(bool, row)) for row in rows)
        first = next(row for row in rows if 2 * sum(map(bool, row)) > most)
        start = top.index(first)
        headerless = bool(given) or _is_like_the_rest(first, rows[rows.index(first) + 1 :])
    cells = [f"column {n + 1}" if headerless else cell for n, cell in enumerate(top[start])]
    if given:
        cells[: len(given)] = given
    return Layout(start if headerless else start + 1, cells, max(counts), headerless and not given)


def _known_names(row: Sequence[str], known: Collection[str], width: int) -> int:
    """One known name alone proves little: a film may be called `Score`, and a preamble may say `Date`."""
    count = len(set(map(plain_name, row)).intersection(known))
    if count == 1 and len(row) > 1 and (len(row) < width or any(map(NUMBER.fullmatch, row))):
        return 0
    return count


def _is_like_the_rest(first: Sequence[str], rest: Sequence[Sequence[str]]) -> bool:
    """Whether a line has numbers, or else ids, in the columns where the lines below it have them."""
    if list(first) == [str(n) for n in range(len(first))]:  # what pandas calls columns that have no name
        return False
    for pattern in (NUMBER, re.compile(r"\S*\d\S*")):
        columns = [n for n in range(len(first)) if rest and all(pattern.fullmatch(row[n]) for row in rest)]
        if columns:
            return all(pattern.fullmatch(first[n]) for n in columns)
    return any(first[n] and first[n] == row[n] for row in rest for n in range(len(first)))
