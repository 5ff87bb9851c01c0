"""What a data set of logged events reads, before it is split."""

from dataclasses import dataclass, field
from typing import Any

import polars as pl

from once.data.schema import TEXT_FIELDS
from once.data.tables import Notes, numbered
from once.errors import OnceError


@dataclass(frozen=True)
class Events:
    """An items table, and what users did with those items.

    `items` has `item_id` and the text fields. `events` has, in the file's order:

    line        the row's line in the file, a number that never falls
    user_id     text (String or Categorical)
    item        the item's row in `items`
    time        a Datetime for a real time, any other number as it is, or all null where there is none
    liked       whether the event is a positive
    impression  optional: which rows of a click log were shown together
    """

    items: pl.DataFrame
    events: pl.DataFrame
    labelled: bool = False  # whether the other events were shown and not clicked
    repeats: bool = False  # whether a user can choose an item again
    notes: Notes = field(default_factory=dict)  # what was understood, and a count of what was left out
    rules: dict[str, Any] | None = None  # by which `once update` reads later rows of a user's own tables

    @staticmethod
    def from_frames(
        items: pl.DataFrame, interactions: pl.DataFrame, *, labelled: bool = False, repeats: bool = False
    ) -> "Events":
        """Check and number two plain tables.

        `items` has item_id, title and any other texts. `interactions` has user_id and item_id, and may have
        time (dates or numbers), positive (booleans) and impression.
        """
        _require("items", items, ["item_id", "title"], filled=["item_id"])
        needed = ["user_id", "item_id"]
        optional = [name for name in ("time", "positive", "impression") if name in interactions.columns]
        _require("interactions", interactions, needed, filled=needed + optional)
        time = interactions.schema.get("time", pl.Int64())
        if not (time.is_numeric() or time in (pl.Date, pl.Datetime)):
            raise OnceError(f"The interactions' time is of type {time}. Give dates or numbers.")
        if (positive := interactions.schema.get("positive", pl.Boolean())) != pl.Boolean:
            raise OnceError(f"The interactions' positive is of type {positive}. Give booleans.")

        blank = {name: pl.lit("") for name in TEXT_FIELDS if name not in items.columns}
        items = items.cast(pl.String).fill_null("").with_columns(**blank).sort("item_id")
        if (repeated := items.filter(pl.col("item_id").is_duplicated())).height:
            raise OnceError(f"The items have the item_id {repeated['item_id'][0]!r} more than once.")
        events = interactions.select(
            line=pl.int_range(1, pl.len() + 1),
            user_id=pl.col("user_id").cast(pl.String),
            item=numbered(pl.col("item_id").cast(pl.String), pl.Enum(items["item_id"])),
            time="time" if "time" in optional else pl.lit(None, pl.Int64),
            liked="positive" if "positive" in optional else pl.lit(True),
        )
        if "impression" in optional:
            events = events.with_columns(interactions["impression"].cast(pl.String))
        if len(unknown := interactions["item_id"].filter(events["item"].is_null())):
            raise OnceError(
                f"{len(unknown):,} interactions have an item_id that the items lack, such as {unknown[0]!r}."
            )
        return Events(items, events, labelled=labelled, repeats=repeats)


def _require(name: str, table: pl.DataFrame, columns: list[str], *, filled: list[str]) -> None:
    if missing := [column for column in columns if column not in table.columns]:
        raise OnceError(f"The {name} have no column {missing[0]}. They have: {', '.join(table.columns)}.")
    for column in filled:
        if count := table[column].null_count():
            raise OnceError(f"{count:,} of the {name} have no {column}.")
