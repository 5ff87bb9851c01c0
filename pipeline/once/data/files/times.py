"""A column of times, in any of the usual spellings, as datetimes."""

import re

import polars as pl

from once.data.files.lines import TextFile
from once.data.files.values import as_numbers, as_text, raw_text
from once.errors import OnceError

CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S%.f", " %H:%M:%S%.f%#z", " %H:%M%#z"]
CLOCKS += [" %I:%M %p", " %I:%M:%S %p"]
CLEAR = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d %B %Y", "%B %d, %Y", "%B %d %Y", "%d-%b-%Y"]
CLEAR += ["%d.%m.%y", "%d-%b-%y", "%a, %d %b %Y", "%A, %B %d, %Y", "%m %d, %Y", "%Y年%m月%d日", "%Y%m%d"]
MONTH_FIRST = ["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"]
DAY_FIRST = ["%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"]
WHOLE = ["%a %b %d %H:%M:%S %z %Y", "%a %b %d %H:%M:%S %Y", "%Y%m%d %H%M%S%#z", "%d/%b/%Y:%H:%M:%S %z"]
# Polars parses these six times as fast as a spelling with any number of decimals.
ISO = ["%Y-%m-%d"]
ISO += [f"%Y-%m-%d{gap}%H:%M:%S{end}" for gap in " T" for end in ("", "Z", "%.3f", "%.3fZ", "%.6f", "%.6fZ")]

UNITS = {"seconds": 1, "milliseconds": 10**3, "microseconds": 10**6, "nanoseconds": 10**9}  # in a second
UNIX_SECONDS = (3e8, 4.2e9)  # 1979 to 2103
SERIAL_DAYS = (32_874, 55_000)  # a spreadsheet's 1990 to 2050
SERIAL_OF_1970 = 25_569
YEAR_1000 = -30_610_224_000 * 10**6  # in microseconds from 1970
TIME = pl.Datetime("us", "UTC")


class AmbiguousDatesError(OnceError):
    """Dates read both day first and month first. `formats` has both spellings, the likelier first."""

    def __init__(self, message: str, formats: list[str]) -> None:
        super().__init__(message)
        self.formats = formats


def parse_times(file: TextFile, table: pl.DataFrame, spelling: str | None = None) -> pl.Series:
    """The column `time` of a table that also has `line`: as datetimes, or as numbers if they are no dates."""
    column = table["time"]
    if isinstance(column.dtype, pl.Date | pl.Datetime):
        file.refuse(table.filter(column.is_null()), "its time is empty")
        return column.cast(TIME)
    if spelling:
        return _spelled(file, table.with_columns(time=as_text(column)), spelling)
    if as_numbers(column.head(100)).is_not_null().mean() > 0.5:  # type: ignore[operator]
        return _from_numbers(file, table)
    texts = raw_text(column)
    if iso := next((iso for iso in ISO if not _as(texts.head(100), iso).has_nulls()), None):
        parsed = pl.col("time").str.to_datetime(iso, time_unit="us", strict=False, cache=False)
        times = pl.LazyFrame({"time": texts}).select(parsed).collect().to_series().cast(TIME)
        if not times.has_nulls() and not (times.to_physical() < YEAR_1000).any():
            return times
    return _from_words(file, table.with_columns(time=as_text(column)))


def recognise_times(sample: pl.Series) -> pl.Series:
    """Each text of a sample as a datetime, or null where it is no date, Unix time or number like 20240131."""
    numbers = as_numbers(sample)
    if numbers.is_not_null().any() and 2 * numbers.null_count() < len(numbers):
        times = _calendar(numbers)
        if times is not None:
            return times
        seconds = [numbers.cast(pl.Float64) / per_second for per_second in UNITS.values()]
        within = pl.coalesce(pl.when(each.is_between(*UNIX_SECONDS)).then(each) for each in seconds)
        return pl.select((within * 1e6).cast(pl.Int64).cast(TIME)).to_series()
    texts = _normalised(sample)
    dated = texts.str.contains(r"^\D{0,22}\d.*\d") & (texts.str.len_chars() <= 40)
    if 2 * dated.sum() < len(texts):
        return pl.repeat(None, len(texts), dtype=TIME, eager=True)
    return min((_parse(texts, dates, 3)[0] for dates in (MONTH_FIRST, DAY_FIRST)), key=pl.Series.null_count)


def are_serial_days(numbers: pl.Series) -> bool:
    """Whether numbers could all be a spreadsheet's dates, which count days."""
    return bool(len(numbers)) and numbers.is_between(*SERIAL_DAYS).fill_null(False).all()


def _spelled(file: TextFile, table: pl.DataFrame, spelling: str) -> pl.Series:
    file.refuse(table.filter(time=""), "its time is empty")
    try:
        times = _as(table["time"], spelling)
        if times.has_nulls():
            times = times.fill_null(_as(_normalised(table["time"]), spelling))
    except pl.exceptions.PolarsError as error:
        raise OnceError(f"overrides.dataset.time_format {spelling!r} cannot be used: {error}") from None
    file.refuse(
        table.filter(times.is_null()).with_columns(spelling=pl.lit(spelling)),
        "the time {time!r} is not spelled {spelling}",
    )
    return times


