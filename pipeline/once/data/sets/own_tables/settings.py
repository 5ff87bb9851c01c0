"""The settings of `dataset: tables`."""

import io
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from once.config.base import Section, Share, Text
from once.config.datasets import OTHER_LIMIT, LogDataset
from once.data.files.download import Located
from once.data.files.suffixes import parquet_parts
from once.data.sets.own_tables.finding import ITEM_TABLES, TABLES, find_tables, last_word
from once.errors import OnceError

if TYPE_CHECKING:
    from once.data.events import Events

# The fields that are read by default, in order, and how many tokens of each. An item skips those it lacks.
TOKEN_BUDGET = {"category": 24, "title": 32, "brand": 8, "authors": 8, "abstract": 50, "description": 50}
NEWS_COLUMNS = {"headline", "abstract", "subtitle", "byline", "section", "publishedtime", "publishedat"}

TableName = Literal["items", "interactions"]
Word = Annotated[Text, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)]


class EventTypes(Section):
    """Which values of an event-type column are positives, and which are kept as events that are not."""

    positive: Annotated[list[Word], Field(min_length=1)]
    negative: list[Word] = Field(default_factory=list)

    @field_validator("positive", "negative", mode="before")
    @classmethod
    def _as_list(cls, values: Any) -> Any:
        return [values] if isinstance(values, str | int | float) else values or []

    @model_validator(mode="after")
    def _disjoint(self) -> Self:
        if both := {value.lower() for value in self.positive} & {value.lower() for value in self.negative}:
            raise ValueError(f"{min(both)} is both positive and negative")
        return self


class OwnTables(LogDataset):
    """An items table and an interactions table of the user's own, in the folder `source`."""

    locations = ("source", "items", "interactions")

    items: Text | None
    interactions: Text | None
    encoding: Text | dict[TableName, Text] | None  # one name is for both tables
    header: list[Word] | dict[TableName, list[Word]] | None  # one list is for the interactions
    columns: dict[str, Word | None]  # "auto" finds the column; None says that there is none
    time_format: Text | None
    positive: float | None
    events: EventTypes | None
    repeats: bool | Literal["auto"]
    max_unknown: Share

    def files(self) -> Located:
        """Each table under its name. Each part of a Parquet folder is under `NAME/its path in the folder`."""
        return {
            f"{table}/{part.relative_to(path).as_posix()}" if path.is_dir() else table: part
            for table, path in self._find(*TABLES).items()
            for part in parquet_parts(path)
        }

    def read(self, paths: Mapping[str, Path]) -> "Events":
        from once.data.sets.own_tables.reader import read_sources

        tables = {}
        for role, path in paths.items():
            table, *inside = role.split("/")
            tables[table] = path.parents[len(inside) - 1] if inside else path
        return read_sources(tables, self)

    def noun(self) -> str:
        """What an item is, by the name of the items table. Articles are news only if their columns say so."""
        word = last_word(Path(self.items or ""))
        with suppress(OnceError, OSError):  # `files` and `read` say what is wrong
            path = self._find("items")["items"]
            word = last_word(path)
            if word == "articles" and self._has_news_columns(path):
                return "news"
        return ITEM_TABLES.get(word, "item")

    def default_fields(self) -> list[str]:
        return list(TOKEN_BUDGET)

    def token_limits(self, names: list[str]) -> dict[str, int]:
        return _token_limits(names)

    def shaping(self) -> dict[str, Any]:
        """A file's name says how it is read, so the plan holds that and no more of its path.

        `fields` is there because `ingest` says how much text lies beyond its limits.
        """
        named = {table: name and Path(name).name for table, name in self._named.items()}
        return super().shaping() | named | {"fields": self.fields}

    @property
    def token_budget(self) -> dict[str, int]:
        """The fields that the content encoder reads, and how many tokens of each."""
        return self.fields or TOKEN_BUDGET

    def encoding_of(self, table: TableName) -> str | None:
        return self.encoding.get(table) if isinstance(self.encoding, dict) else self.encoding

    def header_of(self, table: TableName) -> list[str] | None:
        if isinstance(self.header, dict):
            return self.header.get(table)
        return self.header if table == "interactions" else None

    @property
    def _named(self) -> dict[str, str | None]:
        return {"items": self.items, "interactions": self.interactions}

    def _find(self, *tables: str) -> dict[str, Path]:
        if not self.source:
            raise OnceError(
                "params.yaml: dataset: tables needs a source, the folder that holds the two tables."
            )
        return find_tables(self.source, self._named, tables)

    def _has_news_columns(self, path: Path) -> bool:
        from once.data.files.table import plain_name
        from once.data.files.tabular import open_table

        known = {"id", "title", *NEWS_COLUMNS}
        table = open_table(path, known, encoding=self.encoding_of("items"), header=self.header_of("items"))
        return not NEWS_COLUMNS.isdisjoint(map(plain_name, table.header))

    @field_validator("fields", mode="before")
    @classmethod
    def _from_list(cls, fields: Any) -> Any:
        return _token_limits(fields) if isinstance(fields, list) else fields

    @field_validator("encoding")
    @classmethod
    def _known_encodings(cls, encoding: Any) -> Any:
        for name in encoding.values() if isinstance(encoding, dict) else [encoding or "utf-8"]:
            try:
                io.TextIOWrapper(io.BytesIO(), name)
            except LookupError:
                raise ValueError(f"{name} is not an encoding, as utf-8, cp1252 and utf-16 are") from None
        return encoding


def _token_limits(names: list[str]) -> dict[str, int]:
    limits = TOKEN_BUDGET | {"subcategory": TOKEN_BUDGET["category"]}
    return {str(name): limits.get(str(name), OTHER_LIMIT) for name in names}
