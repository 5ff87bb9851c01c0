"""Reading a user's own items table and interactions table, from files or from frames."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from once.data.events import Events
from once.data.files.columns import LOG_ROLES, TEXT_ROLES, USUAL, called, known_names
from once.data.files.lines import EncodingError, TextFile
from once.data.files.table import Table
from once.data.files.tabular import as_table
from once.data.files.values import as_text
from once.data.schema import TEXT_FIELDS
from once.data.sets.own_tables.feedback import Feedback, read_feedback
from once.data.sets.own_tables.joining import choose_join, number_items, question_unknown
from once.data.sets.own_tables.lists import holds_lists, unfold_lists
from once.data.sets.own_tables.questions import DeadEndError, Questions, Roles
from once.data.sets.own_tables.rules import settled_rules
from once.data.sets.own_tables.settings import OwnTables, TableName
from once.data.sets.own_tables.texts import build_items, read_catalog, text_beyond_budget
from once.data.sets.own_tables.timing import find_time, read_times
from once.data.sets.own_tables.users import find_named_user, find_user, read_users, refuse_crowds
from once.data.tables import Notes
from once.errors import OnceError

ROLES: dict[TableName, tuple[str, ...]] = {"items": ("id", *TEXT_ROLES), "interactions": LOG_ROLES}
MANY_REPEATS = 0.2  # the share of a log's positives that return to an item on a later day
REPEATS_SAMPLE = 50_000  # rows


def read_sources(sources: Mapping[str, Any], dataset: OwnTables) -> Events:
    """Read `items` and `interactions`, each a path or a frame.

    A file in another encoding is a question like any other.
    """
    encodings = {table: name for table in ROLES if (name := dataset.encoding_of(table))}
    causes: dict[str, str] = {}
    while True:
        questions = Questions()
        for cause in causes.values():
            questions.ask(
                f'{cause} Save it as UTF-8, or name its encoding: cp1252 for Excel\'s "CSV", utf-16 for its '
                '"Unicode text", or another such as latin-1.',
                {"encoding": encodings},
            )
        try:
            items, interactions = (
                as_table(
                    sources[table],
                    table,
                    known_names(roles, dataset.columns),
                    encoding=encodings.get(table),
                    header=dataset.header_of(table),
                )
                for table, roles in ROLES.items()
            )
            return read_tables(items, interactions, dataset, questions)
        except EncodingError as error:
            offer = _encoding_to_offer(error.file, again=str(error.file) in causes)
            causes.setdefault(str(error.file), error.cause)
            encodings |= {table: offer for table in ROLES if _is_at(sources[table], error.file.path)}


def _is_at(source: Any, path: Path) -> bool:
    return isinstance(source, str | PathLike) and Path(source).expanduser() == path


def _encoding_to_offer(file: TextFile, *, again: bool) -> str:
    """What the question offers as its answer. No file is ever used in an encoding that params do not name."""
    if again:
        return "latin-1"  # in which any bytes are text
    with file.path.open("rb") as raw:
        if raw.read(2) == b"\xff\xfe":
            return "utf-16"
    return "cp1252" if file.encoding.lower() == "utf-8" else "utf-8"


def read_tables(
    items: Table, interactions: Table, dataset: OwnTables, questions: Questions | None = None
) -> Events:
    """The items and events of two tables, or one error with every question about them."""
    questions = questions or Questions()
    catalog = Roles(items, dataset.columns, questions)
    log = Roles(interactions, dataset.columns, questions)
    try:
        events = _read(catalog, log, dataset)
    except EncodingError:
        raise
    except OnceError as error:
        if not questions.asked and not isinstance(error, DeadEndError):
            raise
        questions.ask(str(error), {})
    if questions.asked:
        raise questions.error(dataset, [log, catalog])
    return events


def _read(catalog: Roles, log: Roles, dataset: OwnTables) -> Events:
    read_catalog(catalog, [field for field in dataset.fields or () if field not in TEXT_FIELDS])
    _read_log(log, dataset)
    notes: Notes = {"columns": {}, "interactions": log.rows.height}
    listed = unfold_lists(log)
    choose_join(log, catalog, dataset.max_unknown)
    if "user" not in log.found:
        find_user(log)
    if "title" not in catalog.found:
        raise DeadEndError(
            f"{catalog.lacks('title')} If it is the right file, name the column in "
            "overrides.dataset.columns.title."
        )
    items = build_items(catalog, notes)

    ids = pl.DataFrame({"user_id": read_users(log), "item": number_items(log, items["item_id"], notes)})
    notes["rows_without_user"] = ids["user_id"].null_count()
    ids = _keep(log, ids, ids["user_id"].is_not_null(), "has a user")
    question_unknown(log, catalog, ids["item"].is_null(), dataset.max_unknown)
    notes["unknown_items"] = ids["item"].null_count()
    ids = _keep(log, ids, ids["item"].is_not_null(), "has a known item")

    find_time(log, dataset.time_format)
    feedback = Feedback(log["click"].values, labelled=True) if listed else read_feedback(log, dataset, notes)
    times = read_times(log, dataset.time_format)
    events = ids.with_columns(log.rows["line"], time=times, liked=feedback.liked)
    if listed:
        events = events.with_columns(impression=pl.col("line").cast(pl.String))
    elif "impression" in log.found:
        events = events.with_columns(impression=as_text(log["impression"].values))
        log.file.refuse(events.filter(impression=""), "its impression is empty")
    log.table.refuse_repeated(log.found.values())
    events = events.drop_nulls("liked").select("line", "user_id", "item", "time", "liked", "^impression$")
    refuse_crowds(log, events)

    repeats = dataset.repeats if isinstance(dataset.repeats, bool) else _are_repeats_usual(log, events, notes)
    notes["columns"] = {role: name.strip() for role, name in (log.found | catalog.found).items()}
    if beyond := text_beyond_budget(items, dataset.token_budget):
        notes["text_beyond_budget"] = beyond
    rules = settled_rules(catalog, log, dataset, times, notes, listed=listed)
    return Events(items, events, labelled=feedback.labelled, repeats=repeats, notes=notes, rules=rules)


def _read_log(log: Roles, dataset: OwnTables) -> None:
    """Read every column that may have a role, which leaves out long texts such as reviews."""
    header = log.table.header
    log.take_chosen(LOG_ROLES)
    named = called(header, [name for role in LOG_ROLES for name in USUAL[role]])
    short = [name for name in header if not _is_prose(log, name)]
    numeric = called(header, USUAL["rating"] if dataset.time_format else USUAL["rating"] + USUAL["time"])
    ids = [name for role, name in log.found.items() if role not in ("rating", "time")]
    wanted = {*log.found.values(), *named, *short}
    log.hold(log.table.rows([name for name in header if name in wanted], set(numeric) - set(ids)))
    if "user" not in log.found:
        find_named_user(log)
    if log.is_open("impression"):
        log.take("impression", next(iter(log.usual("impression")), None))


def _is_prose(log: Roles, name: str) -> bool:
    column = log.column(name)
    return len(column.sample) > 0 and column.share(r"(?s)^[\[{]|^.{100}") > 0.5 and not holds_lists(column)


def _keep(log: Roles, ids: pl.DataFrame, kept: pl.Series, condition: str) -> pl.DataFrame:
    """Leave out some rows of the log, and the same rows of `ids`."""
    if kept.all():
        return ids
    if not kept.any():
        raise OnceError(f"No row of {log.file} {condition}.")
    log.hold(log.rows.filter(kept))
    return ids.filter(kept)


def _are_repeats_usual(log: Roles, events: pl.DataFrame, notes: Notes) -> bool:
    """Whether users often return to an item on another day, as they do to songs and groceries."""
    if "rating" in log.found or not events["time"].dtype.is_temporal():
        return False
    if events.height > REPEATS_SAMPLE:  # all the events of some users
        events = events.filter(pl.col("user_id").hash() % (events.height // REPEATS_SAMPLE + 1) == 0)
    days = events.filter("liked").select("user_id", "item", pl.col("time").dt.date()).unique()
    share = 1 - days.n_unique(["user_id", "item"]) / days.height if days.height else 0
    if share >= MANY_REPEATS:
        notes["repeats"] = (
            f"{share:.0%} of the positives return to an item on a later day, so an item can be recommended "
            "again (overrides.dataset.repeats)"
        )
    return share >= MANY_REPEATS
