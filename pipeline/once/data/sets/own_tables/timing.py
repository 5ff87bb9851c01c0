"""The log's time: which column holds it, judged by values as well as by name."""

from datetime import timedelta

import polars as pl

from once.data.files.columns import NEARLY_ALL, Column
from once.data.files.times import AmbiguousDatesError, are_serial_days, parse_times
from once.data.files.values import as_numbers, as_text
from once.data.sets.own_tables.questions import Roles
from once.errors import OnceError

TIME_WORDS = r"time|dat(e|um|a)?\b|date|day$|^when$|ed ?(at|on)$|\bts\b|zeit|fecha"
DURATION_WORDS = (
    r"(watch|read|play|dwell|view|listen|load|spent|total)\w* ?time|time ?(spent|on|zone)|duration"
)
OTHER_DATES = r"birth|\bdob\b|sign ?up|regist|join|releas|publi|expir"
CLOCK = r"^\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[AaPp][Mm])?$"
WRITTEN_DATE = r"^[^/]{0,20}\d[^\d/]{1,15}(19|20)\d\d\b|^(19|20)\d\d\D+\d\d?\D+\d|^\d\d?[/.-]\d\d?[/.-]\d\d"


def find_time(log: Roles, spelling: str | None) -> None:
    """Give the role `time` its column, and `clock` the time of day if that stands apart from the date."""
    if log.is_open("time"):
        _find_dates(log, spelling)
        clocks = [column for column in log.unused() if column.share(CLOCK) > NEARLY_ALL]
    else:
        clocks = [column for column in log.usual("time") if column.share(CLOCK) > NEARLY_ALL]
    clocks = [column for column in clocks if not column.is_called(DURATION_WORDS)]
    dates_alone = "time" in log.found and not log["time"].is_numeric and log["time"].share(r":\d") == 0
    if dates_alone and clocks and (spelling is None or "%M" in spelling or "%T" in spelling):
        log.found["clock"] = clocks[0].name


def _find_dates(log: Roles, spelling: str | None) -> None:
    named = log.usual("time")
    others = [column for column in log.unused() if column not in named]
    dated = [column for column in named if _has_dates(column) or _looks_like_dates(column, spelling)]
    dated += [column for column in others if _is_filled(column) and _has_dates(column)]
    # A date that never changes for a user or an item is that of a sign-up or a release.
    changing = [column for column in dated if column in named[:1] and len(dated) == 1] or [
        column
        for column in dated
        if not column.is_called(OTHER_DATES) and not describes_one_side(log, column)
    ]
    if changing:
        first = changing[0]
        agreeing = [column for column in changing if column is first or _same_days(first, column)]
        finest = max(agreeing, key=lambda column: column.times.n_unique())
        if first in named or len(agreeing) == len(changing):
            log.take("time", finest)
        else:
            fullest = max(changing, key=lambda column: len(column.sample))
            names = " and ".join(column.name for column in changing)
            log.ask("time", fullest, f"{log.file} has dates in {names}. Which is the time of the event?")
        return
    if standing := [column for column in named if _stands_by_name(log, column)]:
        log.take("time", standing[0])
        return
    alike = [
        column
        for column in log.unused()
        if column in dated
        or column.share(WRITTEN_DATE) > NEARLY_ALL
        or (column.is_called(TIME_WORDS) and not column.is_called(DURATION_WORDS))
    ]
    if alike:
        column = alike[0]
        usable = _is_filled(column) and (column in dated or bool(spelling))
        why = "never changes for a user or item" if column in dated else "lacks dates of a known spelling"
        log.ask(
            "time",
            column if usable and not column.is_called(OTHER_DATES) else None,
            f"{log.file}: is {column.name} its time column? It {why}. Give that name, and for "
            "another spelling overrides.dataset.time_format, or null for the order of the rows.",
        )
    else:
        log.take("time", None)


def _is_filled(column: Column) -> bool:
    return len(column.sample) > NEARLY_ALL * len(column.texts)


def _looks_like_dates(column: Column, spelling: str | None) -> bool:
    """Whether a column has dates in a spelling of its own, which `time_format` must give."""
    own = bool(spelling and len(column.sample)) and not column.is_numeric and column.share(CLOCK) < NEARLY_ALL
    return own or column.share(WRITTEN_DATE) > NEARLY_ALL


def _has_dates(column: Column) -> bool:
    """Ids of ten digits look like Unix times, and prices like a spreadsheet's dates."""
    if not column.is_numeric:
        return column.has_dates
    if column.is_called(TIME_WORDS) and are_serial_days(column.numbers):
        return True
    return not column.has_id_name and column.has_dates


def _stands_by_name(log: Roles, column: Column) -> bool:
    """Whether a column of a usual name is the time though it has no dates. `time` may be seconds watched."""
    if not column.is_numeric:
        return bool(len(column.sample)) and column.share(CLOCK) < NEARLY_ALL
    if not column.is_called("^time$"):
        return True
    rows = pl.DataFrame({"user": log["user"].values, "time": as_numbers(column.values)}).head(100_000)
    steps = rows.select(pl.col("time").diff().over("user")).to_series().drop_nulls()
    return (steps >= 0).all() or (steps <= 0).all()


def _same_days(one: Column, other: Column) -> bool:
    if len(one.sample) != len(one.texts) or len(other.sample) != len(other.texts):
        return False
    return ((one.times - other.times).abs() <= timedelta(days=1)).sum() > NEARLY_ALL * len(one.texts)


def describes_one_side(log: Roles, column: Column) -> bool:
    """Whether a column's value follows from the user alone or the item alone, so that it is no event's."""
    for side in (log["user"], log["item"]):
        rows = pl.DataFrame({"key": side.values, "value": column.values}).head(50_000)
        groups = rows.group_by("key").agg(rows=pl.len(), values=pl.col("value").n_unique())
        recurring = groups.filter(pl.col("rows") > 1)
        if recurring.height >= 10 and (recurring["values"] == 1).all() and rows["value"].n_unique() > 1:
            return True
    return False


def read_times(log: Roles, spelling: str | None) -> pl.Series:
    """Each row's time, which is null if the log has none."""
    if "time" not in log.found:
        return pl.repeat(None, log.rows.height, dtype=pl.Int64, eager=True)
    times = log["time"].values
    if "clock" in log.found:
        times = (as_text(times) + " " + as_text(log["clock"].values)).str.strip_chars()
    table = log.rows.select("line", time=times)
    try:
        return parse_times(log.file, table, spelling)
    except AmbiguousDatesError as error:
        likelier, other = error.formats
        log.questions.ask(f"{error} Is {log['time'].name} {likelier} or {other}?", {"time_format": likelier})
        return parse_times(log.file, table, likelier)
    except OnceError as error:
        raise OnceError(f"{error} That is in the column {log['time'].name}.") from None
