"""The items table: which columns hold an item's text, and how much of that text is read."""

from collections.abc import Mapping, Sequence

import polars as pl

from once.data.files.columns import TEXT_ROLES, USUAL, Column, best_text, called, text_candidates
from once.data.files.text import clean_text
from once.data.files.values import clean_ids, refuse_rounded_ids
from once.data.items import distinct_items
from once.data.sets.own_tables.questions import Roles
from once.data.tables import Notes
from once.errors import OnceError

DETAILS = ("abstract", "description", "brand", "authors")
WORDS = r"\p{L}"
TOKEN = r"\p{Han}|[\w--\p{Han}]+|[^\w\s]"  # the least that a tokenizer makes of a text


def read_catalog(catalog: Roles, own_fields: Sequence[str]) -> None:
    """Read the columns that may be the items' ids or texts, and give the texts their roles."""
    table = catalog.table
    catalog.take_chosen(["id", *TEXT_ROLES])
    own = {field: names[0] for field in own_fields if (names := called(table.header, [field]))}
    texts = [name for role in TEXT_ROLES for name in text_candidates(table, role)]
    short = [name for name in table.header if catalog.column(name).could_be_ids]
    ids = called(table.header, USUAL["id"])
    catalog.hold(table.rows([*catalog.found.values(), *own.values(), *ids, *texts, *short]))

    if "title" not in catalog.found:
        _find_title(catalog)
    for role in TEXT_ROLES[1:]:
        if catalog.is_open(role) and role not in own:
            found = best_text(catalog.usual(role), role)
            catalog.take(role, found or (_category_by_values(catalog) if role == "category" else None))
    catalog.found |= {field: name for field, name in own.items() if field not in catalog.found}
    for field in own_fields:
        if field not in catalog.found:
            question = f"{catalog.file} has no {field} column. Correct that name in overrides.dataset.fields."
            catalog.questions.ask(question, {})


def _find_title(catalog: Roles) -> None:
    named = [catalog.column(name) for name in text_candidates(catalog.table, "title")]
    title = best_text(named, "title") or next(iter(named), None)
    worded = [] if title else [column for column in catalog.unused() if _has_words(column)]
    if catalog.table.headerless and worded and worded[0].name == catalog.table.header[1]:
        title = worded[0]
    if title:
        catalog.take("title", title)
    elif worded:
        likeliest = max(worded, key=_fit_as_title)
        catalog.ask("title", likeliest, f"{catalog.lacks('title')} Is it {likeliest.name}?")


def _has_words(column: Column) -> bool:
    ids = column.share(r"^\S*\d\S*$|://") > 0.5
    return column.share(WORDS) > 0.5 and not ids and not column.has_dates


def _fit_as_title(column: Column) -> tuple[bool, float, bool]:
    distinct = column.sample.n_unique() / len(column.sample)
    return distinct > 0.5 and column.is_called("tit|nam|nom"), round(distinct, 1), column.share(" ") > 0.5


def _category_by_values(catalog: Roles) -> Column | None:
    """In a file with no header, a column of words that recur or that bars part, as MovieLens' genres."""
    for column in catalog.unused() if catalog.table.headerless else []:
        recurs = 2 * column.sample.n_unique() <= len(column.sample)
        if _has_words(column) and (recurs or column.share(r"\|") > 0.2):
            return column
    return None


def build_items(catalog: Roles, notes: Notes) -> pl.DataFrame:
    """One row for each item: `item_id`, and its cleaned texts."""
    catalog.table.refuse_repeated(catalog.found.values())
    refuse_rounded_ids(catalog.file, catalog.rows["line"], catalog["id"].values)
    texts = {role: clean_text(catalog[role].values, role) for role in catalog.found if role != "id"}
    rows = catalog.rows.select("line", item_id=clean_ids(catalog["id"].values), **texts)
    catalog.file.refuse_long_cells(rows)
    if nameless := rows.filter(item_id="").height:
        notes["item_rows_without_id"] = nameless
        rows = rows.filter(pl.col("item_id") != "")
    if not rows.height:
        raise OnceError(f"{catalog.file}: the column {catalog['id'].name} is empty.")
    # Rows that agree on an item's title and category are one item, however each describes it.
    details = pl.col([name for name in texts if name in DETAILS]).replace("", None)
    rows = rows.with_columns(details.drop_nulls().first().over("item_id").fill_null(""))
    items = distinct_items({catalog.file: rows})
    notes["repeated_item_rows"] = rows.height - items.height
    notes["items_without_title"] = int((items["title"] == "").sum())
    return items


def text_beyond_budget(items: pl.DataFrame, budget: Mapping[str, int]) -> list[str]:
    """For each field that is cut, a sentence on how much. Each word and mark counts as one token."""
    sentences = []
    for field in (field for field in budget if field in items):
        tokens = items[field].str.count_matches(TOKEN).cast(pl.Int64)
        beyond = (tokens - budget[field]).clip(0)
        if beyond.sum():
            share = int(beyond.sum()) / int(tokens.sum())
            sentences.append(
                f"{field} is cut at {budget[field]} tokens in at least {(beyond > 0).sum():,} of "
                f"{items.height:,} items, which leaves out {share:.1%} of its words "
                "(overrides.dataset.fields)"
            )
    return sentences