def _from_numbers(file: TextFile, table: pl.DataFrame) -> pl.Series:
    numbers = as_numbers(table["time"])
    if numbers.has_nulls():
        bad = table.filter(numbers.is_null()).head(1)
        bad = bad.with_columns(time=as_text(bad["time"]))
        file.refuse(bad.filter(time=""), "its time is empty")
        file.refuse(bad, "the time {time!r} is not a number, unlike others")
    sample = numbers.gather_every(len(numbers) // 1000 + 1)
    if _calendar(sample) is not None and (times := _calendar(numbers)) is not None:
        return times
    if are_serial_days(sample) and are_serial_days(numbers):
        seconds = ((numbers.cast(pl.Float64) - SERIAL_OF_1970) * 86_400).round().cast(pl.Int64)
        return (seconds * 10**6).cast(TIME)
    unit = _unit(sample.quantile(0.5, "lower"))
    if unit is None:
        return numbers
    if _unit(numbers.min()) != unit or _unit(numbers.max()) != unit:
        low, high = UNIX_SECONDS
        for other, per_second in UNITS.items():
            if other != unit:
                file.refuse(
                    table.filter(numbers.is_between(low * per_second, high * per_second)),
                    f"the time {{time}} is in {other}, and most others are in {unit}. Write all in one unit",
                )
        late = table.filter(numbers > 2 * high * UNITS[unit])
        file.refuse(late, f"the time {{time}} is no date in {unit}, as most others are")
    if numbers.dtype.is_float():
        return (numbers.cast(pl.Float64) * (1e6 / UNITS[unit])).round().cast(pl.Int64).cast(TIME)
    numbers = numbers.cast(pl.Int64)
    return (numbers // 1000 if unit == "nanoseconds" else numbers * (10**6 // UNITS[unit])).cast(TIME)


def _unit(number: object) -> str | None:
    """The unit in which a number is a likely Unix time."""
    low, high = UNIX_SECONDS
    assert isinstance(number, int | float)
    return next((unit for unit, per_second in UNITS.items() if low <= number / per_second <= high), None)


def _calendar(numbers: pl.Series) -> pl.Series | None:
    """Numbers such as 20240131 and 202401311345 as datetimes, if all of them are such."""
    digits = raw_text(numbers)
    if not digits.str.contains(r"^(199|20[0-3])\d{5}(\d\d){0,3}$").all():
        return None
    times = _as(digits.str.pad_end(14, "0"), "%Y%m%d%H%M%S")
    return times if times.null_count() == numbers.null_count() else None


def _from_words(file: TextFile, table: pl.DataFrame) -> pl.Series:
    file.refuse(table.filter(time=""), "its time is empty")
    texts = _normalised(table["time"])
    month, month_formats = _parse(texts, MONTH_FIRST)
    day, day_formats = _parse(texts, DAY_FIRST)
    if not month.has_nulls() and not day.has_nulls() and (month != day).any():
        line, text = table.select("line", "time").filter(month != day).row(0)
        cause = f"the time {text!r} could be day first or month first, and no other line settles it"
        readings = sorted([(day, day_formats), (month, month_formats)], key=lambda pair: _span(pair[0]))
        raise AmbiguousDatesError(str(file.error(line, cause)), [formats[0] for _, formats in readings])
    times = min(month, day, key=pl.Series.null_count)
    file.refuse(
        table.filter(times.is_null()),
        "{time!r} is not a time, or its day and month are not in the order of the other lines. Write it "
        "as 2024-01-31 13:45:00, or give overrides.dataset.time_format",
    )
    return times


def _span(times: pl.Series) -> float:
    return float(times.dt.epoch().to_numpy().std())


def _normalised(texts: pl.Series) -> pl.Series:
    """One spelling for what may stand between a date and its time, and for UTC."""
    texts = texts.str.replace(r"(\d)(?:T|,?\s+)(\d\d?:|\d{6})", "$1 $2")
    return texts.str.replace(r"(Z| UTC| GMT)$", "+00:00").str.replace("\u202f", " ", literal=True)


def _parse(texts: pl.Series, dates: list[str], misfits: int = 0) -> tuple[pl.Series, list[str]]:
    """The times, and the spellings that occur, each of which costs one pass.

    It gives up, and leaves the rest null, once more than `misfits` texts have fitted no spelling.
    """
    times = pl.repeat(None, len(texts), dtype=TIME, eager=True)
    used = []
    skipped = 0
    while skipped <= misfits and times.null_count() > skipped:
        if fits := _spelling(texts.filter(times.is_null())[skipped], CLEAR + dates):
            times = times.fill_null(_as(texts, fits))
            used.append(fits)
        else:
            skipped += 1
    return times, used


def _spelling(text: str, dates: list[str]) -> str | None:
    """The spelling of one text: one of `dates` with one of the clocks, or a whole one."""
    day = pl.Series([re.sub(r" \d\d?:.*", "", text)])
    date = next((date for date in dates if not _as(day, date).has_nulls()), None)
    spellings = [date + clock for clock in CLOCKS] if date else WHOLE
    return next((each for each in spellings if not _as(pl.Series([text]), each).has_nulls()), None)


def _as(texts: pl.Series, spelling: str) -> pl.Series:
    """Null where a text has another spelling. A year of two digits must not pass for a year of four."""
    times = texts.str.to_datetime(spelling, time_unit="us", time_zone="UTC", strict=False)
    early = times.to_physical() < YEAR_1000
    return times.set(early.fill_null(False), None) if early.any() else times
