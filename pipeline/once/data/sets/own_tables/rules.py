"""What `ingest` settled about a user's tables. An export keeps it, so that later rows are read alike."""

from typing import Any

import polars as pl

from once.config.base import Section
from once.data.files.values import as_text
from once.data.sets.own_tables.questions import Roles
from once.data.sets.own_tables.settings import EventTypes, OwnTables, TableName
from once.data.tables import Notes


class TableRules(Section):
    """How one of the two tables is opened, and which column has each role."""

    columns: dict[str, str]
    encoding: str | None
    header: list[str] | None


class Rules(Section):
    """The answers that a few rows could not give by themselves, such as the lowest positive rating."""

    items: TableRules
    interactions: TableRules
    dates: bool  # whether the times are dates, and not plain numbers
    time_format: str | None
    day_first: bool | None  # in dates such as 03/02/2024; None if there were no such dates
    positive: float | None
    events: EventTypes | None
    max_unknown: float


def settled_rules(
    catalog: Roles, log: Roles, dataset: OwnTables, times: pl.Series, notes: Notes, *, listed: bool
) -> dict[str, Any]:
    """The `Rules` of two tables that have been read, as JSON. `times` has one for each row of the log."""
    roles = {("shown" if listed and role == "item" else role): name for role, name in log.found.items()}
    dates = times.dtype.is_temporal()
    rules = Rules(
        items=_table_rules(catalog, catalog.found, dataset, "items"),
        interactions=_table_rules(log, roles, dataset, "interactions"),
        dates=dates,
        time_format=dataset.time_format,
        day_first=_is_day_first(log["time"].values, times) if dates else None,
        positive=notes.get("lowest_positive_rating") if dataset.positive is None else dataset.positive,
        events=dataset.events,
        max_unknown=dataset.max_unknown,
    )
    return rules.model_dump(mode="json")


def _table_rules(roles: Roles, found: dict[str, str], dataset: OwnTables, table: TableName) -> TableRules:
    return TableRules(
        columns={role: name.strip() for role, name in found.items()},
        encoding=dataset.encoding_of(table),
        header=roles.table.header if roles.table.headerless else dataset.header_of(table),
    )


def _is_day_first(written: pl.Series, times: pl.Series) -> bool | None:
    step = len(times) // 1000 + 1
    first = as_text(written.gather_every(step)).str.extract(r"^(\d\d?)[/-]\d\d?[/-]").cast(pl.Int8)
    days = times.gather_every(step).dt.day()
    months = times.gather_every(step).dt.month()
    votes = (first == days).filter(days != months).drop_nulls()
    return 2 * votes.sum() > len(votes) if len(votes) else None
