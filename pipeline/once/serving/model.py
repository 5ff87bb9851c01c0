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
from once.data.users import UserBatch
from once.errors import OnceError
from once.models.index import ItemIndex, ItemVectors
from once.serving.bundle import Bundle

Item = str | Mapping[str, str]  # a title, or the item's fields and optionally its `item_id`
SCORES_PER_CALL = 1 << 22


@dataclass(frozen=True)
class Recommendation:
    """One recommended item. Its score ranks it for one user, and is not a probability."""

    item_id: str
    title: str
    score: float


@dataclass(frozen=True)
class Candidates:
    """The items to rank in one call: the catalogue, or the caller's list."""

    index: ItemIndex
    ids: list[str]
    titles: list[str]
    catalogue_rows: Ragged | None  # of each listed item, which has none if it is unseen

    def scores(self, users: UserBatch, known: ItemVectors, excluded: Ragged, k: int) -> Tensor:
        """`[users, items]`, with -inf for each user's `excluded` rows of the catalogue."""
        if (rows := self.catalogue_rows) is None:
            scores = self.index.top_scores(users, known, max(1, k) + excluded.lengths)
            scores.numpy()[excluded.rows, excluded.values] = -np.inf
            return scores
        scores = self.index.scores(users, known)
        for user in range(len(users)):
            scores.numpy()[user, rows.rows[np.isin(rows.values, excluded[user])]] = -np.inf
        return scores


