"""Read a file of another model's scores: a row for each test case and item."""

from pathlib import Path

import polars as pl

from once.data.examples import Cases
from once.data.files.columns import USUAL, called
from once.data.files.table import Table
from once.data.files.tabular import open_table
from once.data.files.values import as_numbers, as_text, clean_ids
from once.data.ingested import Ingested
from once.errors import OnceError

# The names that each column may have.
NAMES = {
    "case": ["caseid", "case", "impressionid"],
    "user": USUAL["user"],
    "item": USUAL["item"],
    "score": ["score", "prediction"],
    "rank": ["rank"],
    "seed": ["seed"],
}
REMEDY = "Score the test.parquet that `once cases` writes with the same params"


def read_scores(path: Path, data: Ingested, test: Cases) -> list[pl.DataFrame]:
    """For each seed, the rows of `seed`, `case`, `item` and `score`. Every test case must have some.

    Cases and items are given as their numbers, and the seed is null if the file has none.
    """
    if not path.exists():
        raise OnceError(f"--scores: {path} does not exist.")
    table = open_table(path, {name for names in NAMES.values() for name in names})
    key, value, columns = _find_columns(table)
    raw = table.rows(list(columns.values()), numeric=[columns[value]])
    rows = raw.select(
        "line",
        given=raw[columns[value]],
        key=clean_ids(raw[columns[key]]),
        item_id=clean_ids(raw[columns["item"]]),
        score=as_numbers(raw[columns[value]]).cast(pl.Float64) * (1 if value == "score" else -1),
        seed=as_text(raw[columns["seed"]]) if "seed" in columns else pl.lit(None, pl.String),
    )
    keys = pl.Series(test.ids if key == "case" else data.user_ids.take(test.at.user))
    if keys.is_duplicated().any():
        raise OnceError(f"{table.file} needs a case_id column, since some users have several test cases.")
    rows = rows.with_columns(
        case=_places("key", keys), item=_places("item_id", pl.Series(data.items["item_id"]))
    )

    refuse = table.file.refuse
    refuse(rows.filter(pl.col("score").is_null()), f"the {value} {{given!r}} is not a finite number")
    refuse(rows.filter(seed=""), "the seed is missing")
    refuse(rows.filter(pl.col("case").is_null()), f"the test split has no {key} {{key!r}}. {REMEDY}")
    refuse(rows.filter(pl.col("item").is_null()), "the data has no item {item_id!r}")
    rows = rows.unique(["seed", "case", "item", "score"], keep="first", maintain_order=True)
    refuse(
        rows.filter(~pl.struct("seed", "case", "item").is_first_distinct()),
        f"{key} {{key!r}} has another {value} for item {{item_id!r}} above. Several runs need a seed column",
    )
    seeds = rows.select("seed", "case", "item", "score").partition_by("seed")
    for seed in seeds:
        if len(missing := keys.filter(~pl.Series(range(len(keys))).is_in(seed["case"].implode()))):
            under = f" under seed {seed['seed'][0]}" if "seed" in columns else ""
            raise OnceError(
                f"{table.file} has no row for {len(missing):,} of the {len(keys):,} test cases, such as that "
                f"of {key} {missing[0]!r}{under}. {REMEDY}."
            )
    return seeds


def _find_columns(table: Table) -> tuple[str, str, dict[str, str]]:
    """The role that names a case, the role that orders its items, and the column of each role to read."""
    found = {role: names[0] for role in NAMES if (names := called(table.header, NAMES[role]))}
    key = "case" if "case" in found else "user"
    value = "score" if "score" in found else "rank"
    if not {key, "item", value} <= set(found):
        raise OnceError(
            f"{table.file} needs the columns case_id (or user_id), item_id and score (or rank). "
            f"It has: {', '.join(table.header[:12])}."
        )
    columns = {role: found[role] for role in (key, "item", value, "seed") if role in found}
    table.refuse_repeated(columns.values())
    return key, value, columns


def _places(column: str, ids: pl.Series) -> pl.Expr:
    return pl.col(column).replace_strict(ids, pl.Series(range(len(ids))), default=None)
