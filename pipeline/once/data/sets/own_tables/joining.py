"""Which column of the log refers to which column of the items table, and why ids fail to join."""

import math
from dataclasses import dataclass

import polars as pl

from once.data.files.columns import USUAL, Column, called
from once.data.files.table import plain_name
from once.data.files.values import are_small_numbers, clean_ids, look_up, raw_text, refuse_rounded_ids
from once.data.sets.own_tables.questions import DeadEndError, Roles
from once.data.tables import Notes, numbered

JOINS = 0.95  # the share of a column's ids that the items table must have for the two to belong together
ROW_NUMBERS = r"^(id|index|unnamed.*|column \d+)$"  # two tables share such a name by chance


def loose_ids(ids: pl.Series) -> pl.Series:
    """Ids less what exports change: leading zeros, letter case, and a UUID's dashes."""
    ids = clean_ids(ids).str.to_lowercase()
    ids = ids.str.replace(r"^0+(\d+)$", "$1")
    return ids.str.replace(r"^(\w{8})-(\w{4})-(\w{4})-(\w{4})-(\w{12})$", "$1$2$3$4$5")


@dataclass(frozen=True, eq=False)
class Join:
    """A column of the log, a column of the items table, and how well a sample of the first joins."""

    item: Column
    id: Column
    share: float  # of the sample's rows

    @property
    def same_name(self) -> bool:
        return plain_name(self.item.name) == plain_name(self.id.name) and not self.id.is_called(ROW_NUMBERS)

    @property
    def is_no_chance(self) -> bool:
        """Small numbers join by chance, so a column of them needs the same name in both tables."""
        return self.share >= JOINS and (self.same_name or not self.item.is_numeric)

    def __str__(self) -> str:
        return f"{self.share:.0%} of {self.item.name} is among the items' {self.id.name}"


def choose_join(log: Roles, catalog: Roles, max_unknown: float) -> None:
    """Give the roles `item` and `id` their columns: by name if those join, else by which columns do."""
    named = [log["item"]] if "item" in log.found else log.usual("item")
    others = [column for column in log.unused() if column.could_be_ids and column not in named]
    expected = _expected_ids(catalog, named)
    unique = [name for name in catalog.rows.columns[1:] if _could_identify(catalog.column(name))]
    ids = [catalog.column(name) for name in dict.fromkeys([*expected, *unique])]
    joins = _measure(named or others, ids)
    if not joins:
        roles, role = (catalog, "id") if named or others else (log, "item")
        raise DeadEndError(f"{roles.lacks(role)} Name the column in overrides.dataset.columns.{role}.")
    if named and "item" not in log.found and max(join.share for join in joins) < 0.5:
        joins += [join for join in _measure(others, ids) if join.is_no_chance]

    good = _best(joins, expected, chosen="id" in catalog.found, max_unknown=max_unknown)
    if not named:  # an item has more values than a rating, which joins too
        good.sort(key=lambda join: join.item.values.n_unique(), reverse=True)
    join = next((join for join in good if join.same_name), good[0])
    if "item" not in log.found:
        join = _settle_item(log, join, good, named)
    if join.id.name != catalog.found.get("id"):
        usual = (other for other in joins if other.item is join.item and other.id.name in expected)
        _settle_id(catalog, join, good, next(usual, None))


def _expected_ids(catalog: Roles, items: list[Column]) -> list[str]:
    """The columns that params, or else names or places, make the items' id, the likeliest first."""
    if "id" in catalog.found:
        return [catalog.found["id"]]
    if catalog.table.headerless:
        return catalog.table.header[:1]
    return called(catalog.rows.columns[1:], [*(column.name for column in items), *USUAL["id"]])


def _best(joins: list[Join], expected: list[str], *, chosen: bool, max_unknown: float) -> list[Join]:
    """The joins that do about as well as any. One that does poorly too never replaces the expected one."""
    usual = [join for join in joins if join.id.name in expected[:1]]
    share = max((join.share for join in usual), default=0)
    if chosen and share >= 1 - max_unknown:
        joins = usual
    elif usual:
        joins = [
            join
            for join in joins
            if join in usual
            or join.share >= JOINS
            or (share < 0.5 and join.share > 0.5 and _is_telling(join.id))
        ]
    best = max(join.share for join in joins)
    return [join for join in joins if join.share >= JOINS * best] if best else joins[:1]


def _is_telling(column: Column) -> bool:
    return column.has_id_name or not column.is_numeric


def _could_identify(column: Column) -> bool:
    return column.could_be_ids and column.sample.n_unique() > 0.9 * len(column.texts)


def _measure(items: list[Column], ids: list[Column]) -> list[Join]:
    known = [loose_ids(column.values).implode() for column in ids]
    joins = []
    for item in items:
        sample = loose_ids(item.sample)
        for column, values in zip(ids, known, strict=True):
            found = sample.filter(sample.is_in(values))
            joins.append(Join(item, column, len(found) / max(len(sample), 1)))
    return joins


def _settle_item(log: Roles, join: Join, good: list[Join], named: list[Column]) -> Join:
    """With no header, the items are MovieLens' second column, or the first if only that one joins."""
    rivals = {other.item.name for other in good} - {join.item.name}
    clear = join.item in named or (join.is_no_chance and (join.same_name or not rivals))
    first_two = log.table.header[:2] if log.table.headerless else []
    if join.item.name in first_two:
        second = next((other for other in good if other.item.name == first_two[-1]), join)
        clear = join.share >= JOINS and second.item is join.item
        join = second
    if clear:
        log.take("item", join.item)
    else:
        log.ask("item", join.item, f"{log.lacks('item')} Is it {join.item.name}? {join}.")
    return join


