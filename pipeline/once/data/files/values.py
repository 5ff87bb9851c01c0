"""A column's values as text, as numbers or as ids, whichever type its file gave them."""

import json

import polars as pl

from once.data.files.lines import TextFile
from once.data.files.suffixes import WORKBOOKS, suffix

ROUNDED = r"^-?\d([.,]\d+)?[eE]\+\d+$|^-?\d[.,]\d+[eE]\d+$"
SPREADSHEET_DIGITS = 15  # a spreadsheet turns any further digits into zeros


def as_text(column: pl.Series) -> pl.Series:
    """Stripped text, which is empty where a value is missing. Lists and structs become JSON."""
    return raw_text(column).fill_null("").str.strip_chars()


def raw_text(column: pl.Series) -> pl.Series:
    """A column as text. One that is text already is returned at no cost."""
    if isinstance(column.dtype, pl.Extension):
        column = column.ext.storage()
    if column.dtype.is_nested():
        cells = [None if cell is None else json.dumps(cell, default=str) for cell in column.to_list()]
        return pl.Series(column.name, cells, pl.String)
    if column.dtype == pl.Binary:
        return _binary_text(column)
    if column.dtype == pl.Duration:
        return column.dt.to_string()
    if column.dtype.is_float():  # pandas keeps whole numbers as floats beside a missing one
        return column.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    return column.cast(pl.String)


def _binary_text(column: pl.Series) -> pl.Series:
    """Bytes that are printable text as that text, sixteen bytes as a UUID, and any others in hex."""
    digits = column.bin.encode("hex")
    if digits.str.contains(r"^([2-6].|7[^f])*$").all():
        return column.cast(pl.String)
    return digits.str.replace(r"^(.{8})(.{4})(.{4})(.{4})(.{12})$", "$1-$2-$3-$4-$5")


def as_numbers(column: pl.Series) -> pl.Series:
    """Integers if all are, else floats, with null for what is no finite number. A comma may be the point."""
    if column.dtype.is_integer():
        return column
    if not column.dtype.is_float():
        column = raw_text(column)
        for dtype in (pl.Int64, pl.Float64):
            if not column.head(100).cast(dtype, strict=False).has_nulls():
                numbers = column.cast(dtype, strict=False)
                if not numbers.has_nulls():
                    return as_numbers(numbers)
        column = column.str.strip_chars().str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    finite = column.is_finite()
    return column if finite.all() else column.set(~finite.fill_null(False), None)


def are_small_numbers(column: pl.Series) -> bool:
    """Whether all values are whole numbers, plainly spelled, that are small enough to index an array."""
    if not column.count():
        return False
    if column.dtype.is_integer():
        return bool(column.ge(0).all() and column.lt(10**7).all())
    return column.dtype == pl.String and column.str.contains(r"^(0|[1-9][0-9]{0,6})$").all()


def look_up(numbers: pl.Series, keys: pl.Series, values: pl.Series) -> pl.Series:
    """The value of each of the small `numbers` among `keys`, or null. An array is quicker than hashing."""
    size = int(pl.Series([numbers.max(), keys.max()]).drop_nulls().to_numpy().max()) + 1
    places = pl.repeat(None, size, dtype=pl.UInt32, eager=True)
    array = values.gather(places.scatter(keys, range(len(keys))))
    found = pl.col("number").map_batches(array.gather, values.dtype, is_elementwise=True)
    return pl.LazyFrame({"number": numbers}).select(found).collect().to_series()


def clean_ids(ids: pl.Series) -> pl.Series:
    """Ids as text, less what a detour through floats added: pandas' `17.0` is 17, and R's `1e+05` 100000."""
    ids = as_text(ids)
    if not ids.str.contains_any([".", "e+"]).any():
        return ids
    whole = ids.str.extract(r"^(\de\+0\d)$").cast(pl.Float64).cast(pl.Int64).cast(pl.String)
    ids = whole.fill_null(ids)
    if ids.str.contains(r"^\d+\.\d*[1-9]$").any():  # ids such as 1.0, 1.1 and 1.2
        return ids
    return ids.str.replace(r"^(-?\d+)\.0+$", "$1")


def refuse_rounded_ids(
    file: TextFile, lines: pl.Series, column: pl.Series, distinct: pl.Series | None = None
) -> None:
    """Stop if ids have lost digits, since several then stand as one. `distinct` has the ones to examine."""
    distinct = column if distinct is None else distinct
    ids = clean_ids(distinct)
    rounded = ids.str.contains(ROUNDED)
    if column.dtype.is_float():
        rounded |= distinct.cast(pl.Float64).abs() > 2 ** (24 if column.dtype == pl.Float32 else 53)
    long = ids.str.contains(rf"^[1-9][0-9]{{{SPREADSHEET_DIGITS},30}}$")
    numbers = [int(text) for text in ids.filter(long).unique().sort().head(100)]
    if len(numbers) >= 3 and all(_is_rounded(number, file) for number in numbers):
        rounded |= long
    if rounded.any():
        bad = as_text(column).is_in(as_text(distinct).filter(rounded).implode())
        row = bad.arg_true()[0]
        raise file.error(
            lines[row],
            f"the {column.name} {as_text(column[row : row + 1])[0]} has been rounded, as spreadsheets and "
            "floats round long numbers, so different ids may have become one. Export the table again from "
            "its source, with that column as text",
        )


def _is_rounded(number: int, file: TextFile) -> bool:
    """Whether a long number ends in zeros or, in a workbook, is just what a float can hold."""
    as_float = suffix(file.path) in WORKBOOKS and number > 2**53 and float(number) == number
    return as_float or not str(number)[SPREADSHEET_DIGITS:].strip("0")
