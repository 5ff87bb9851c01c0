"""What a data set of logged events reads, before it is split."""

from dataclasses import dataclass, field

import polars as pl

from once.data.tables import Notes


@dataclass(frozen=True)
class Events:
    """An items table, and what users did with those items.

    `items` has `item_id` and the text fields. `events` has, in the file's order:

    line        the row's line in the file, a rising number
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
