"""Reading the items and interactions that come after training, by the rules of the data before them."""

import logging
from collections.abc import Sequence
from typing import Any

import polars as pl

from once.data.files.columns import USUAL, called, known_names
from once.data.files.tabular import as_table
from once.data.files.values import as_numbers, as_text, clean_ids
from once.data.sets.own_tables.feedback import read_settled_feedback
from once.data.sets.own_tables.joining import number_items
from once.data.sets.own_tables.lists import unfold_lists
from once.data.sets.own_tables.questions import Questions, Roles
from once.data.sets.own_tables.rules import Rules, TableRules
from once.data.sets.own_tables.texts import build_items
from once.data.sets.own_tables.timing import read_times
from once.data.sets.own_tables.users import read_users
from once.data.tables import Notes, comparable_times
from once.errors import OnceError

logger = logging.getLogger(__name__)

Source = Any  # a file's path, or anything that `as_table` takes
EVENTS = pl.Schema({"user_id": pl.String(), "item": pl.Int32(), "time": pl.Int64(), "liked": pl.Boolean()})
OWN_NAMES = {"user": "user_id", "item": "item_id", "id": "item_id"}  # any other role is its own name
PLAIN_ROLES = ("user", "item", "time", "click", "impression")  # of a log for which there are no rules


def read_later_items(
    source: Source, rules: Rules | None, fields: Sequence[str], written: Sequence[str] = ()
) -> pl.DataFrame:
    """A row for each item: `item_id`, its texts, and as `vector` any column of that name.

    The model reads `fields`. An LLM wrote the `written` ones in training, and here the table may have them.
    """
    own = list(rules.items.columns) if rules else ["id", "title", "category", *fields]
    roles = list(dict.fromkeys([*own, *written]))
    catalog = _open(source, "items", rules.items if rules else None, roles)
    _require(catalog, ["id", "title"], rules.items if rules else None)
    if not catalog.table.head.height:
        return pl.DataFrame(schema=dict.fromkeys(["item_id", "title", "category"], pl.String))
    if rules and (
        lacking := [role for role in rules.items.columns if role in set(fields) - set(catalog.found)]
    ):
        names = " or ".join(rules.items.columns[role] for role in lacking)
        logger.warning(
            "%s has no column %s, which the model reads. It is taken as empty.", catalog.file, names
        )
    vectors = called(catalog.table.header, ["vector"])
    catalog.hold(catalog.table.rows([*catalog.found.values(), *vectors]))
    items = build_items(catalog, {})
    for name in vectors:
        given = pl.DataFrame({"item_id": clean_ids(catalog["id"].values), "vector": catalog.rows[name]})
        items = items.join(given.unique("item_id", keep="first"), on="item_id", maintain_order="left")
    return items


def read_later_events(
    source: Source, rules: Rules | None, item_ids: pl.Series, *, timed: bool
) -> pl.DataFrame:
    """`EVENTS`, in the file's order. Items are rows of `item_ids`. A `timed` log needs a time for each."""
    own = rules.interactions if rules else None
    roles = [role for role in own.columns if role != "impression"] if own else list(PLAIN_ROLES)
    log = _open(source, "interactions", own, roles)
    _require(log, roles if own else PLAIN_ROLES[: 3 if timed else 2], own)
    if not rules:
        _refuse_other_columns(log)
    if not log.table.head.height:
        return EVENTS.to_frame()
    log.table.refuse_repeated(log.found.values())
    numeric = [name for role, name in log.found.items() if role == "rating"]
    log.hold(log.table.rows(list(log.found.values()), numeric))
    unfold_lists(log)

    items = number_items(log, item_ids, {})
    events = pl.DataFrame(
        {"user_id": read_users(log), "item": items, "time": _times(log, rules), "liked": _liked(log, rules)}
    ).cast(EVENTS)
    named = events["user_id"].is_not_null()
    if not named.any():
        raise OnceError(f"No row of {log.file} has a user in {log['user'].name}.")
    if not named.all():
        logger.info("%s: %s rows have no user, and are left out.", log.file, f"{(~named).sum():,}")
    _judge_unknown(log, items.is_null() & named, rules.max_unknown if rules else 0)
    return events.drop_nulls(["user_id", "item", "liked"])


