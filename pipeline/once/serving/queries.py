"""From a request, in the caller's ids and titles, to a query in the model's rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from once.arrays.ragged import Array
from once.errors import RequestError, UnknownUserError
from once.models.index import ItemVectors
from once.serving.catalogue import Catalogue, Mention
from once.serving.categories import names_in
from once.serving.requests import (
    Fields,
    Id,
    Item,
    Items,
    Request,
    as_count,
    as_id,
    as_items,
    as_list,
    as_variety,
)
from once.serving.results import Match
from once.serving.titles import plain

NO_ROWS = np.zeros(0, np.int64)


@dataclass(frozen=True)
class Query:
    """One request in rows. Those of its `new` items follow the known items, generated ones included."""

    user: int | None
    visit: Array  # oldest first; it follows any history that the user has
    read: Array  # every row that those may mean, or none if an item can be chosen again
    excluded: Array
    allowed: Array | None  # ascending, if not the whole catalogue
    listed: bool  # whether those are the caller's candidates
    namesakes: list[Sequence[int]]  # for a candidate that several rows may be; the first stands for it
    new: list[Fields]
    unseen: ItemVectors | None  # their vectors
    k: int
    variety: float
    explain: bool
    matches: list[Match]
    unknown_user: bool

    def barred(self, read: Array) -> Array:
        """The rows that may not be picked for a user whose history rules out `read`."""
        barred = np.concatenate([read, self.excluded])
        twins = [rows[0] for rows in self.namesakes if np.isin(rows, barred).any()]
        return np.append(barred, twins) if twins else barred

    def admits(self, rows: Array, read: Array) -> Array:
        """True for each of a few rows that may be picked."""
        admitted = ~_within(rows, np.sort(self.barred(read)))
        return admitted if self.allowed is None else admitted & _within(rows, self.allowed)


@dataclass(frozen=True)
class QueryBuilder:
    """Checks requests, and looks up their users and items."""

    catalogue: Catalogue
    users: Mapping[str, int]
    first_new: int  # the row of a query's first new item
    text_fields: Sequence[str]
    repeats: bool
    encode: Callable[[Sequence[Fields]], ItemVectors]

    def build(self, request: Request) -> Query:
        if request.user is None and request.history is None:
            raise RequestError("Give a user, a history or both. For a new user, give history=[].", "user")
        k = as_count(request.k)
        variety = as_variety(request.variety)
        user = None
        if request.user is not None and (not request.fallback or as_id(request.user, "user") in self.users):
            user = self.user_row(request.user)
        lookup = Lookup(self, skips_unknown=request.fallback)
        visit, read = lookup.history(request.history)
        excluded = lookup.excluded(request.exclude)
        allowed = lookup.allowed(request.candidates, request.categories)
        return Query(
            user=user,
            visit=visit,
            read=read,
            excluded=excluded,
            allowed=allowed,
            listed=request.candidates is not None,
            namesakes=lookup.namesakes,
            new=lookup.new,
            unseen=lookup.vectors(),
            k=k,
            variety=variety,
            explain=request.explain,
            matches=lookup.matches,
            unknown_user=user is None and request.user is not None,
        )

    def build_around(self, item: Item, request: Request) -> Query:
        """The query whose whole visit is this item, which is never among its own results."""
        try:
            return replace(self, repeats=False).build(replace(request, history=[item]))
        except RequestError as error:
            error.field = "item" if error.field == "history" else error.field
            raise

    def user_row(self, user: Id) -> int:
        name = as_id(user, "user")
        if name not in self.users:
            known = (
                "Pass fallback to serve them as a new user." if self.users else "This model holds no users."
            )
            raise UnknownUserError(f"There is no user {name!r:.80}. {known}", "user")
        return self.users[name]


class Lookup:
    """Looks up the lists of one request in turn, and gathers its new items and what it matched."""

    def __init__(self, builder: QueryBuilder, *, skips_unknown: bool) -> None:
        self._builder = builder
        self._catalogue = builder.catalogue
        self._skips_unknown = skips_unknown
        self._barred_ids: set[str] = set()  # of new items
        self._barred_titles: set[str] = set()
        self._vectors: list[ItemVectors] = []
        self.namesakes: list[Sequence[int]] = []
        self.new: list[Fields] = []
        self.matches: list[Match] = []

    def history(self, items: Items | None) -> tuple[Array, Array]:
        """The row of each item, and the rows that the history rules out."""
        mentions = self._mentions(items, "history")
        visit = self._rows(mentions, "history")
        if self._builder.repeats:
            return visit, NO_ROWS
        return visit, self._bar(mentions)

    def excluded(self, items: Items | None) -> Array:
        """An item that the model does not know is no mistake here."""
        if isinstance(found := self._rows_or_mentions(items, "exclude"), np.ndarray):
            return found
        for mention in found:
            if (match := mention.match) and not mention.rows:
                self.matches.append(Match("exclude", match.given, "unknown", alternatives=match.alternatives))
            elif match:
                self.matches.append(match)
        return self._bar(found)

    def allowed(self, candidates: Items | None, categories: object) -> Array | None:
        if categories is None:
            return None if candidates is None else self._candidates(candidates)
        names = self._categories(categories, of_new_items=candidates is not None)
        members = self._catalogue.by_category.members(names)
        if candidates is None:
            return np.flatnonzero(members)
        rows = self._candidates(candidates)
        wanted = list(filter(None, map(names_in, names)))
        new = [any(map(names_in(item.get("category", "")).issuperset, wanted)) for item in self.new]
        generated = np.zeros(self._builder.first_new - len(members), bool)
        return rows[np.concatenate([members, generated, np.array(new, bool)])[rows]]

    def vectors(self) -> ItemVectors | None:
        """Of the new items."""
        if len(self._vectors) == 2:
            return self._vectors[0].followed_by(self._vectors[1])
        return self._vectors[0] if self._vectors else None

    def _candidates(self, items: Items) -> Array:
        if isinstance(found := self._rows_or_mentions(items, "candidates"), np.ndarray):
            return np.unique(found)
        kept = []
        for mention in self._known(found, "candidates"):
            if mention.fields is None:
                kept.append(mention)
            elif mention.given not in self._barred_ids and _title(mention) not in self._barred_titles:
                kept.append(mention)
                self._barred_ids.add(mention.given)  # so that it counts once
        self.namesakes = [mention.rows for mention in kept if len(mention.rows) > 1]
        return np.unique(self._rows(kept, "candidates"))

    def _categories(self, categories: object, *, of_new_items: bool) -> list[str]:
        """A new candidate may bring a category that the catalogue lacks."""
        given = [categories] if isinstance(categories, str) else as_list(categories, "categories")
        names = [as_id(name, "categories") for name in given]
        index = self._catalogue.by_category
        for name in names:
            if name in index:
                continue
            if not (self._skips_unknown or of_new_items):
                examples = ", ".join(map(repr, index.examples(name)))
                hint = f"It has, for example: {examples}." if examples else "Its items have none."
                raise RequestError(f"The catalogue has no category {name!r:.80}. {hint}", "categories")
            self.matches.append(Match("categories", name, "unknown"))
        return names

    def _rows_or_mentions(self, items: Items | None, field: str) -> Array | list[Mention]:
        if items is None:
            return NO_ROWS
        listed = as_items(items, field, self._builder.text_fields)
        rows = self._catalogue.rows_of_ids(listed)
        return self._catalogue.mentions(listed, field) if rows is None else rows

    def _mentions(self, items: Items | None, field: str) -> list[Mention]:
        if items is None:
            return []
        listed = as_items(items, field, self._builder.text_fields)
        return self._known(self._catalogue.mentions(listed, field), field)

    def _known(self, mentions: Sequence[Mention], field: str) -> list[Mention]:
        """Those that are an item, known or new."""
        self.matches += [mention.match for mention in mentions if mention.match]
        known = []
        for mention in mentions:
            if mention.rows or mention.fields is not None:
                known.append(mention)
            elif not self._skips_unknown:
                raise self._catalogue.unknown(mention.given, field)
        return known

    def _rows(self, mentions: Sequence[Mention], field: str) -> Array:
        """Each one's row. New items are encoded, and get the next free rows."""
        new = [mention.fields for mention in mentions if mention.fields is not None]
        rows = np.array([mention.rows[0] if mention.rows else -1 for mention in mentions], np.int64)
        if new:
            try:
                self._vectors.append(self._builder.encode(new))
            except RequestError as error:
                error.field = field
                raise
            rows[rows < 0] = self._builder.first_new + len(self.new) + np.arange(len(new))
            self.new += new
        return rows

    def _bar(self, mentions: Sequence[Mention]) -> Array:
        """Keep these from coming back as new candidates, and give the rows that they may be."""
        rows = [row for mention in mentions for row in mention.rows]
        titles = {_title(mention) for mention in mentions if not mention.rows} - {""}
        self._barred_ids |= {mention.given for mention in mentions}
        self._barred_titles |= titles | {plain(self._catalogue.titles[row]) for row in rows} - {""}
        rows += [row for title in titles for row in self._catalogue.by_title.exact(title)]
        return np.array(rows, np.int64)


def _within(rows: Array, ascending: Array) -> Array:
    within: Array = ascending.searchsorted(rows, "right") > ascending.searchsorted(rows)
    return within


def _title(mention: Mention) -> str:
    return plain((mention.fields or {}).get("title", ""))
