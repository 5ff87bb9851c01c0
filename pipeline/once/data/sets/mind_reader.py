"""Reading MIND's layout: news.tsv and behaviors.tsv for train, dev and optionally test."""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from once.data.files.lines import TextFile, read_tsv
from once.data.files.times import parse_times
from once.data.items import distinct_items
from once.data.stated import stated_tables
from once.data.tables import Notes, Split, Tables, comparable_times, numbered
from once.errors import OnceError

NEWS = ("item_id", "category", "subcategory", "title", "abstract")
BEHAVIORS = ("impression_id", "user_id", "time", "history", "candidates")
TIME = "%m/%d/%Y %I:%M:%S %p"
MAX_UNKNOWN = 0.05  # the share of a file's references that may be to items in no news.tsv


class _Histories:
    """The files' distinct histories. MIND repeats a user's in each impression, and it is parsed once."""

    def __init__(self, ids: pl.Enum) -> None:
        self._ids = ids
        self.table = pl.DataFrame(schema={"key": pl.UInt64, "items": pl.List(pl.Int32), "unknown": pl.UInt32})

    def add(self, texts: pl.Series) -> pl.Series:
        """Take in those that are new, and return each one's key."""
        keys = texts.hash()
        new = pl.DataFrame({"key": keys, "text": texts}).filter(
            keys.is_first_distinct() & ~keys.is_in(self.table["key"].implode())
        )
        new = new.select("key", items=_numbers(_words("text"), self._ids))
        self.table.vstack(
            new.with_columns(pl.col("items").list.drop_nulls(), unknown=_null_count("items")), in_place=True
        )
        return keys

    def describe(self, keys: pl.Series) -> pl.DataFrame:
        """For each key: its row of the table as `history`, and how many of its items are known and not."""
        sizes = self.table.select(
            "key", history_length=pl.col("items").list.len(), unknown_history_items="unknown"
        ).with_row_index("history")
        return keys.to_frame("key").join(sizes, on="key", maintain_order="left").drop("key")


def read_mind(paths: Mapping[str, Path]) -> tuple[Tables, Notes]:
    """With the role `order`, the authors' list of dev impressions, the protocol is the paper's."""
    files = {
        role: TextFile(path, Path(role).name if path.suffix.lower() == ".zip" else None)
        for role, path in paths.items()
    }
    parts = [part for part in ("train", "dev", "test") if f"{part}/news.tsv" in files]
    items = distinct_items({file: _read_news(file) for file in (files[f"{part}/news.tsv"] for part in parts)})
    ids = pl.Enum(items["item_id"])
    histories = _Histories(ids)
    notes: Counter[str] = Counter()
    logs = {
        part: _read_behaviors(files[f"{part}/behaviors.tsv"], ids, histories, notes, labelled=part != "test")
        for part in parts
    }
    log = pl.concat(
        (rows.with_columns(split=pl.lit(name, Split)) for name, rows in _splits(logs, files).items()),
        how="vertical_relaxed",
    )
    del logs
    if "order" in files:
        notes["impressions_without_history"] = int((log["history_length"] == 0).sum())
        log = log.filter(pl.col("history_length") > 0)

    # A user's snapshot is the history of their first impression, so it precedes all their targets.
    earliest = log.select("user_id", "time", "split", "history_length", "history")
    earliest = earliest.sort("time", "split", "history_length", maintain_order=True)
    earliest = earliest.unique("user_id", keep="first").sort("user_id")
    lists = histories.table["items"]
    users = earliest.select("user_id", history=lists.gather(earliest["history"]))
    impressions = log.select(
        "split",
        "time",
        "history",
        "labels",
        case_id="impression_id",
        user=numbered(pl.col("user_id"), pl.Enum(users["user_id"])),
        shown="candidates",
    )
    return stated_tables(items, users, lists, impressions), dict(notes)


def _splits(logs: Mapping[str, pl.DataFrame], files: Mapping[str, TextFile]) -> dict[str, pl.DataFrame]:
    """Without a labelled test file, the halves of dev validate and test."""
    dev = logs["dev"]
    if "test" in logs and not logs["test"]["labels"].has_nulls():
        return {"train": logs["train"], "validation": dev, "test": logs["test"]}
    first = _authors_half(dev, files) if "order" in files else dev["time"].rank("ordinal") <= dev.height // 2
    splits = {"train": logs["train"], "validation": dev.filter(first), "test": dev.filter(~first)}
    if "test" in logs:
        splits["unlabelled"] = logs["test"]
    return splits


