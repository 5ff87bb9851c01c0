"""Reading a user's own items table and interactions table."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl

from once.data.events import Events
from once.data.files.columns import known_names, match_columns, refuse_doubt
from once.data.files.lines import TextFile
from once.data.files.tabular import Table, open_table
from once.data.files.times import parse_times
from once.data.items import distinct_items
from once.data.schema import TEXT_FIELDS
from once.data.sets.own_tables import OwnTables
from once.data.tables import Notes, numbered

ROLES = ("user", "item", "time", "rating", "click", "impression")
CLICKS = {"1": True, "true": True, "yes": True, "0": False, "-1": False, "false": False, "no": False}
POSITIVE_FROM = 0.6  # of the rating scale
FEW_POSITIVES = 0.01
MAX_HISTORY = 100_000


def read_own_tables(files: Mapping[str, Path], dataset: OwnTables) -> Events:
    log = open_table(files["interactions"], known_names(dataset.columns))
    columns = match_columns(log, ROLES, dataset.columns)
    refuse_doubt(log, columns, dataset.columns)
    catalog = open_table(files["items"], known_names(dataset.columns))
    texts = match_columns(
        catalog, ["id", *TEXT_FIELDS, *dataset.own_fields], dataset.columns, columns["item"]
    )
    notes: Notes = {"columns": columns | texts}

    items = _read_items(catalog, texts, notes)
    rows = log.read(columns)
    notes["interactions"] = rows.height
    for role in (role for role in ("user", "item", "impression") if role in columns):
        log.file.refuse(rows.filter(pl.col(role) == ""), f"its {columns[role]} is empty")
    if "clock" in columns:
        rows = rows.with_columns(time=(pl.col("time") + " " + pl.col("clock")).str.strip_chars())
    rows = rows.with_columns(
        time=parse_times(log.file, rows, dataset.time_format)
        if "time" in columns
        else pl.lit(None, pl.Int64),
        number=numbered(pl.col("item"), pl.Enum(items["item_id"])),
    )
    liked, labelled = _liked(log.file, rows, dataset.positive, notes)
    rows = rows.with_columns(liked=liked)

    unknown = rows.filter(pl.col("number").is_null())
    if unknown.height > dataset.max_unknown * rows.height:
        log.file.refuse(
            unknown,
            f"{unknown.height} of the file's {rows.height} interactions are with items that the items table "
            "lacks, as {item!r} here. If the two belong together, raise overrides.dataset.max_unknown",
        )
    notes["unknown_items"] = unknown.height
    log.file.refuse(
        rows.filter(pl.col("liked").cum_sum().over("user") > MAX_HISTORY),
        f"user {{user}} passes the limit of {MAX_HISTORY:,} history items. Is that one person's id?",
    )
    events = rows.drop_nulls("number").select(
        "line", "time", "liked", pl.col("^impression$"), user_id="user", item="number"
    )
    return Events(items, events, labelled=labelled, notes=notes)


def _read_items(catalog: Table, columns: Mapping[str, str], notes: Notes) -> pl.DataFrame:
    rows = catalog.read({"item_id" if role == "id" else role: name for role, name in columns.items()})
    texts = [role for role in columns if role != "id"]
    rows = rows.with_columns(
        pl.col(texts).str.normalize("NFC").str.replace_all(r"[\s\p{Cc}]+", " ").str.strip_chars()
    )
    items = distinct_items({catalog.file: rows})
    notes |= {
        "repeated_item_rows": rows.height - items.height,
        "items_without_title": (items["title"] == "").sum(),
    }
    return items


def _liked(
    file: TextFile, rows: pl.DataFrame, positive: float | None, notes: Notes
) -> tuple[pl.Series, bool]:
    """Which rows are positives, and whether the others are the log's own negatives."""
    if "click" in rows.columns:
        text = rows["click"].str.to_lowercase().str.strip_suffix(".0")
        clicked = text.replace_strict(CLICKS, default=None, return_dtype=pl.Boolean)
        file.refuse(
            rows.filter(clicked.is_null()), f"the click {{click!r}} is not one of: {', '.join(CLICKS)}"
        )
        return clicked, not clicked.all()
    if "rating" not in rows.columns:
        return pl.repeat(True, rows.height, eager=True), False

    ratings = rows["rating"].str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    file.refuse(rows.filter(~ratings.is_finite().fill_null(False)), "the rating {rating!r} is not a number")
    liked = ratings >= positive if positive is not None else _top_of_the_scale(file, rows, ratings)
    notes["lowest_positive_rating"] = ratings.filter(liked).min()
    return liked, False


def _top_of_the_scale(file: TextFile, rows: pl.DataFrame, ratings: pl.Series) -> pl.Series:
    """A typo, or a code such as -1 for unrated, must not stretch the scale."""
    values = ratings.unique().sort().to_numpy()
    low, top, gaps = min(0.0, values[0]), values[-1], np.diff(values)
    liked = ratings > low + POSITIVE_FROM * (top - low)
    apart = gaps > max(1.5 * np.median(gaps), 0.15 * (top - low)) if len(gaps) >= 3 else [False]
    for end, odd in (
        (top, apart[-1] or liked.sum() < FEW_POSITIVES * len(liked)),
        (low, low < 0 and apart[0]),
    ):
        if odd:
            file.refuse(
                rows.filter(ratings == end),
                "the rating {rating} stands apart from the others, so the scale is unclear. Correct it, or "
                "give the lowest positive rating in overrides.dataset.positive",
            )
    return liked
