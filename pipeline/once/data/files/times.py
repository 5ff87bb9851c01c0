"""A column of times, in any of the usual spellings, as numbers that sort."""

from itertools import product

import polars as pl

from once.data.files.lines import TextFile
from once.errors import OnceError

CLOCKS = ["", " %H:%M", " %H:%M:%S%.f", " %H:%M:%S%.f%#z", " %H:%M%#z", " %I:%M %p", " %I:%M:%S %p"]
CLEAR = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %B %Y", "%B %d, %Y", "%B %d %Y", "%d-%b-%Y"]
MONTH_FIRST = ["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"]
DAY_FIRST = ["%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"]


def parse_times(file: TextFile, table: pl.DataFrame, spelling: str | None = None) -> pl.Series:
    """From `table`'s columns `line` and `time`. Numbers stay as they are, since only their order counts."""
    file.refuse(table.filter(pl.col("time") == ""), "its time is empty")
    texts = table["time"]
    if spelling:
        try:
            times = _as(texts, spelling)
        except pl.exceptions.PolarsError as error:
            raise OnceError(f"overrides.dataset.time_format {spelling!r} cannot be used: {error}") from None
        file.refuse(
            table.filter(times.is_null()),
            f"the time {{time!r}} is not spelled {spelling.replace('{', '{{').replace('}', '}}')}",
        )
        return times
    for number in (pl.Int64, pl.Float64):
        if (
            (times := texts.str.replace(",", ".", literal=True).cast(number, strict=False))
            .is_finite()
            .fill_null(False)
            .all()
        ):
            return times
    if times.is_finite().any():
        file.refuse(
            table.filter(~times.is_finite().fill_null(False)),
            "the time {time!r} is not a number, unlike others",
        )

    texts = texts.str.replace(r"(\d)T(\d)", "$1 $2").str.replace(r"(Z| UTC)$", "+00:00")
    month, day = (_parse(texts, CLEAR + dates) for dates in (MONTH_FIRST, DAY_FIRST))
    if not month.has_nulls() and not day.has_nulls():
        file.refuse(
            table.filter(month != day),
            "the time {time!r} could be day first or month first, and no other line settles it. Give "
            "overrides.dataset.time_format, such as '%d/%m/%Y %H:%M', or write dates as 2024-01-31",
        )
    times = min(month, day, key=pl.Series.null_count)
    file.refuse(
        table.filter(times.is_null()),
        "{time!r} is not a time, or its day and month are not in the order of the other lines. Write it "
        "as 2024-01-31 13:45:00, or give overrides.dataset.time_format",
    )
    return times


def _parse(texts: pl.Series, dates: list[str]) -> pl.Series:
    """Null from the first text that fits no spelling on. Each spelling that occurs costs one pass."""
    times = pl.Series([None], dtype=pl.Int64).new_from_index(0, len(texts))
    while times.has_nulls():
        text = texts.filter(times.is_null()).head(1)
        spellings = (date + clock for date, clock in product(dates, CLOCKS))
        if not (
            fits := next((spelling for spelling in spellings if not _as(text, spelling).has_nulls()), None)
        ):
            break
        times = times.fill_null(_as(texts, fits))
    return times


def _as(texts: pl.Series, spelling: str) -> pl.Series:
    """Microseconds. A year of two digits must not pass for a year of four."""
    times = texts.str.to_datetime(spelling, time_unit="us", time_zone="UTC", strict=False)
    return pl.select(pl.when(times.dt.year() >= 1000).then(times.dt.epoch())).to_series()
