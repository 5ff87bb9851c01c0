"""Adding events to a trained model's log, and taking users out of it."""

from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import torch

from once.arrays.ragged import Array, Ragged
from once.assembly import build_recommender
from once.data.log import NO_TIME, Log, Positions
from once.serving.bundle import Bundle, KnownUsers

SAME_EVENT = ("user", "item", "time", "positive")


def is_timed(users: KnownUsers) -> bool:
    """Whether the log is in the order of its times, so that a later row needs one to find its place."""
    times = users.builder.log.time
    return bool(len(times) and (times != NO_TIME).all())


def with_events(bundle: Bundle, events: pl.DataFrame) -> tuple[Bundle, Array]:
    """The model with those of `events` that it lacks, and True for each row of its log that is one of them.

    `events` has `user_id`, `item`, `time` and `liked`.
    """
    known = pl.Series(bundle.users.ids).cast(pl.String)
    newcomers = (
        events["user_id"].filter(~events["user_id"].is_in(known.implode())).unique(maintain_order=True)
    )
    numbers = pl.DataFrame({"user_id": pl.concat([known, newcomers])}).with_row_index("user")
    new = events.join(numbers, on="user_id", maintain_order="left").select(
        pl.col("user", "item").cast(pl.Int64), pl.col("time").fill_null(NO_TIME), positive="liked"
    )
    bundle = _with_new_users(bundle, newcomers)
    users = bundle.users
    log = users.builder.log
    new = _unknown(new.sort("user", "time", maintain_order=True), log, repeats=users.builder.repeats)
    user = new["user"].to_numpy()
    places = _places(new, log) if is_timed(users) else log.events.offsets[user + 1]

    def inserted(old: Array, values: Array | pl.Series | int) -> Array:
        return np.insert(old, places, values)

    added = np.bincount(user, minlength=len(log.events))
    merged = Log(
        events=Ragged.from_lengths(inserted(log.events.values, new["item"]), log.events.lengths + added),
        positive=inserted(log.positive, new["positive"]),
        time=inserted(log.time, new["time"]),
        split=inserted(log.split, 0),
    )
    shift = merged.events.offsets[:-1] - log.events.offsets[:-1]
    end, scored_end = (
        np.where(added > 0, merged.events.offsets[1:], old + shift)
        for old in (users.served.end, users.scored_end)
    )
    users = replace(
        users,
        builder=replace(users.builder, log=merged),
        served=Positions(users.served.user, users.served.start + shift, end),
        scored_end=scored_end,
    )
    updated = replace(bundle, users=users, counted=inserted(bundle.counted, new["positive"]))
    return _recounted(updated, log), inserted(np.zeros(len(log.time), bool), True)


def without_users(bundle: Bundle, gone: Array) -> Bundle:
    """The model less the users for whom `gone` is True, with their events, profiles and generated items."""
    kept = np.flatnonzero(~gone)
    log = bundle.users.builder.log
    users = KnownUsers.from_table(bundle.users.to_table().take(kept), bundle.config)
    smaller = replace(_renumbered(bundle, kept), users=users, counted=bundle.counted[~gone[log.events.rows]])
    return _without_unused_items(_recounted(smaller, log))


def _unknown(new: pl.DataFrame, log: Log, *, repeats: bool) -> pl.DataFrame:
    """The events that the log lacks. An event that it holds n times accounts for n equal ones."""
    old = _events_of(log, new["user"].unique().to_numpy())
    if not repeats:  # then only a user's first positive for an item counts
        pair = ["user", "item", "positive"]
        new = new.filter(~pl.col("positive") | pl.struct(pair).is_first_distinct())
        new = new.join(old.filter("positive"), on=pair, how="anti", maintain_order="left")
    copy = pl.int_range(pl.len()).over(SAME_EVENT)
    unknown = new.with_columns(copy=copy).join(
        old.with_columns(copy=copy), on=[*SAME_EVENT, "copy"], how="anti", maintain_order="left"
    )
    return unknown.drop("copy")


def _places(new: pl.DataFrame, log: Log) -> Array:
    """The row of the log before which each new event belongs: after all of its user's that are not later."""
    old = _events_of(log, new["user"].unique().sort().to_numpy())
    before = new.join_asof(old.select("user", "time", "row"), on="time", by="user", check_sortedness=False)
    return np.maximum(before["row"].fill_null(-1).to_numpy() + 1, log.events.offsets[new["user"].to_numpy()])


def _events_of(log: Log, users: Array) -> pl.DataFrame:
    rows = log.events.with_values(np.arange(len(log.time))).take(users)
    columns = (
        users[rows.rows],
        log.events.values[rows.values],
        log.time[rows.values],
        log.positive[rows.values],
    )
    events = pl.DataFrame(dict(zip(SAME_EVENT, columns, strict=True)) | {"row": rows.values})
    return events.cast({"user": pl.Int64, "item": pl.Int64})


def _with_new_users(bundle: Bundle, ids: pl.Series) -> Bundle:
    """The model with these users, who have no event and no profile yet, after the others."""
    if not len(ids):
        return bundle
    table = bundle.users.to_table()
    blanks = {
        field.name: pa.repeat(pa.scalar(0 if pa.types.is_integer(field.type) else None, field.type), len(ids))
        for field in table.schema
    }
    added = pa.table(blanks | {"user_id": ids.to_arrow()}).cast(table.schema)
    users = KnownUsers.from_table(pa.concat_tables([table, added]), bundle.config)
    return replace(_renumbered(bundle, np.arange(len(users.ids)).clip(max=len(table))), users=users)


def _renumbered(bundle: Bundle, rows: Array) -> Bundle:
    """The model for users who had these numbers. Some parts have a row for each, and one for strangers."""
    stranger = bundle.config.sizes.users
    index = torch.from_numpy(np.append(rows, stranger))
    small, large = (
        build_recommender(bundle.resized(items=1, users=users).config).state_dict(prefix="recommender.")
        for users in (1, 2)
    )
    own = {name: bundle.weights[name][index] for name in small if small[name].shape != large[name].shape}
    return replace(bundle.resized(users=len(rows)), weights=bundle.weights | own)


def _recounted(bundle: Bundle, before: Log) -> Bundle:
    """The model with each item's popularity moved as its log has since `before`.

    It is not simply counted again, since the popularity in an export of version 1 is not that of its log.
    """
    real = len(bundle.items)
    old, new = (
        np.bincount(log.positives.unique().values, minlength=real)[:real]
        for log in (before, bundle.users.builder.log)
    )
    popularity = pc.max_element_wise(pc.add(bundle.items["popularity"], new - old), 0)
    column = bundle.items.column_names.index("popularity")
    return replace(bundle, items=bundle.items.set_column(column, "popularity", popularity))


def _without_unused_items(bundle: Bundle) -> Bundle:
    """The model less the generated items that no user has. Version 1 has those among a user's events."""
    builder = bundle.users.builder
    events = builder.log.events
    generated = builder.augmentations.generated
    used = np.arange(len(bundle.vectors)) < len(bundle.items)
    used[events.values] = used[generated.values] = True
    numbers = np.cumsum(used) - 1

    def renumbered(rows: Ragged) -> Ragged:
        return rows.with_values(numbers[rows.values].astype(rows.values.dtype))

    builder = replace(
        builder,
        log=replace(builder.log, events=renumbered(events)),
        augmentations=replace(builder.augmentations, generated=renumbered(generated)),
    )
    vectors = bundle.vectors.take(np.flatnonzero(used))
    return replace(bundle, vectors=vectors, users=replace(bundle.users, builder=builder))
