"""A model's items, and which of them an id, a title or some fields mean."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from once.arrays.ragged import Array
from once.errors import UnknownItemError
from once.serving.categories import CategoryIndex
from once.serving.requests import Fields
from once.serving.results import Match
from once.serving.titles import TitleIndex

SAMPLED_IDS = 1000  # that show what an id looks like
CHARACTER_CLASSES = ((re.compile(r"\d"), "0"), (re.compile("[a-z]"), "a"), (re.compile("[A-Z]"), "A"))


@dataclass(frozen=True)
class Mention:
    """One item of a request, as it was understood. With no rows and no fields, it is an unknown id."""

    given: str
    rows: Sequence[int] = ()  # of the catalogue, the likeliest first
    fields: Fields | None = None  # if it is a new item
    match: Match | None = None


class Catalogue:
    """The ids, titles and categories of a model's items, by row."""

    def __init__(self, items: pa.Table) -> None:
        self._items = items
        self.ids: list[str] = items["item_id"].to_pylist()
        self.titles: list[str] = items["title"].to_pylist()
        self.rows = dict(zip(self.ids, range(len(self.ids)), strict=True))

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def by_title(self) -> TitleIndex:
        popularity = self._items["popularity"].to_numpy()
        return TitleIndex(self.titles, np.argsort(-popularity.astype(np.int64), kind="stable").tolist())

    @cached_property
    def by_category(self) -> CategoryIndex:
        return CategoryIndex(self._items["category"])

    def warm_up(self) -> None:
        self.by_title.warm_up()
        self.by_category.members([])

    def rows_of_ids(self, items: Sequence[str | int | Fields]) -> Array | None:
        """A shortcut for a long list: the rows, if it has nothing but known ids."""
        try:
            ids = [item["item_id"] if isinstance(item, dict) else str(item) for item in items]
            rows = np.fromiter(map(self.rows.__getitem__, ids), np.int64, len(ids))
        except KeyError:
            return None
        return rows if self._are_ids(items) else None

    def mentions(self, items: Sequence[str | int | Fields], field: str) -> list[Mention]:
        """A string such as "1984" may be one item's id and another's title. Among other ids it is the id."""
        are_ids = self._are_ids(items)
        return [
            self._as_title(item, field)
            if isinstance(item, str) and not are_ids and self._is_twofold(item)
            else self._mention(self._as_fields(item), field)
            for item in items
        ]

    def unknown(self, item_id: str, field: str) -> UnknownItemError:
        return UnknownItemError(
            f"The catalogue has no item with the id {item_id!r:.80}. Ids look like {self.ids[0]!r}. "
            "Give a new item with its title, as in {'title': …}.",
            field,
        )

    def _as_fields(self, item: str | int | Fields) -> Fields:
        if isinstance(item, dict):
            return item
        if isinstance(item, int) or item in self.rows:
            return {"item_id": str(item)}
        is_id = self._looks_like_id(item) and not self.by_title.exact(item)
        return {"item_id" if is_id else "title": item}

    def _mention(self, item: Fields, field: str) -> Mention:
        title = item.get("title", "")
        if (item_id := item.get("item_id")) is None:
            return self._by_title(title, item, field)
        if item_id in self.rows:
            return Mention(item_id, [self.rows[item_id]])
        if len(item) == 1:
            return Mention(item_id, match=Match(field, item_id, "unknown"))
        return Mention(item_id, fields=item, match=Match(field, title or item_id, "new"))

    def _by_title(self, title: str, item: Fields, field: str) -> Mention:
        if rows := self.by_title.exact(title):
            return Mention(title, rows)
        found = self.by_title.near(title)
        if not found.rows:
            return Mention(title, fields=item, match=Match(field, title, "new"))
        if found.kind == "beginnings":
            match = Match(field, title, "ambiguous", alternatives=self._named(found.rows))
            return Mention(title, fields=item, match=match)
        first, *others = found.rows
        if found.kind == "clear":
            return Mention(title, found.rows, match=Match(field, title, "near", *self._name(first)))
        match = Match(field, title, "ambiguous", *self._name(first), self._named(others))
        return Mention(title, found.rows, match=match)

    def _are_ids(self, items: Sequence[str | int | Fields]) -> bool:
        """Judged by the first string that can be only an id or only a title."""
        strings = [item for item in items if isinstance(item, str)]
        first = next((text for text in strings if not self._is_twofold(text)), None)
        return not strings if first is None else "item_id" in self._as_fields(first)

    def _is_twofold(self, text: str) -> bool:
        return text in self.rows and self.rows[text] not in (self.by_title.exact(text) or [self.rows[text]])

    def _as_title(self, text: str, field: str) -> Mention:
        rows = self.by_title.exact(text)
        match = Match(field, text, "ambiguous", *self._name(rows[0]), self._named([self.rows[text]]))
        return Mention(text, rows, match=match)

    def _name(self, row: int) -> tuple[str, str]:
        return self.ids[row], self.titles[row]

    def _named(self, rows: Sequence[int]) -> dict[str, str]:
        return dict(map(self._name, rows[:5]))

    def _looks_like_id(self, text: str) -> bool:
        """Whether it has the kinds of character that an id has. A mere word may always be a title."""
        return not text.isalpha() and " " not in text and _kinds(text) in self._kinds_of_ids

    @cached_property
    def _kinds_of_ids(self) -> set[frozenset[str]]:
        return set(map(_kinds, self.ids[:: len(self) // SAMPLED_IDS + 1]))


def _kinds(text: str) -> frozenset[str]:
    for pattern, kind in CHARACTER_CLASSES:
        text = pattern.sub(kind, text)
    return frozenset(text)
