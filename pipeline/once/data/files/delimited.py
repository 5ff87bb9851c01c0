"""CSV and TSV files as people save them. Polars reads them, once any irregular rows are mended."""

import mmap
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import polars as pl

from once.data.files.lines import TextFile
from once.data.files.table import PREAMBLE_LINES, Layout, Table, find_layout
from once.data.files.values import are_small_numbers
from once.errors import OnceError

SEPARATORS = ("::", "\t", ";", "|", ",")  # the less often one occurs in text, the earlier
UNIT_SEPARATOR = "\x1f"  # stands in for `::`, since polars splits at one byte
HEAD_CHARACTERS = 1 << 19
QUOTED = r'"(?:[^"]|"")*"'


def open_delimited(file: TextFile, known: Collection[str], header: Sequence[str] | None) -> Table:
    """A delimited file as a table, with the separator that gives it the most `known` column names."""
    _, block = next(file.blocks(HEAD_CHARACTERS), (1, b""))
    top = block.decode().split("\n", 2 * PREAMBLE_LINES)[: 2 * PREAMBLE_LINES]
    choices = []
    for separator in [each for each in SEPARATORS if any(each in line for line in top)] or ",":
        cells = split_cells(pl.Series(top), separator).to_list()
        if not any(map(any, cells)):
            raise OnceError(f"{file} is empty.")
        layout = find_layout(cells, known, header)
        width, count = Counter(len(row) for row in cells if any(row)).most_common(1)[0]
        rare = separator in SEPARATORS[:2]
        fit = (count, rare, width) if width > 1 else (0, False, len(layout.cells))
        choices.append(((layout.known, len(layout.cells) > 1, *fit), separator, layout))
    _, separator, layout = max(choices, key=lambda choice: choice[0])
    reader = _Reader(file, separator if len(layout.cells) > 1 else UNIT_SEPARATOR, layout)
    records = next(reader.records(HEAD_CHARACTERS))
    head = reader.parse(records, layout.names)
    regular = records.select(pl.col("regular") & (pl.col("lines") == 1))["regular"].all()
    return Table(file, head.drop("line"), partial(reader.load, head if regular else None), layout.headerless)


def split_cells(lines: pl.Series, separator: str) -> pl.Series:
    """Each line's stripped cells. Quotes count only where they enclose a whole cell; any others are text."""
    end = f"\\x{ord(UNIT_SEPARATOR if separator == '::' else separator):02x}"
    if separator == "::":
        lines = lines.str.replace_all(separator, UNIT_SEPARATOR, literal=True)
        separator = UNIT_SEPARATOR
    cell = pl.element().str.strip_suffix(separator).str.strip_chars()
    unquoted = cell.str.slice(1).str.strip_suffix('"').str.replace_all('""', '"', literal=True)
    cells = (lines + separator).str.extract_all(f" *{QUOTED} *{end}|[^{end}]*{end}")
    return cells.list.eval(pl.when(cell.str.contains(f"^{QUOTED}$")).then(unquoted).otherwise(cell))


