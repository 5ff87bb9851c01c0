"""The Goodreads benchmark by the recipe of the paper's authors, seeded."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import polars as pl

from once.arrays.ragged import PairSet, Ragged
from once.data.files.lines import TextFile
from once.data.files.tabular import open_table
from once.data.items import distinct_items
from once.data.negatives import draw_untouched
from once.data.release_histories import read_histories
from once.data.sets.goodreads import Goodreads
from once.data.sets.goodreads_files import read_interactions, read_titles
from once.data.stated import labelled_candidates, stated_tables
from once.data.tables import Notes, Split, Tables, numbered
from once.errors import OnceError
from once.storage.hashing import derive_seed

CORE = 10  # the fewest positives of a user, and occurrences of a book
EXTRA_NEGATIVES = 10
HISTORY_ODDS = [0.02] * 5 + [0.1] * 3 + [0.6]  # of a history of 1 to 9 books
CUTS = {"train": (0, 8), "validation": (8, 9), "test": (9, 10)}  # tenths of a user's targets

POSITIVE = pl.col("rating") >= 4
NEGATIVE = pl.col("rating") <= 2


def read_goodreads(files: Mapping[str, Path], dataset: Goodreads) -> tuple[Tables, Notes]:
    """Each user has one history, and one impression in each split in which they have a positive."""
    rng = np.random.default_rng(derive_seed(dataset.seed, "goodreads"))
    if dataset.protocol == "paper":
        items, users, log, notes = _released(files)
    else:
        items, users, log, notes = _from_raw(files, dataset.users, rng)

    # Each held-out positive and negative is in one split alone.
    histories = Ragged.from_arrow(users.to_arrow()["history"])
    touched = PairSet(np.append(log["user"], histories.rows), np.append(log["item"], histories.values))
    extra = draw_untouched(np.arange(users.height), EXTRA_NEGATIVES, np.arange(items.height), touched, rng)
    positives = _by_user(log.filter(POSITIVE, "target"), users.height)
    negatives = _by_user(log.filter(NEGATIVE, "target"), users.height).extend(extra).shuffled(rng)
    parts = [
        pl.DataFrame(
            {
                "case_id": users["user_id"],
                "history": np.arange(users.height),
                **labelled_candidates(*(_tenths(rows, *cut) for rows in (positives, negatives))),
            }
        )
        .with_row_index("user")
        .with_columns(split=pl.lit(split, Split), time=pl.lit(None, pl.Int64))
        for split, cut in CUTS.items()
    ]
    impressions = pl.concat(parts)
    unclicked = impressions["labels"].list.sum() == 0
    notes |= {
        "rated_3": log.filter(rating=3).height,
        "negatives_without_a_positive": impressions.filter(unclicked)["labels"].list.len().sum(),
    }
    disliked = pl.Series(_by_user(log.filter(~POSITIVE), users.height).to_arrow())
    return stated_tables(items, users, users["history"], impressions.filter(~unclicked), disliked), notes


def _from_raw(
    files: Mapping[str, Path], most_users: int | None, rng: np.random.Generator
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame, Notes]:
    """The items, the users with their histories, and the ratings with their `target` flag."""
    titles = read_titles(files)
    names: dict[str, int] = {}
    log, counts = read_interactions(files["interactions"], titles["item_id"], names, more_users=True)
    notes: Notes = dict(counts)
    read = log.height
    log = _core(log)
    user_ids = pl.Series(list(names), dtype=pl.String)
    kept = log["user"].unique()
    kept = kept.gather(user_ids.gather(kept).arg_sort())  # so that the file's order does not count
    if most_users and len(kept) > most_users:
        kept = kept.gather(np.sort(rng.choice(len(kept), most_users, replace=False)))
    before = log.height
    notes["outside_the_core"] = read - before
    log = _distinct(log.filter(pl.col("user").is_in(kept.implode())), notes)
    log = _core(log)
    notes["thinned_out"] = before - log.height - notes["repeated"]
    if not log.height:
        raise OnceError(
            f"{files['interactions']}: no user is left with {CORE} positives among books that have a title "
            f"and {CORE} occurrences. Of {counts['lines']} lines, {counts['of_other_books']} are for books "
            "without a title."
        )

    kept = kept.filter(kept.is_in(log["user"].implode()))
    books = log["item"].unique().sort()
    log = log.with_columns(
        pl.col(name).replace_strict(old, np.arange(len(old), dtype=np.int32))
        for name, old in (("user", kept), ("item", books))
    ).sort("user", "time", "item")
    lengths = 1 + rng.choice(len(HISTORY_ODDS), len(kept), p=HISTORY_ODDS)
    log = log.with_columns(
        target=~POSITIVE | (POSITIVE.cum_sum().over("user") > lengths[log["user"].to_numpy()])
    )
    histories = _by_user(log.filter(~pl.col("target")), len(kept))
    items = distinct_items({TextFile(files["interactions"]): titles[books].with_row_index("line")})
    return (
        items,
        pl.DataFrame({"user_id": user_ids.gather(kept), "history": histories.to_arrow()}),
        log,
        notes,
    )


def _released(files: Mapping[str, Path]) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame, Notes]:
    """The release's users, books and histories. Targets are what a user added from then on."""
    catalog = open_table(files["titles"], {"bid", "title"})
    if not {"bid", "title"} <= set(catalog.header):
        raise OnceError(
            f"{catalog.file} is not the release's table of books, with the columns bid and title."
        )
    items = distinct_items({catalog.file: catalog.read({"item_id": "bid", "title": "title"})})
    released = read_histories(files)
    users = pl.DataFrame({"user_id": list(released), "history": list(released.values())}).sort("user_id")
    number = numbered(pl.element(), pl.Enum(items["item_id"]))
    users = users.with_columns(pl.col("history").list.eval(number))
    if users["history"].explode().null_count() > (users["history"].list.len() == 0).sum():
        raise OnceError(f"{files['histories']} names books that {catalog.file} lacks.")

    names = {name: n for n, name in enumerate(users["user_id"])}
    log, counts = read_interactions(files["interactions"], items["item_id"], names, more_users=False)
    notes: Notes = dict(counts)
    log = _distinct(log, notes).sort("user", "time", "item")
    histories = Ragged.from_arrow(users.to_arrow()["history"])
    known = pl.Series(
        PairSet(histories.rows, histories.values).has(log["user"].to_numpy(), log["item"].to_numpy())
    )
    log = log.with_columns(known=known)
    early = POSITIVE & (pl.col("time") < pl.col("time").filter("known").max().over("user").fill_null(0))
    log = log.with_columns(target=~pl.col("known") & ~early)
    notes["history_books_not_in_the_dump"] = len(histories.values) - known.sum()
    notes["before_the_historys_end"] = log.filter(~pl.col("known"), ~pl.col("target")).height
    notes["users_without_targets"] = users.height - log.filter(POSITIVE, "target")["user"].n_unique()
    return items, users, log, notes