class Model:
    """A trained recommender, with the items and users of its training data. `once.load` gives one.

    It computes on the CPU, but for the language model that reads an unseen item.
    """

    def __init__(self, bundle: Bundle) -> None:
        self._bundle = bundle
        self._recommender = load_recommender(bundle.config, bundle.weights)
        self._builder = bundle.users.builder
        self._known = bundle.vectors
        self.item_ids: list[str] = bundle.items["item_id"].to_pylist()
        self.titles: list[str] = bundle.items["title"].to_pylist()
        self.user_ids: list[str] = bundle.users.ids.to_pylist()
        self._item_rows = {item_id: row for row, item_id in enumerate(self.item_ids)}
        self._user_rows = {user_id: row for row, user_id in enumerate(self.user_ids)}
        real = len(self.item_ids)
        index = ItemIndex(
            self._recommender, ItemVectors(self._known.table[:real], self._known.categories[:real])
        )
        self._catalogue = Candidates(index, self.item_ids, self.titles, None)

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
        ranked = self._candidates(candidates)
        if history is None:
            scores = self._scores_of_known(ranked, self._users([str(user)]), k)
        else:
            scores = self._scores_of_typed(ranked, _as_fields(history), k)
        return _top(scores[0], ranked.ids, ranked.titles, k)

    def recommend_all(
        self, *, users: Sequence[str] | None = None, candidates: Sequence[Item] | None = None, k: int = 10
    ) -> Iterator[pa.Table]:
        """Blocks of `user_id`, `rank`, `item_id`, `title` and `score`, for all known users or for `users`."""
        ranked = self._candidates(candidates)
        rows = np.arange(len(self.user_ids)) if users is None else self._users(users)
        names = {"item_id": pa.array(ranked.ids), "title": pa.array(ranked.titles)}
        size = max(1, SCORES_PER_CALL // (len(ranked.ids) * self._recommender.history_encoder.vectors))
        for block in np.split(rows, range(size, len(rows), size)):
            values, columns = (part.numpy() for part in _best(self._scores_of_known(ranked, block, k), k))
            row, rank = np.nonzero(np.isfinite(values))
            chosen = {name: column.take(columns[row, rank]) for name, column in names.items()}
            user_ids = self._bundle.users.ids.take(block[row])
            yield pa.table({"user_id": user_ids, "rank": rank + 1, **chosen, "score": values[row, rank]})

    def score(self, user: str, item_ids: Sequence[str]) -> list[float]:
        """A known user's scores for any items of the catalogue, as of their latest impression or event."""
        if unknown := [name for name in item_ids if name not in self._item_rows]:
            raise OnceError(f"The catalogue has no item {unknown[0]!r}.")
        known = self._bundle.users
        users = self._builder.build(replace(known.served, end=known.scored_end).take(self._users([user])))
        if not item_ids:
            return []
        items = self._known.take(np.array([self._item_rows[name] for name in item_ids]))
        return ItemIndex(self._recommender, items).scores(users, self._known)[0].tolist()

    def history(self, user: str) -> list[str]:
        """The titles by which a known user is scored, oldest first, less any generated ones."""
        users = self._builder.build(self._bundle.users.served.take(self._users([user])))
        return [self.titles[row] for row in users.history[0] if row < len(self.titles)]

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

    def _scores_of_known(self, ranked: Candidates, rows: Array, k: int) -> Tensor:
        excluded = self._builder.excluded(self._builder.log.latest().take(rows))
        excluded = excluded.where(excluded.values < len(self.item_ids))
        return ranked.scores(
            self._builder.build(self._bundle.users.served.take(rows)), self._known, excluded, k
        )

    def _scores_of_typed(self, ranked: Candidates, history: Sequence[Mapping[str, str]], k: int) -> Tensor:
        read = [] if self._builder.repeats else history
        excluded = Ragged.from_lists([[row for item in read for row in self._matches(item)]])
        scores = ranked.scores(
            self._builder.anonymous(np.arange(len(history))), self._vectors(history), excluded, k
        )
        if ranked is not self._catalogue:
            titles = {_plain(item.get("title", "")) for item in read} - {""}
            scores[0, [_plain(title) in titles for title in ranked.titles]] = -torch.inf
        return scores

    @cached_property
    def _directions(self) -> Tensor:
        return normalize(self._catalogue.index.items.table)

    @cached_property
    def _titled(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row in np.argsort(-self._bundle.items["popularity"].to_numpy(), kind="stable").tolist():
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
        """The rows that are this item, the most popular first. An id must agree with any title."""
        title = _plain(item.get("title", ""))
        if "item_id" not in item:
            return self._titled.get(title, []) if title else []
        row = self._item_rows.get(item["item_id"])
        return [] if row is None or title not in ("", _plain(self.titles[row])) else [row]

    def _vectors(self, items: Sequence[Mapping[str, str]]) -> ItemVectors:
        """An item of the catalogue has what training learnt of it. Any other has only its text."""
        matches = [self._matches(item) for item in items]
        vectors = self._known.take(np.array([rows[0] if rows else 0 for rows in matches]))
        if unseen := [n for n, rows in enumerate(matches) if not rows]:
            vectors.table[unseen] = torch.from_numpy(self.encode([items[n] for n in unseen]))
            numbers = [self._category_numbers.get(items[n].get("category", ""), 0) for n in unseen]
            vectors.categories[unseen] = torch.tensor(numbers, dtype=vectors.categories.dtype)
        return vectors

    def _candidates(self, candidates: Sequence[Item] | None) -> Candidates:
        if candidates is None:
            return self._catalogue
        if not (items := list({tuple(item.items()): item for item in _as_fields(candidates)}.values())):
            raise OnceError("There are no candidates.")
        matches = [self._matches(item) for item in items]
        ids = []
        titles = []
        for item, rows in zip(items, matches, strict=True):
            titles.append(self.titles[rows[0]] if rows else item.get("title", ""))
            ids.append(self.item_ids[rows[0]] if rows else item.get("item_id", titles[-1]))
        return Candidates(
            ItemIndex(self._recommender, self._vectors(items)), ids, titles, Ragged.from_lists(matches)
        )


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


def _best(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    if k < 1:
        raise OnceError(f"k is {k}, and must be 1 or more.")
    return scores.topk(min(k, scores.shape[-1]))


def _top(scores: Tensor, ids: Sequence[str], titles: Sequence[str], k: int) -> list[Recommendation]:
    pairs = zip(*(part.tolist() for part in _best(scores, k)), strict=True)
    return [Recommendation(ids[row], titles[row], score) for score, row in pairs if score > -np.inf]