@dataclass(frozen=True)
class _Reader:
    file: TextFile
    written: str  # the separator in the file
    layout: Layout

    @property
    def separator(self) -> str:
        return UNIT_SEPARATOR if self.written == "::" else self.written

    def load(self, head: pl.DataFrame | None, names: list[str], numeric: Collection[str]) -> pl.DataFrame:
        """All rows. With a `head` whose rows were all regular, polars first tries the file as it stands."""
        plain = self.file.encoding.lower() == "utf-8" and self.file.path.suffix.lower() != ".gz"
        if head is not None and plain and self.written != "::":
            rows = self._as_it_stands(head, numeric)
            if rows is not None:
                return rows.select("line", *names)
        return pl.concat(self.parse(records, names) for records in self.records())

    def _as_it_stands(self, head: pl.DataFrame, numeric: Collection[str]) -> pl.DataFrame | None:
        """The file straight through polars, or None unless each line proves to be one whole row."""
        names = self.layout.names
        with self.file.path.open("rb") as raw, mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ) as data:
            quoted = data.find(b'"') >= 0
            backslash = data.find(b"\\") if quoted else -1  # one byte is found far sooner than two
            escaped = backslash >= 0 and data.find(b'\\"', backslash) >= 0
            if escaped or re.search(b"\r[^\n]", data[:HEAD_CHARACTERS]):
                return None
        scan = partial(
            pl.scan_csv,
            self.file.path,
            glob=False,
            has_header=False,
            skip_lines=self.layout.skipped,
            separator=self.separator,
            quote_char='"' if quoted else None,
        )
        schema = {name: _number_type(head[name]) if name in numeric else pl.String for name in names}
        small = [name for name in names if name not in numeric and are_small_numbers(head[name])]
        compact = scan(schema=schema).with_columns(_small_number(name) for name in small)
        for attempt in (compact, scan(schema=dict.fromkeys(names, pl.String))):
            with suppress(pl.exceptions.PolarsError):  # the head may have promised numbers in vain
                rows = attempt.collect()
                break
        else:
            return None
        texts = rows.select(pl.col(pl.String)).get_columns() if quoted else []
        broken = pl.col(pl.String).str.contains("\n", literal=True).any()
        if texts and any(rows.lazy().select(broken).collect().row(0)):
            return None
        rows = rows.with_row_index("line", self.layout.skipped + 1)
        if rows[names[-1]].has_nulls():  # polars fills up a row that is too short
            rows = rows.filter(~pl.all_horizontal(pl.exclude("line").is_null()))
            inside = sum(column.str.count_matches(self.separator, literal=True).sum() for column in texts)
            if self._count_separators() != inside + rows.height * (len(names) - 1):
                return None
        return rows

    def _count_separators(self) -> int:
        with self.file.path.open("rb") as raw:
            for _ in range(self.layout.skipped):
                raw.readline()
            return sum(block.count(self.separator.encode()) for block in iter(lambda: raw.read(1 << 20), b""))

    def records(self, characters: int | None = None) -> Iterator[pl.DataFrame]:
        """Blocks of records: each one's `text`, first `line`, number of `lines` and whether it is `regular`.

        A quoted cell may span lines where that makes a whole row, so a stray quote swallows none.
        """
        end = f"\\x{ord(self.separator):02x}"
        others = len(self.layout.cells) - 1
        cell = f'(?: *{QUOTED} *| *(?:[^"{end}\\n ][^{end}\\n]*)?)'
        unfinished = f'(?:{cell}{end}){{0,{others}}} *"(?:[^"]|"")*\\z'
        whole = f"{cell}(?:{end}{cell}){{{others}}}\\n"
        rest = ""
        line = self.layout.skipped + 1
        for first, block in self.file.blocks(characters):
            text = block.decode().removesuffix("\n") + "\n"
            if first < line and not rest:
                text = "".join(text.split("\n", line - first)[line - first :])
            text = rest + text.replace(self.written, self.separator)
            found = _matches(text, f"{whole}|{unfinished}|.*\\n" if '"' in text else None)
            rest = ""
            if len(found) and found.tail(1).str.contains(f"^{unfinished}")[0]:
                rest = found[-1]  # the next block may close its quote
                found = found.head(-1)
            records = self._numbered(found, line)
            line += int(records["lines"].sum())
            yield records
        if rest:
            yield self._numbered(_matches(rest, f"{whole}|.*\\n"), line)

    def _numbered(self, texts: pl.Series, line: int) -> pl.DataFrame:
        end = f"\\x{ord(self.separator):02x}"
        cell = f'(?:{QUOTED}|[^"{end}\\n]*)'
        regular = f"^{cell}(?:{end}{cell}){{{len(self.layout.cells) - 1}}}$"
        texts = texts.str.strip_suffix("\n")
        lines = texts.str.count_matches("\n", literal=True) + 1
        records = pl.DataFrame({"text": texts, "lines": lines, "line": lines.cum_sum() - lines + line})
        if (lines > 1).any():
            records = self._without_false_joins(records)
        return records.with_columns(regular=pl.col("text").str.contains(regular) | (pl.col("text") == ""))

    def _without_false_joins(self, records: pl.DataFrame) -> pl.DataFrame:
        """Part lines that two stray quotes joined: each is a whole row, and they share a column of ids."""
        joined = records.filter(pl.col("lines") > 1).rename({"line": "start"})
        parts = joined.with_columns(pl.col("text").str.split("\n"), offset=pl.int_ranges("lines"))
        parts = parts.explode("text", "offset").filter(pl.col("text").str.contains(r"\S"))
        parts = parts.with_columns(cells=split_cells(parts["text"], self.separator))
        width = len(self.layout.cells)
        parts = parts.filter((pl.col("cells").list.len() == width).all().over("start"))
        ids = [pl.col("cells").list.get(n).str.contains(r"^\S*\d\S*$").all() for n in range(width)]
        spaced = pl.col("text").str.contains(f"{self.separator} ", literal=True) & (pl.col("offset") > 0)
        parts = parts.with_columns(
            apart=pl.any_horizontal(ids).over("start"), prose=spaced.any().over("start")
        )
        self.file.refuse(
            parts.filter(~pl.col("apart"), ~pl.col("prose")).select(
                line="start", last=pl.col("start") + pl.col("lines") - 1
            ),
            "a quote opens here and closes on line {last}, yet each line looks like a whole row. "
            "Double a quote that is text, and put its field in quotes, or save the table as Parquet",
        )
        parts = parts.filter("apart")
        # The blank lines among the parts are left out, so the first part counts them.
        lines = pl.when(offset=0).then(pl.col("lines") - pl.len().over("start") + 1).otherwise(1)
        apart = parts.select("text", lines=lines, line=pl.col("start") + pl.col("offset"))
        kept = records.filter(~pl.col("line").is_in(parts["start"].implode()))
        return pl.concat([kept, apart.cast(kept.schema)]).sort("line")

    def parse(self, records: pl.DataFrame, names: list[str]) -> pl.DataFrame:
        """`line` and the columns `names` of the records that are not blank."""
        records = records.filter(pl.col("text").str.contains(f'[^\\s"\\x{ord(self.separator):02x}]'))
        texts = records["text"]
        if not records["regular"].all():
            irregular = records["regular"].not_().arg_true()
            texts = texts.clone().scatter(irregular, self._mended(records[irregular]))
        schema = dict.fromkeys(self.layout.names, pl.String)
        rows = pl.DataFrame(schema=schema).lazy()
        if len(texts):
            content = texts.str.join("\n").cast(pl.Binary).item()
            rows = pl.scan_csv(content, has_header=False, separator=self.separator, schema=schema)
        return rows.with_columns(records["line"]).select("line", *names).collect()

    def _mended(self, records: pl.DataFrame) -> pl.Series:
        """Records with stray quotes, spaces around quotes or spare separators, rewritten as regular CSV."""
        separator = self.separator
        header = self.layout.cells
        needed = max(n + 1 for n, name in enumerate(header) if name or n == 0)  # less any trailing separators
        # Some exports escape a quote with a backslash, but leave a backslash that ends a cell as it is.
        escapes = {f'\\"{separator}"': f'\\"{separator}"', '\\""' + separator: '"""' + separator, '\\"': '""'}
        cells = split_cells(records["text"].str.replace_many(escapes, leftmost=True), separator)
        as_written = split_cells(records["text"], separator)
        stray = as_written.list.eval(pl.element().str.contains('\\"', literal=True)).list.any()
        cells = cells.zip_with(stray | (as_written.list.len() != len(header)), as_written)
        count = cells.list.len()
        spare = (count != len(header)) & (cells.list.slice(needed).list.join("") != "")
        above = f"the header on line {self.layout.skipped}" if self.layout.skipped else "the table"
        self.file.refuse(
            records.select("line", count=count).filter((count < needed) | spare),
            f"it has {{count}} fields, and {above} has {needed}. "
            f"A text that holds {self.written!r} must be in quotes",
        )
        cells = cells.list.gather(list(range(len(header))), null_on_oob=True)
        quoted = '"' + pl.element().fill_null("").str.replace_all('"', '""', literal=True) + '"'
        return cells.list.eval(quoted).list.join(separator)


def _matches(text: str, pattern: str | None) -> pl.Series:
    """The matches of `pattern` in a text that ends a line, or with no pattern its lines."""
    if not text:
        return pl.Series([], dtype=pl.String)
    if pattern is None:
        return pl.Series([text]).str.split("\n").explode().head(-1)
    return pl.Series([text]).str.extract_all(pattern).explode()


def _small_number(name: str) -> pl.Expr:
    """Text as integers, in a quarter of the memory. It fails on `007`, which would lose its zeros."""
    texts = pl.col(name)
    unusual = (texts < "1") & (texts != "0")  # a leading zero, sign or space sorts before 1
    return pl.when(unusual).then(-1).otherwise(texts.cast(pl.Int32)).cast(pl.UInt32).alias(name)


def _number_type(texts: pl.Series) -> type[pl.DataType]:
    """The type that polars can parse all of `texts` as."""
    for dtype in (pl.Int64, pl.Float64):
        if texts.cast(dtype, strict=False).null_count() == texts.null_count():
            return dtype
    return pl.String
