"""A table's columns: the usual names of each role, and what a column's values look like."""

import re
from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
import polars as pl

from once.data.files.table import Table, plain_name
from once.data.files.text import clean_text
from once.data.files.times import recognise_times
from once.data.files.values import as_numbers, as_text

ITEM = (
    "itemid movieid bookid newsid articleid productid gameid songid trackid parentasin asin isbn item iid "
    "appid contentid artistid albumid videoid animeid recipeid businessid courseid sku stockcode"
)
# Each role's usual names, the likeliest first.
USUAL = {
    role: names.split()
    for role, names in {
        "user": "userid user uid customerid readerid reviewerid visitorid memberid personid clientid "
        "accountid playerid listenerid viewerid steamid username customer",
        "item": ITEM,
        "time": "timestamp datetime eventtime createdat unixtime unixreviewtime ts date time",
        "rating": "rating stars score overall bookrating userrating",
        "click": "click clicked isclick label",
        "impression": "impressionid requestid",
        "shown": "shown articleidsinview inview shownitems itemsshown candidates slate",
        "id": f"id {ITEM}",
        "title": "title headline name booktitle movietitle productname originaltitle prodname producttitle "
        "itemname itemtitle trackname songname appname gamename moviename artistname",
        "category": "category genres genre categories section categorystr categoryname class maincategory "
        "maincat productcategory producttypename productgroupname",
        "subcategory": "subcategory",
        "abstract": "abstract summary subtitle",
        "description": "description overview plot synopsis detaildesc productdescription shortdescription "
        "desc features text body",
        "brand": "brand brandname manufacturer store developer",
        "authors": "authors author bookauthor authorname artist artists artistname director directors",
    }.items()
}
LOG_ROLES = ("user", "item", "time", "rating", "click", "impression", "shown")
TEXT_ROLES = ("title", "category", "subcategory", "abstract", "description", "brand", "authors")
SAMPLE_ROWS = 2_000
NEARLY_ALL = 0.9  # of a sample, since the odd broken cell must not hide what a column is
LONGEST_ID = 150  # characters


def known_names(roles: Iterable[str], chosen: Mapping[str, str | None]) -> set[str]:
    """The names by which the header of a table with these roles is recognised."""
    names = {name for role in roles for name in USUAL[role]}
    return names | {plain_name(name) for role in roles if (name := chosen.get(role)) and name != "auto"}


def called(header: Iterable[str], names: Iterable[str]) -> list[str]:
    """The columns of `header` that have one of `names`, in the order of `names`."""
    columns = {plain_name(name) or name: name for name in reversed(list(header))}
    wanted = dict.fromkeys(plain_name(name) or name for name in names)
    return [columns[name] for name in wanted if name in columns]


class Column:
    """One column's values, and what a seeded sample of them looks like."""

    def __init__(self, values: pl.Series) -> None:
        self.values = values
        self.name = values.name

    def is_called(self, pattern: str) -> bool:
        """Whether `pattern` occurs in the name, written in lower case with a space between its words."""
        name = re.sub(r":(token|float)(_seq)?$", "", self.name)
        words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", name).strip().lower()
        return bool(re.search(pattern, words))

    @cached_property
    def texts(self) -> pl.Series:
        """The sample's cells as text. Columns of one table have the same rows here."""
        if len(self.values) <= SAMPLE_ROWS:
            return as_text(self.values)
        rows = np.random.default_rng(0).choice(len(self.values), SAMPLE_ROWS, replace=False)
        return as_text(self.values.gather(np.sort(rows)))

    @cached_property
    def sample(self) -> pl.Series:
        """The sample's cells that are not empty."""
        return self.texts.filter(self.texts != "")

    @cached_property
    def numbers(self) -> pl.Series:
        return as_numbers(self.sample).drop_nulls()

    @cached_property
    def times(self) -> pl.Series:
        return recognise_times(self.sample)

    @property
    def is_numeric(self) -> bool:
        return len(self.numbers) > NEARLY_ALL * len(self.sample)

    @property
    def has_dates(self) -> bool:
        return self.times.count() > NEARLY_ALL * len(self.sample)

    @property
    def has_id_name(self) -> bool:
        return self.is_called(r"ids?$|^id\b|\b(key|code|no|nr|number|sku|isbn\d*|asin|ean|upc)$")

    @property
    def could_be_ids(self) -> bool:
        """Whether the values are short, and are neither fractions nor lists."""
        longest = self.sample.str.len_chars().quantile(NEARLY_ALL)
        return longest is not None and longest <= LONGEST_ID and self.share(r"^\[|^-?\d+\.\d*[1-9]$") < 0.5

    def share(self, pattern: str) -> float:
        """The share of the sample's cells in which `pattern` occurs."""
        return int(self.sample.str.contains(pattern).sum()) / max(len(self.sample), 1)

    def examples(self) -> str:
        """A few of the first values, for a message."""
        texts = as_text(self.values.head(200))
        values = pl.concat([texts.filter(texts != ""), self.sample]).unique(maintain_order=True).head(3)
        shown = [" ".join(value.split()) for value in values]
        return (
            ", ".join(repr(value if len(value) <= 32 else value[:29] + "...") for value in shown) or "empty"
        )


def text_candidates(table: Table, role: str) -> list[str]:
    """The columns whose names say that they hold an item's `role`, or for a field of one's own that name."""
    return called(table.header, [role, *USUAL.get(role, [])])


def best_text(columns: Iterable[Column], role: str) -> Column | None:
    """The first column that has words for this role. Codes such as 101 do only under the role's own name."""
    columns = list(columns)
    for column in columns:
        if clean_text(column.sample.head(200), role).str.contains(r"\p{L}").any():
            return column
    return next((column for column in columns if plain_name(column.name) == plain_name(role)), None)
