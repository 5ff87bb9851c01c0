"""The Python API of a trained model."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn.functional import normalize

from once.arrays.ragged import Array, Ragged
from once.assembly import load_recommender
from once.errors import OnceError
from once.serving.bundle import Bundle
from once.serving.ranking import ItemIndex, Vectors
from once.training.readers import UserBatch

Item = str | Mapping[str, str]  # a title, or the item's fields and optionally its `item_id`
SCORES_PER_CALL = 1 << 22


@dataclass(frozen=True)
class Recommendation:
    item_id: str
    title: str
    score: float


class Model:
    """It computes on the CPU, but for the language model that reads an unseen item."""

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._recommender = load_recommender(bundle.manifest.plan, bundle.manifest.sizes, bundle.weights)
        self.item_ids: list[str] = bundle.items["item_id"].to_pylist()
        self.titles: list[str] = bundle.items["title"].to_pylist()
        self.user_ids: list[str] = bundle.users["user_id"].to_pylist()
        self._item_rows = {item_id: row for row, item_id in enumerate(self.item_ids)}
        self._user_rows = {user_id: row for row, user_id in enumerate(self.user_ids)}
        history, topics, regions, since, self._read = (
            Ragged.from_arrow(bundle.users[name])
            for name in ("history", "topics", "regions", "since", "read")
        )
        self._evaluated = UserBatch(bundle.users["number"].to_numpy(), history, topics, regions)
        self._readers = replace(self._evaluated, history=history.extend(since))
        self._known, real = Vectors(bundle.vectors, bundle.categories), len(self.item_ids)
        self._catalogue = ItemIndex(
            self._recommender, Vectors(bundle.vectors[:real], bundle.categories[:real])
        )

    def recommend(
        self,
        *,
        user: str | None = None,
        history: Sequence[Item] | None = None,
        candidates: Sequence[Item] | None = None,
        k: int = 10,
    ) -> list[Recommendation]:
        """The best `k` of the catalogue or of `candidates`, for a known user or a history, oldest first."""
        if (user is None) == (history is None):
            raise OnceError("Give either a user or a history.")
        if history is None:
            rows = self._users([str(user)])
            readers, vectors, read = self._readers.take(rows), self._known, self._read.take(rows)
        else:
            typed = _as_fields(history)
            anyone = np.array([self._bundle.manifest.sizes.users])
            clicks = Ragged.from_lists([range(len(typed))])
            readers, vectors = UserBatch.without_profiles(anyone, clicks), self._vectors(typed)
            read = Ragged.from_lists([[row for item in typed for row in self._matches(item)]])
        shelf, ids, titles, places = self._shelf(candidates)
        scores = _unread(shelf, readers, vectors, read, places, k)
        if history is not None and candidates is not None:
            typed_titles = {_plain(item.get("title", "")) for item in typed} - {""}
            scores[0, [_plain(title) in typed_titles for title in titles]] = -torch.inf
        return _top(scores[0], ids, titles, k)

    def recommend_all(
        self, *, users: Sequence[str] | None = None, candidates: Sequence[Item] | None = None, k: int = 10
    ) -> Iterator[pa.Table]:
        """Blocks of `user_id`, `rank`, `item_id`, `title` and `score`, for all known users or for `users`."""
        shelf, ids, titles, places = self._shelf(candidates)
        rows = np.arange(len(self.user_ids)) if users is None else self._users(users)
        names = {"item_id": pa.array(ids), "title": pa.array(titles)}
        size = max(1, SCORES_PER_CALL // (len(ids) * self._bundle.manifest.plan.model.user_vectors))
        for block in np.split(rows, range(size, len(rows), size)):
            scores = _unread(shelf, self._readers.take(block), self._known, self._read.take(block), places, k)
            values, columns = (part.numpy() for part in _best(scores, k))
            row, rank = np.nonzero(np.isfinite(values))
            chosen = {name: column.take(columns[row, rank]) for name, column in names.items()}
            user_ids = self._bundle.users["user_id"].take(block[row])
            yield pa.table({"user_id": user_ids, "rank": rank + 1, **chosen, "score": values[row, rank]})

    def score(self, user: str, item_ids: Sequence[str]) -> list[float]:
        """A known user's scores for any items of the catalogue, as of that user's latest impression."""
        if unknown := [name for name in item_ids if name not in self._item_rows]:
            raise OnceError(f"The catalogue has no item {unknown[0]!r}.")
        items = self._known.take(np.array([self._item_rows[name] for name in item_ids]))
        readers = self._evaluated.take(self._users([user]))
        return (
            ItemIndex(self._recommender, items).scores(readers, self._known)[0].tolist() if item_ids else []
        )

    def history(self, user: str) -> list[str]:
        """The titles by which a known user is scored, oldest first, less any generated ones."""
        return [
            self.titles[row]
            for row in self._readers.history[self._users([user])[0]]
            if row < len(self.titles)
        ]

    def similar(self, item: Item, *, k: int = 10) -> list[Recommendation]:
        """The `k` other items of the catalogue whose vectors have the highest cosine with this one's."""
        (fields,) = _as_fields([item])
        cosines = self._directions @ normalize(self._vectors([fields]).table)[0]
        cosines[self._matches(fields)] = -torch.inf
        return _top(cosines, self.item_ids, self.titles, k)

    def encode(self, items: Sequence[Item]) -> Array:
        """The content encoder's vector for each item's text, even where the catalogue has that item."""
        from once.serving.unseen import encode_unseen  # known items need none of its libraries

        fields = _as_fields(items)
        return (encode_unseen(self._bundle, fields) if fields else self._known.table[:0]).numpy()

    @cached_property
    def _directions(self) -> Tensor:
        return normalize(self._catalogue.items.table)

    @cached_property
    def _titled(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row in np.argsort(-self._bundle.items["readers"].to_numpy(), kind="stable").tolist():
            rows[_plain(self.titles[row])].append(row)
        return rows

    @cached_property
    def _category_numbers(self) -> dict[str, int]:
        return dict(
            zip(self._bundle.items["category"].to_pylist(), self._known.categories.tolist(), strict=False)
        )

    def _users(self, users: Sequence[str]) -> Array:
        if unknown := [user for user in users if user not in self._user_rows]:
            raise OnceError(f"There is no user {unknown[0]!r}. Ids look like {self.user_ids[0]!r}.")
        return np.array([self._user_rows[user] for user in users])

    def _matches(self, item: Mapping[str, str]) -> list[int]:
        """The catalogue's rows that are this item, the most read first. An id must agree with any title."""
        title = _plain(item.get("title", ""))
        if "item_id" not in item:
            return self._titled.get(title, []) if title else []
        row = self._item_rows.get(item["item_id"])
        return [] if row is None or title not in ("", _plain(self.titles[row])) else [row]

    def _vectors(self, items: Sequence[Mapping[str, str]]) -> Vectors:
        """An item of the catalogue has what training learnt of it. Any other has only its text."""
        matches = [self._matches(item) for item in items]
        vectors = self._known.take(np.array([rows[0] if rows else 0 for rows in matches]))
        if unseen := [n for n, rows in enumerate(matches) if not rows]:
            vectors.table[unseen] = torch.from_numpy(self.encode([items[n] for n in unseen]))
            numbers = [self._category_numbers.get(items[n].get("category", ""), 0) for n in unseen]
            vectors.categories[unseen] = torch.tensor(numbers, dtype=vectors.categories.dtype)
        return vectors

    def _shelf(
        self, candidates: Sequence[Item] | None
    ) -> tuple[ItemIndex, list[str], list[str], Ragged | None]:
        """With its items' ids and titles, and unless it is the catalogue, their rows in that."""
        if candidates is None:
            return self._catalogue, self.item_ids, self.titles, None
        if not (items := list({tuple(item.items()): item for item in _as_fields(candidates)}.values())):
            raise OnceError("There are no candidates.")
        matches, ids, titles = [self._matches(item) for item in items], [], []
        for item, rows in zip(items, matches, strict=True):
            titles.append(self.titles[rows[0]] if rows else item.get("title", ""))
            ids.append(self.item_ids[rows[0]] if rows else item.get("item_id", titles[-1]))
        return ItemIndex(self._recommender, self._vectors(items)), ids, titles, Ragged.from_lists(matches)


def _as_fields(items: Sequence[Item]) -> list[dict[str, str]]:
    if isinstance(items, str):
        raise OnceError(f"Give a list of items, not the one text {items!r}.")
    return [
        {"title": item}
        if isinstance(item, str)
        else {key: str(text) for key, text in item.items() if text not in (None, "")}
        for item in items
    ]


def _plain(title: str) -> str:
    return " ".join(title.casefold().split())


def _unread(
    shelf: ItemIndex, readers: UserBatch, vectors: Vectors, read: Ragged, places: Ragged | None, k: int
) -> Tensor:
    """Scores, less what each reader has read. `places` gives each candidate's rows in the catalogue."""
    if places is None:
        scores = shelf.top_scores(readers, vectors, max(1, k) + read.lengths)
        scores.numpy()[read.rows, read.values] = -np.inf
        return scores
    scores = shelf.scores(readers, vectors)
    for reader in range(len(read)):
        scores.numpy()[reader, places.rows[np.isin(places.values, read[reader])]] = -np.inf
    return scores


def _best(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    if k < 1:
        raise OnceError(f"k is {k}, and must be 1 or more.")
    return scores.topk(min(k, scores.shape[-1]))


def _top(scores: Tensor, ids: Sequence[str], titles: Sequence[str], k: int) -> list[Recommendation]:
    pairs = zip(*(part.tolist() for part in _best(scores, k)), strict=True)
    return [Recommendation(ids[row], titles[row], score) for score, row in pairs if score > -np.inf]