def _authors_half(dev: pl.DataFrame, files: Mapping[str, TextFile]) -> pl.Series:
    try:
        order = [str(int(name)) for name in json.loads(files["order"].path.read_bytes())]
    except (ValueError, TypeError) as error:
        raise OnceError(f"{files['order']} is not a JSON list of impression ids ({error}).") from None
    files["dev/behaviors.tsv"].refuse(
        dev.filter(~pl.col("impression_id").is_in(order)),
        "impression {impression_id} is not in the authors' list. protocol: paper needs MIND-small's dev",
    )
    return dev["impression_id"].is_in(order[: len(order) // 2])


def _read_news(file: TextFile) -> pl.DataFrame:
    news = pl.concat(read_tsv(file, NEWS, at_most=8))
    swapped = news.filter(pl.col("subcategory").str.to_datetime(TIME, strict=False).is_not_null())
    file.refuse(swapped, "this is a line of a behaviors.tsv, not of a news.tsv")
    return news


def _read_behaviors(
    file: TextFile, ids: pl.Enum, histories: _Histories, notes: Counter[str], *, labelled: bool
) -> pl.DataFrame:
    """`labelled` says that the file must have labels. Otherwise it may have none at all."""
    log = pl.concat(
        _parse_candidates(file, block, ids).with_columns(history=histories.add(block["history"]))
        for block in read_tsv(file, BEHAVIORS, at_most=5)
    )
    log = log.with_columns(histories.describe(log["history"]))
    file.refuse(log.filter(~pl.col("impression_id").is_first_distinct()), "id {impression_id} is used twice")
    if labelled or log["labels"].null_count() < log.height:
        file.refuse(log.filter(pl.col("labels").is_null()), "its candidates have no labels (-0 or -1)")
    else:
        unranked = log.filter(pl.col("unknown_candidates") > 0)
        file.refuse(unranked, "a candidate is in no news.tsv, so no submission could rank it")
    for kind, known in (
        ("history_items", log["history_length"]),
        ("candidates", log["candidates"].list.len()),
    ):
        unknown = int(log[f"unknown_{kind}"].sum())
        total = unknown + int(known.sum())
        if unknown > MAX_UNKNOWN * total:
            file.refuse(
                log.filter(pl.col(f"unknown_{kind}") > 0),
                f"{unknown} of the file's {total} {kind.replace('_', ' ')} are in no news.tsv. Do the files "
                "belong together? MIND-small and MIND-large use different ids",
            )
        notes[f"unknown_{kind}"] += unknown
    official = log["time"].str.to_datetime(TIME, time_unit="us", strict=False)
    return log.with_columns(
        time=comparable_times(parse_times(file, log) if official.has_nulls() else official)
    )


def _parse_candidates(file: TextFile, block: pl.DataFrame, ids: pl.Enum) -> pl.DataFrame:
    """Turn `candidates` into item numbers, and add `labels` and `unknown_candidates`."""
    for column in ("impression_id", "user_id", "candidates"):
        file.refuse(block.filter(pl.col(column) == ""), f"its {column} column is empty")
    block = block.with_columns(labelled=pl.col("candidates").str.contains(r"-[01]( |$)"))
    partly = block.filter("labelled", ~pl.col("candidates").str.contains(r"^([^ ]+-[01]( +|$))+$"))
    file.refuse(partly, "some of its candidates do not end in -0 or -1")

    block = block.with_columns(candidates=_words("candidates"))
    marked = pl.col("candidates").list.eval(pl.element().str.head(-2))
    block = block.with_columns(
        labels=pl.col("candidates").list.eval(pl.element().str.ends_with("1").cast(pl.Int8)),
        candidates=_numbers(pl.when("labelled").then(marked).otherwise("candidates"), ids),
    )
    block = block.with_columns(unknown_candidates=_null_count("candidates"))
    if block["unknown_candidates"].sum():
        known = pl.col("candidates").list.eval(pl.element().is_not_null().arg_true())
        block = block.with_columns(pl.col("labels").list.gather(known))
    return block.with_columns(
        pl.col("candidates").list.drop_nulls(), labels=pl.when("labelled").then("labels")
    )


def _words(column: str) -> pl.Expr:
    return pl.col(column).str.split(" ").list.eval(pl.element().filter(pl.element() != ""))


def _numbers(names: pl.Expr, ids: pl.Enum) -> pl.Expr:
    return names.list.eval(numbered(pl.element(), ids))


def _null_count(column: str) -> pl.Expr:
    return pl.col(column).list.len() - pl.col(column).list.drop_nulls().list.len()