def _open(source: Source, name: str, rules: TableRules | None, roles: Sequence[str]) -> Roles:
    """The table, with each role on the column that training took for it, or else on one of its own name."""
    known = known_names([role for role in roles if role in USUAL], rules.columns if rules else {})
    table = as_table(source, name, known, **(rules.model_dump(exclude={"columns"}) if rules else {}))
    found = Roles(table, {}, Questions())
    for role in roles:
        own = OWN_NAMES.get(role, role)
        names = [rules.columns.get(role, own), own] if rules else [own, *USUAL.get(role, [])]
        if columns := [names[0]] if names[0] in table.header else called(table.header, names):
            found.found[role] = columns[0]
    return found


def _require(table: Roles, roles: Sequence[str], rules: TableRules | None) -> None:
    for role in roles:
        if role not in table.found:
            name = rules.columns[role] if rules else OWN_NAMES.get(role, role)
            raise OnceError(
                f"{table.file} has no column {name}, which was the {role} in the model's training data. "
                f"Its columns are: {', '.join(table.table.header)[:300]}."
            )


def _refuse_other_columns(log: Roles) -> None:
    """Any of them could be a rating or an event type, and a dislike must not pass for a like."""
    if others := [name for name in log.table.header if name not in log.found.values()]:
        raise OnceError(
            f"This model does not say how its training data was read, so what {others[0]} means in "
            f"{log.file} is unknown. Give only the positives, as user_id, item_id and optionally time. "
            "A model that this release trains with dataset: tables takes rows as they were in training."
        )


def _times(log: Roles, rules: Rules | None) -> pl.Series:
    """As the log holds them: dates in microseconds, any other numbers as they are, or null."""
    if "time" in log.found and rules and not rules.dates:
        numbers = as_numbers(log["time"].values)
        written = log.rows.select("line", time=as_text(log["time"].values))
        log.file.refuse(
            written.filter(numbers.is_null()), "the time {time!r} is no number, as those of training were"
        )
        return numbers
    times = read_times(log, rules.time_format if rules else None)
    if likelier := log.questions.answers.pop("time_format", None):
        question = log.questions.asked.pop()
        if not rules or rules.day_first is None:
            raise OnceError(f"{question.partition(' Is ')[0]} Write it as 2024-01-31.")
        if likelier.startswith("%d") != rules.day_first:
            times = read_times(log, likelier[3:5] + likelier[2] + likelier[:2] + likelier[5:])
    if rules and rules.dates and not times.dtype.is_temporal():
        column = log["time"]
        raise OnceError(f"{log.file}: {column.name} holds {column.examples()}, and in training it had dates.")
    return comparable_times(times).to_physical()


def _liked(log: Roles, rules: Rules | None) -> pl.Series:
    """Null for an event of a type that does not count."""
    notes: Notes = {}
    events = rules.events if rules else None
    liked = read_settled_feedback(log, events, rules.positive if rules else None, notes)
    if "other_event_types" in notes:
        logger.info("%s: %s.", log.file, notes["other_event_types"])
    return liked


def _judge_unknown(log: Roles, unknown: pl.Series, most: float) -> None:
    if not unknown.any():
        return
    facts = (
        f"{log.file}, {log.file.unit} {log.rows['line'].filter(unknown)[0]}: {unknown.sum():,} of "
        f"{len(unknown):,} interactions are with items that the model lacks, such as "
        f"{as_text(log['item'].values.filter(unknown))[0]!r}."
    )
    if unknown.sum() > most * len(unknown):
        raise OnceError(f"{facts} Give those items too (--items).")
    logger.warning("%s They are left out. Give the same rows again with those items to add them.", facts)
