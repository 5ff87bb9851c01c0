"""Workbooks of Excel and LibreOffice."""

from collections.abc import Collection, Sequence
from pathlib import Path

import fastexcel
import polars as pl

from once.data.files.lines import TextFile
from once.data.files.table import HEAD_ROWS, PREAMBLE_LINES, Layout, Table, find_layout
from once.errors import OnceError

# A cell with a time of day alone has the calendar's first day, and one with a date alone has midnight.
FILLED_IN = r"^(?:1899-12-3[01]|1904-01-01) (\d\d:\d\d:[\d.]+)$|^(\d{4}-\d\d-\d\d) 00:00:00$"


def open_workbook(path: Path, known: Collection[str], header: Sequence[str] | None) -> Table:
    """The sheet with the most `known` column names, as a table of text."""
    try:
        book = fastexcel.read_excel(path.read_bytes())
        sheets = {name: _cells(book, name) for name in book.sheet_names}
    except fastexcel.FastExcelError as error:
        raise OnceError(f"{path} is not a sound workbook ({str(error).splitlines()[0]}).") from None
    layouts: dict[str, Layout] = {}
    for name, cells in sheets.items():
        top = cells.head(2 * PREAMBLE_LINES).rows()
        if any(map(any, top)):
            layouts[name] = find_layout(top, known, header)
    if not layouts:
        raise OnceError(f"{path} is empty.")
    sheet = max(layouts, key=lambda name: (layouts[name].known, sheets[name].height))
    layout = layouts[sheet]
    alike = [name for name in layouts if layouts[name].cells == layout.cells]
    if len(alike) > 1:
        raise OnceError(
            f"{path}: the sheets {' and '.join(alike)} have the same columns. Put the table on one sheet."
        )
    rows = sheets[sheet].select(
        pl.nth(n).alias(name) for n, name in enumerate(layout.names[: sheets[sheet].width])
    )
    rows = rows.with_row_index("line", 1).slice(layout.skipped)
    rows = rows.filter(pl.any_horizontal(pl.exclude("line") != ""))
    return Table(
        TextFile(path, sheet, unit="row"),
        rows.drop("line").head(HEAD_ROWS),
        lambda names, _: rows.select("line", *names),
        layout.headerless,
    )


def _cells(book: fastexcel.ExcelReader, sheet: str) -> pl.DataFrame:
    cells = book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes="string").to_polars()
    return cells.select(pl.all().fill_null("").str.strip_chars().str.replace(FILLED_IN, "$1$2"))
