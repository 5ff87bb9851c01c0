"""MIND's layout: news.tsv and behaviors.tsv for train, dev and optionally test."""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from once.data.files.lines import TextFile, read_tsv
from once.data.files.times import parse_times
from once.data.items import distinct_items
from once.data.stated import stated_tables
from once.data.tables import Notes, Split, Tables, numbered
from once.errors import OnceError

NEWS = ("item_id", "category", "subcategory", "title", "abstract")
BEHAVIORS = ("impression_id", "user_id", "time", "history", "candidates")
TIME = "%m/%d/%Y %I:%M:%S %p"
MAX_UNKNOWN = 0.05  # the share of a file's references that may be to items in no news.tsv
KINDS = {"history": "history_items", "candidates": "candidates"}


def read_mind(paths: Mapping[str, Path]) -> tuple[Tables, Notes]:
    """With the role `order`, the authors' list of dev impressions, the protocol is the paper's."""
    files = {
        role: TextFile(path, Path(role).name if path.suffix.lower() == ".zip" else None)
        for role, path in paths.items()
    }
    items = distinct_items(
        {file: _read_news(file) for role, file in files.items() if role.endswith("news.tsv")}
    )
    notes: Counter[str] = Counter()
    logs = {
        role.partition("/")[0]: _read_behaviors(
            file, pl.Enum(items["item_id"]), notes, labelled="test" not in role
        )
        for role, file in files.items()
        if role.endswith("behaviors.tsv")
    }
    splits = {"train": logs["train"], "validation": logs["dev"]}
    if "test" in logs and not logs["test"]["labels"].has_nulls():
        splits["test"] = logs["test"]
    else:
        dev = logs["dev"]
        first = (
            _authors_half(dev, files) if "order" in files else dev["time"].rank("ordinal") <= dev.height // 2
        )
        splits |= {"validation": dev.filter(first), "test": dev.filter(~first)}
        if "test" in logs:
            splits["unlabelled"] = logs["test"]
    log = pl.concat(
        (part.with_columns(split=pl.lit(name, Split)) for name, part in splits.items()),
        how="vertical_relaxed",
    )
    log = log.with_columns(history_length=pl.col("history").list.len())
    if "order" in files:
        notes["impressions_without_history"] = int((log["history_length"] == 0).sum())
        log = log.filter(pl.col("history_length") > 0)

    # A user's snapshot is the history of their first impression, so it precedes all their targets.
    order = log.select("user_id", "time", "split", "history_length").with_row_index("row")
    earliest = (
        order.sort("time", "split", "history_length", "row").unique("user_id", keep="first").sort("user_id")
    )
    users = log.select("user_id", "history")[earliest["row"]]
    log = log.with_columns(user=numbered(pl.col("user_id"), pl.Enum(users["user_id"])))
    log = log.select(
        "split", "user", "time", "history", "labels", case_id="impression_id", shown="candidates"
    )
    return stated_tables(items, users, log), dict(notes)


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


def _read_behaviors(file: TextFile, ids: pl.Enum, notes: Counter[str], *, labelled: bool) -> pl.DataFrame:
    """`labelled` says that the file must have labels. Otherwise it may have none at all."""
    log = pl.concat(_parse(file, block, ids) for block in read_tsv(file, BEHAVIORS, at_most=5))
    file.refuse(log.filter(~pl.col("impression_id").is_first_distinct()), "id {impression_id} is used twice")
    if labelled or log["labels"].null_count() < log.height:
        file.refuse(log.filter(pl.col("labels").is_null()), "its candidates have no labels (-0 or -1)")
    else:
        unranked = log.filter(pl.col("unknown_candidates") > 0)
        file.refuse(unranked, "a candidate is in no news.tsv, so no submission could rank it")
    for column, kind in KINDS.items():
        unknown = int(log[f"unknown_{kind}"].sum())
        total = unknown + int(log[column].list.len().sum())
        if unknown > MAX_UNKNOWN * total:
            file.refuse(
                log.filter(pl.col(f"unknown_{kind}") > 0),
                f"{unknown} of the file's {total} {kind.replace('_', ' ')} are in no news.tsv. Do the files "
                "belong together? MIND-small and MIND-large use different ids",
            )
        notes[f"unknown_{kind}"] += unknown
    official = log["time"].str.to_datetime(TIME, time_unit="us", strict=False)
    times = parse_times(file, log) if official.has_nulls() else official
    return log.with_columns(
        time=times.dt.epoch("us").cast(pl.Datetime("us")) if times.dtype.is_temporal() else times
    )


def _parse(file: TextFile, block: pl.DataFrame, ids: pl.Enum) -> pl.DataFrame:
    def words(column: str) -> pl.Expr:
        return pl.col(column).str.split(" ").list.eval(pl.element().filter(pl.element() != ""))

    def numbers(names: pl.Expr) -> pl.Expr:
        return names.list.eval(numbered(pl.element(), ids))

    for column in ("impression_id", "user_id", "candidates"):
        file.refuse(block.filter(pl.col(column) == ""), f"its {column} column is empty")
    block = block.with_columns(labelled=pl.col("candidates").str.contains(r"-[01]( |$)"))
    partly = block.filter("labelled", ~pl.col("candidates").str.contains(r"^([^ ]+-[01]( +|$))+$"))
    file.refuse(partly, "some of its candidates do not end in -0 or -1")

    block = block.with_columns(history=numbers(words("history")), candidates=words("candidates"))
    marked = pl.col("candidates").list.eval(pl.element().str.head(-2))
    block = block.with_columns(
        labels=pl.col("candidates").list.eval(pl.element().str.ends_with("1").cast(pl.Int8)),
        candidates=numbers(pl.when("labelled").then(marked).otherwise("candidates")),
    )
    block = block.with_columns(
        (pl.col(column).list.len() - pl.col(column).list.drop_nulls().list.len()).alias(f"unknown_{kind}")
        for column, kind in KINDS.items()
    )
    if block["unknown_candidates"].sum():
        known = pl.col("candidates").list.eval(pl.element().is_not_null().arg_true())
        block = block.with_columns(pl.col("labels").list.gather(known))
    return block.with_columns(pl.col(*KINDS).list.drop_nulls(), labels=pl.when("labelled").then("labels"))
