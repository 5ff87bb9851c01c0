"""Text files, plain or compressed, read in blocks, with errors that name the file and the line."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

import polars as pl

from once.errors import OnceError
from once.runtime.progress import progress

BLOCK_CHARACTERS = 1 << 24
MAX_LINE = 2_000_000  # characters
MAX_CELL = 100_000  # bytes
SHOWN_BYTES = 100_000_000  # a larger file gets a progress bar


class EncodingError(OnceError):
    """A file's bytes are not text in the encoding that it was read with."""

    def __init__(self, file: "TextFile", line: int) -> None:
        self.file = file
        self.cause = f"{file}, line {line}: it is not {file.encoding} text."
        super().__init__(f"{self.cause} Save the file as UTF-8.")


@dataclass(frozen=True)
class TextFile:
    """A text file, plain, gzipped or inside a zip, whose errors name it and the line."""

    path: Path
    member: str | None = None  # the file's name inside a zip, or a workbook's sheet
    encoding: str = "UTF-8"
    unit: str = "line"  # "row" for a table that has no lines
    max_line: int = MAX_LINE

    def __str__(self) -> str:
        return f"{self.path} ({self.member})" if self.member else str(self.path)

    def blocks(self, characters: int | None = None) -> Iterator[tuple[int, bytes]]:
        """Runs of whole lines, as UTF-8 with \\n between them, each with the number of its first."""
        first = 1
        size = self.path.stat().st_size
        try:
            with ExitStack() as stack:
                raw = stack.enter_context(self.path.open("rb"))
                shown = size if size > SHOWN_BYTES and not characters else 0
                bar = stack.enter_context(progress(self.path.name, shown, "B"))
                file = io.TextIOWrapper(self._unpack(raw), self.encoding, "surrogateescape")
                while text := file.read(characters or BLOCK_CHARACTERS):
                    text += (rest := file.readline(self.max_line))
                    if len(rest) == self.max_line:
                        raise self.error(
                            first + text.count("\n"), f"it is longer than {self.max_line:,} characters"
                        )
                    block = text.removeprefix("\ufeff").encode()
                    yield first, block
                    first += block.count(b"\n")
                    bar.update(raw.tell() - bar.n)
        except UnicodeEncodeError as error:
            raise EncodingError(self, first + text.count("\n", 0, error.start)) from None
        except UnicodeError:
            raise EncodingError(self, first) from None
        except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
            raise OnceError(
                f"{self} is cut off or damaged at or after line {first} ({error}). Delete it and get it anew."
            ) from None

    def lines(self) -> Iterator[tuple[int, str]]:
        for first, block in self.blocks():
            yield from enumerate(block.decode().removesuffix("\n").split("\n"), first)

    def error(self, line: int, cause: str) -> OnceError:
        return OnceError(f"{self}, {self.unit} {line}: {cause}.")

    def refuse(self, bad: pl.DataFrame, cause: str) -> None:
        """Stop at the first row of `bad`, if any. `cause` may name that row's columns in braces."""
        if bad.height:
            row = {
                name: value[:200] if isinstance(value, str) else value
                for name, value in bad.row(0, named=True).items()
            }
            raise self.error(bad["line"][0], cause.format(**row))

    def refuse_long_cells(self, table: pl.DataFrame) -> None:
        long = pl.any_horizontal(pl.col(pl.String).str.len_bytes() > MAX_CELL)
        self.refuse(table.filter(long), f"a field is longer than the limit of {MAX_CELL:,} bytes")

    def _unpack(self, raw: IO[bytes]) -> IO[bytes]:
        if self.member:
            archive = zipfile.ZipFile(raw)
            names = [name for name in archive.namelist() if PurePosixPath(name).name == self.member]
            if len(names) != 1:
                raise OnceError(f"{self.path} holds {len(names)} files called {self.member}, not one.")
            return archive.open(names[0])
        return gzip.GzipFile(fileobj=raw) if self.path.suffix.lower() == ".gz" else raw  # type: ignore[return-value]


def read_tsv(file: TextFile, columns: Sequence[str], *, at_most: int) -> Iterator[pl.DataFrame]:
    """Blocks of `line` (its number) and the first `columns`, from unquoted lines of up to `at_most`."""
    found = False
    for first, text in file.blocks():
        block = pl.DataFrame({"text": text.decode().split("\n")}).with_row_index("line", first)
        block = block.filter(pl.col("text").str.contains(r"\S"))
        block = block.select(
            "line",
            cells=pl.col("text").str.strip_chars_end("\t ").str.split("\t"),
            count=pl.col("text").str.count_matches("\t", literal=True) + 1,
        )
        file.refuse(
            block.filter((pl.col("count") < len(columns)) | (pl.col("cells").list.len() > at_most)),
            f"it has {{count}} tab-separated columns, not {at_most} ({', '.join(columns)}"
            f"{', ...' if at_most > len(columns) else ''})",
        )
        found = found or block.height > 0
        cells = (pl.col("cells").list.get(n, null_on_oob=True).alias(name) for n, name in enumerate(columns))
        block = block.select("line", *cells).with_columns(pl.col(columns).fill_null("").str.strip_chars())
        file.refuse(
            block.filter(pl.col(columns[0]).str.starts_with('"')),
            "its id is in quotes, which this format has none of",
        )
        file.refuse_long_cells(block)
        yield block
    if not found:
        raise OnceError(f"{file} is empty.")
