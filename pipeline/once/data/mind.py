"""MIND's layout: news.tsv and behaviors.tsv in train/, dev/ and optionally test/."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import polars as pl

from once.data.lines import read_tsv, refuse
from once.data.schema import TEXT_FIELDS
from once.data.tables import Split, Tables
from once.errors import OnceError

NEWS = ("item_id", "category", "subcategory", "title", "abstract")
BEHAVIORS = ("impression_id", "user_id", "time", "history", "candidates")
TIME = "%m/%d/%Y %I:%M:%S %p"
MAX_UNKNOWN = 0.05  # the share of a file's item references that may be missing from the news files


def read_mind(files: Mapping[str, Path], *, history: int) -> tuple[Tables, Counter[str]]:
    """The tables, and counts of what was left out of them."""
    items = _read_news([path for role, path in files.items() if role.endswith("news.tsv")])
    dropped: Counter[str] = Counter()
    logs = {
        role.partition("/")[0]: _read_behaviors(path, pl.Enum(items["item_id"]), dropped)
        for role, path in files.items()
        if role.endswith("behaviors.tsv")
    }
    for name in ("train", "dev"):
        unlabelled = logs[name].filter(pl.col("labels").is_null())
        refuse(files[f"{name}/behaviors.tsv"], unlabelled, "its candidates have no labels (-0 or -1)")
    splits = {"train": logs["train"], "validation": logs["dev"]}
    if "test" in logs and not logs["test"]["labels"].has_nulls():
        splits["test"] = logs["test"]
    else:
        dev = logs["dev"].sort("time", "line")
        splits |= {"validation": dev[: dev.height // 2], "test": dev[dev.height // 2 :]}
        if "test" in logs:
            splits["unlabelled"] = logs["test"]
    log = pl.concat(
        part.sort("line").with_columns(split=pl.lit(name, Split)) for name, part in splits.items()
    )
    return Tables.build(items, log, history=history), dropped


def _read_news(paths: list[Path]) -> pl.DataFrame:
    """One row for each id, sorted. A text that one file leaves blank is taken from another."""
    news = pl.concat(
        block.with_columns(file=pl.lit(str(path)))
        for path in paths
        for block in read_tsv(path, NEWS, at_most=8)
    )
    texts = [pl.col(field).filter(pl.col(field) != "").first().fill_null("") for field in NEWS[1:]]
    items = news.group_by("item_id").agg(texts).sort("item_id")
    both = news.join(items, on="item_id", suffix="_first", maintain_order="left")
    for (file,), rows in both.group_by("file", maintain_order=True):
        refuse(Path(file), rows.filter(pl.col("item_id") == ""), "it has no news id")
        swapped = rows.filter(pl.col("subcategory").str.to_datetime(TIME, strict=False).is_not_null())
        refuse(Path(file), swapped, "this is a line of a behaviors.tsv, not of a news.tsv")
        for field in NEWS[1:]:
            refuse(
                Path(file),
                rows.filter(pl.col(field) != "", pl.col(field) != pl.col(f"{field}_first")),
                f"{{item_id}} has the {field} {{{field}!r}} here and {{{field}_first!r}} in an earlier line",
            )
    return items.with_columns(description=pl.lit("")).select("item_id", *TEXT_FIELDS)


def _read_behaviors(path: Path, ids: pl.Enum, dropped: Counter[str]) -> pl.DataFrame:
    counts: Counter[str] = Counter()
    log = pl.concat(_parse(path, block, ids, counts) for block in read_tsv(path, BEHAVIORS, at_most=5))
    refuse(path, log.filter(~pl.col("impression_id").is_first_distinct()), "id {impression_id} is used twice")
    if log["labels"].null_count() < log.height:
        refuse(path, log.filter(pl.col("labels").is_null()), "its candidates have no labels, unlike others")
    for kind in ("history_items", "candidates"):
        if (unknown := counts[f"unknown_{kind}"]) > MAX_UNKNOWN * counts[kind]:
            raise OnceError(
                f"{path}: {unknown} of its {counts[kind]} {kind.replace('_', ' ')} are in no news.tsv, the "
                f"first on line {log.filter(pl.col('unknown') > 0)['line'][0]}. "
                "Do the files belong together? MIND-small and MIND-large use different ids."
            )
        dropped[f"unknown_{kind}"] += unknown
    return log.drop("unknown")


def _parse(path: Path, block: pl.DataFrame, ids: pl.Enum, counts: Counter[str]) -> pl.DataFrame:
    def numbers(names: pl.Expr) -> pl.Expr:
        return names.list.eval(pl.element().cast(ids, strict=False).to_physical().cast(pl.Int32))

    block = block.with_columns(
        parsed=pl.col("time").str.to_datetime(TIME, strict=False),
        labelled=pl.col("candidates").str.contains(r"-[01]( |$)"),
    )
    refuse(path, block.filter(pl.col("parsed").is_null()), "{time!r} is not a time like 11/9/2019 6:42:51 PM")
    for column in ("impression_id", "user_id", "candidates"):
        refuse(path, block.filter(pl.col(column) == ""), f"its {column} column is empty")
    partly = block.filter("labelled", ~pl.col("candidates").str.contains(r"^([^ ]+-[01]( +|$))+$"))
    refuse(path, partly, "some of its candidates do not end in -0 or -1")

    def words(column: str) -> pl.Expr:
        return pl.col(column).str.split(" ").list.eval(pl.element().filter(pl.element() != ""))

    block = block.with_columns(history=numbers(words("history")), candidates=words("candidates"))
    marked = pl.col("candidates").list.eval(pl.element().str.head(-2))
    block = block.with_columns(
        labels=pl.col("candidates").list.eval(pl.element().str.ends_with("1").cast(pl.Int8)),
        candidates=numbers(pl.when("labelled").then(marked).otherwise("candidates")),
    )
    unknown = {}
    for kind, column in (("history_items", "history"), ("candidates", "candidates")):
        lengths = block[column].list.len()
        unknown[kind] = lengths - block[column].list.drop_nulls().list.len()
        counts.update({kind: int(lengths.sum()), f"unknown_{kind}": int(unknown[kind].sum())})
    if unknown["candidates"].sum():
        known = pl.col("candidates").list.eval(pl.element().is_not_null().arg_true())
        block = block.with_columns(
            pl.col("labels").list.gather(known), pl.col("candidates").list.drop_nulls()
        )
    return block.select(
        "line",
        "impression_id",
        "user_id",
        "candidates",
        time="parsed",
        history=pl.col("history").list.drop_nulls(),
        labels=pl.when("labelled").then("labels"),
        unknown=unknown["history_items"] + unknown["candidates"],
    )