def _settle_id(catalog: Roles, join: Join, good: list[Join], expected: Join | None) -> None:
    """`expected` is the join that params or the usual names point to."""
    rivals = [
        other
        for other in good
        if other.item is join.item
        and other.id.has_id_name
        and not loose_ids(other.id.texts).equals(loose_ids(join.id.texts))
    ]
    as_expected = expected is not None and expected.id is join.id
    beyond_doubt = join.share >= JOINS and _is_telling(join.id) and (not expected or expected.share < 0.5)
    if "id" in catalog.found and expected:
        catalog.ask("id", join.id, f"Only {expected}, but {join}. Is {join.id.name} the items' id?")
    elif rivals and not join.same_name:
        catalog.ask("id", join.id, f"{join}, and {rivals[0]}. Which is the items' id?")
    elif join.same_name or as_expected or beyond_doubt:
        catalog.take("id", join.id)
    else:
        start = f"Only {expected}, but" if expected else catalog.lacks("id")
        catalog.ask("id", join.id, f"{start} {join}. Is {join.id.name} the items' id?")


def number_items(log: Roles, ids: pl.Series, notes: Notes) -> pl.Series:
    """The row among `ids` of each interaction's item, or null where it has none."""
    column = log["item"].values
    rows = _rows_as_spelled(column, ids)
    if column.dtype.is_float():
        refuse_rounded_ids(log.file, log.rows["line"], column, column.unique())
    if not rows.has_nulls():
        return rows
    names = raw_text(column)
    missing = names.filter(rows.is_null()).unique().drop_nulls()
    refuse_rounded_ids(log.file, log.rows["line"], names, missing)
    respelled = _respelled(missing, ids, used=ids.gather(rows.drop_nulls().unique()))
    if respelled.height:
        name, known = respelled.sort("name").select("name", "id").row(0)
        notes["respelled_item_ids"] = f"{respelled.height:,}, as {name!r} for the items table's {known!r}"
        found = names.replace_strict(respelled["name"], respelled["row"], default=None, return_dtype=pl.Int32)
        rows = rows.fill_null(found)
    return rows


def _rows_as_spelled(column: pl.Series, ids: pl.Series) -> pl.Series:
    if column.dtype.is_integer() and are_small_numbers(column) and are_small_numbers(ids):
        return look_up(column, ids.cast(pl.UInt32), pl.int_range(len(ids), dtype=pl.Int32, eager=True))
    names = pl.LazyFrame({"name": raw_text(column)})
    return names.select(numbered(pl.col("name"), pl.Enum(ids))).collect().to_series()


def _respelled(missing: pl.Series, ids: pl.Series, used: pl.Series) -> pl.DataFrame:
    """The `name`s among `missing` that can only be another spelling of one `id`, with that id's `row`.

    `007` is not `7` where the log uses both, or where the table with `007` does not pad all its numbers.
    """
    names = pl.DataFrame({"name": missing, "clean": clean_ids(missing), "loose": loose_ids(missing)})
    known = pl.DataFrame({"id": ids, "loose": loose_ids(ids)}).with_row_index("row")
    pairs = names.join(known, on="loose")
    exact = pl.col("clean") == pl.col("id")
    used = pl.concat([used, pairs.filter(exact)["id"]])
    written = pl.col("clean").str.len_chars()
    listed = pl.col("id").str.len_chars()
    padded = (
        (written == listed)
        | ~pl.col("loose").str.contains(r"^\d+$")
        | ((written < listed) & (listed <= _shortest_number(ids)))
        | ((written > listed) & (written <= _shortest_number(pl.concat([used, names["clean"]]))))
    )
    only = (pl.len().over("name") == 1) & ~pl.col("id").is_in(used.implode())
    return pairs.filter(exact | (only & padded))


def _shortest_number(ids: pl.Series) -> float:
    """The length of the shortest ids that are all digits, the odd broken one apart."""
    return ids.filter(ids.str.contains(r"^\d+$")).str.len_chars().quantile(0.02, "lower") or 0


def question_unknown(log: Roles, catalog: Roles, unknown: pl.Series, max_unknown: float) -> None:
    """Say why more than `max_unknown` of the interactions found no item, and what would mend that."""
    share = unknown.sum() / len(unknown)
    if share <= max_unknown:
        return
    missing = Column(log["item"].values.filter(unknown))
    line = log.rows["line"].filter(unknown)[0]
    facts = (
        f"{log.file}, {log.file.unit} {line}: {unknown.sum()} of the file's {len(unknown)} "
        f"interactions are with items that the items table lacks. Their {missing.name} is "
        f"{missing.examples()}, and the items' {catalog['id'].name} is {catalog['id'].examples()}."
    )
    alike = loose_ids(missing.sample).is_in(loose_ids(catalog["id"].values).implode())
    by_chance = missing.share(r"^\d{1,7}(\.0)?$") > 0.5 and share > 0.5
    if 2 * alike.sum() > len(alike):
        raise DeadEndError(
            f"{facts} They would join without leading zeros or letter case, but one id would then stand for "
            "two. Export both tables again, with their ids as text."
        )
    if by_chance or share >= 0.99:
        raise DeadEndError(
            f"{facts} No other columns join better, so check that the two files belong together, and that "
            "overrides.dataset.columns.item and columns.id name the same kind of id."
        )
    log.questions.ask(
        f"{facts} No other column or spelling joins them. May they be left out?",
        {"max_unknown": min(math.floor(share * 100 + 1) / 100, 0.99)},
    )