def _distinct(log: pl.DataFrame, notes: Notes) -> pl.DataFrame:
    """A user's highest rating of each book, at its earliest."""
    distinct = log.sort("rating", "time", descending=[True, False]).unique(["user", "item"], keep="first")
    notes["repeated"] = log.height - distinct.height
    return distinct


def _core(log: pl.DataFrame) -> pl.DataFrame:
    """Drop rare books and users with few positives, until none is left to drop. A 3 counts for neither."""
    if not log.height:
        return log
    sizes = log.select(pl.col("user", "item").max() + 1).row(0)
    blocks = [
        [part[name].to_numpy() for name in ("user", "item", "rating")] for part in log.iter_slices(1 << 22)
    ]
    users, books = (np.ones(size, bool) for size in sizes)
    while True:
        positives, occurrences = (np.zeros(size, np.int64) for size in sizes)
        alive = [users[user] & books[item] for user, item, _ in blocks]
        for (user, item, rating), keep in zip(blocks, alive, strict=True):
            positives += np.bincount(user[keep & (rating >= 4)], minlength=sizes[0])
            occurrences += np.bincount(item[keep & (rating != 3)], minlength=sizes[1])
        if np.array_equal(users, positives >= CORE) and np.array_equal(books, occurrences >= CORE):
            del blocks
            return log.filter(np.concatenate(alive))
        users = positives >= CORE
        books = occurrences >= CORE


def _by_user(log: pl.DataFrame, users: int) -> Ragged:
    """`log` is sorted by user."""
    return Ragged.from_lengths(log["item"].to_numpy(), np.bincount(log["user"], minlength=users))


def _tenths(rows: Ragged, start: int, stop: int) -> Ragged:
    lengths = rows.lengths[rows.rows]
    return rows.where((rows.columns >= lengths * start // 10) & (rows.columns < lengths * stop // 10))
