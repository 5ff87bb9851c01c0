"""The Python API of a trained model."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn.functional import normalize

from once.arrays.ragged import Array, Ragged
from once.assembly import build_reranker, load_recommender
from once.errors import OnceError
from once.models.evidence.reranker import Reranker
from once.models.index import ItemIndex, ItemVectors
from once.serving.bundle import Bundle
from once.serving.candidates import Candidates, Request

Item = str | Mapping[str, str]  # a title, or the item's fields and optionally its `item_id`
SCORES_PER_CALL = 1 << 22


@dataclass(frozen=True)
class Recommendation:
    """One recommended item. Its score ranks it for one user, and is not a probability."""

    item_id: str
    title: str
    score: float


@dataclass(frozen=True)
class ExplainedRecommendation(Recommendation):
    """A recommended item, and the title of the history item that most led to it, if there is a history."""

    because: str | None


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
        explain: bool = False,
    ) -> list[Recommendation]:
        """The best `k` of the catalogue or of `candidates`, for a known user or a history, oldest first.

        With `explain`, each is an `ExplainedRecommendation`.
        """
        if (user is None) == (history is None):
            raise OnceError("Give either a user or a history.")
        ranked = self._candidates(candidates)
        typed = _as_fields([] if history is None else history)
        request = (
            self._typed_request(typed) if user is None else self._known_request(self._users([str(user)]))
        )
        scores = self._scores(ranked, request, k)[0]
        if ranked is not self._catalogue and not self._builder.repeats:
            titles = {_plain(item.get("title", "")) for item in typed} - {""}
            scores[[_plain(title) in titles for title in ranked.titles]] = -torch.inf
        found = _top(scores, ranked.ids, ranked.titles, k)
        if not explain:
            return found
        titles_by_row = dict(enumerate(self.titles))
        titles_by_row |= enumerate(
            (item.get("title", "") for item in typed if not self._matches(item)), len(self._known)
        )
        reasons = self._reasons(ranked, request, _best(scores, k)[1][: len(found)].numpy())
        return [
            ExplainedRecommendation(item.item_id, item.title, item.score, titles_by_row.get(row))
            for item, row in zip(found, reasons.tolist(), strict=True)
        ]

    def recommend_all(
        self, *, users: Sequence[str] | None = None, candidates: Sequence[Item] | None = None, k: int = 10
    ) -> Iterator[pa.Table]:
        """Blocks of `user_id`, `rank`, `item_id`, `title` and `score`, for all known users or for `users`."""
        ranked = self._candidates(candidates)
        rows = np.arange(len(self.user_ids)) if users is None else self._users(users)
        names = {"item_id": pa.array(ranked.ids), "title": pa.array(ranked.titles)}
        size = max(1, SCORES_PER_CALL // (len(ranked.ids) * self._recommender.history_encoder.vectors))
        for block in np.split(rows, range(size, len(rows), size)):
            values, columns = (
                part.numpy() for part in _best(self._scores(ranked, self._known_request(block), k), k)
            )
            row, rank = np.nonzero(np.isfinite(values))
            chosen = {name: column.take(columns[row, rank]) for name, column in names.items()}
            user_ids = self._bundle.users.ids.take(block[row])
            yield pa.table({"user_id": user_ids, "rank": rank + 1, **chosen, "score": values[row, rank]})

    def score(self, user: str, item_ids: Sequence[str]) -> list[float]:
        """A known user's scores for any items of the catalogue, as of their latest impression or event."""
        if unknown := [name for name in item_ids if name not in self._item_rows]:
            raise OnceError(f"The catalogue has no item {unknown[0]!r}.")
        known = self._bundle.users
        rows = self._users([user])
        users = self._builder.build(replace(known.served, end=known.scored_end).take(rows))
        if not item_ids:
            return []
        listed = self._candidates_of([{"item_id": name} for name in item_ids])
        request = replace(self._known_request(rows), users=users)
        return listed.scores(request, self._known, self._reranker, len(item_ids))[0].tolist()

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

    @property
    def metrics(self) -> dict[str, Any] | None:
        """The figures of metrics.json, taken before any final fit. None if it was never evaluated."""
        return self._bundle.metrics

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the folder that `once export` would, for `once.load` and `once serve`."""
        from once.serving.export import write_export

        write_export(self._bundle, Path(folder))

    def _known_request(self, rows: Array) -> Request:
        users = self._builder.build(self._bundle.users.served.take(rows))
        excluded = self._builder.excluded(self._builder.log.latest().take(rows))
        return Request(users, self._vectors([]), excluded)

    def _typed_request(self, history: Sequence[Mapping[str, str]]) -> Request:
        matches = [self._matches(item) for item in history]
        unseen = self._vectors([item for item, rows in zip(history, matches, strict=True) if not rows])
        added = range(len(self._known), len(self._known) + len(unseen))
        numbers = iter(added)
        users = self._builder.anonymous(
            np.array([rows[0] if rows else next(numbers) for rows in matches], np.int64)
        )
        read = [] if self._builder.repeats else [row for rows in matches for row in rows]
        return Request(users, unseen, Ragged.from_lists([[*read, *added]]))

    def _scores(self, ranked: Candidates, request: Request, k: int) -> Tensor:
        return ranked.exclude(ranked.scores(request, self._known, self._reranker, k), request.excluded)

    def _reasons(self, ranked: Candidates, request: Request, chosen: Array) -> Array:
        """For each chosen candidate, a row of one user's history, or -1. With no evidence, the nearest."""
        history = request.users.history.values
        user = request.users.with_history((history < len(self.titles)) | (history >= len(self._known)))
        history = user.history.values
        if not (len(history) and len(chosen)):
            return np.full(len(chosen), -1)
        if self._reranker:
            rows = ranked.rows(len(self._known) + len(request.unseen))[chosen]
            return ranked.extended(self._reranker, request).reasons(user, rows)
        past = normalize(self._known.followed_by(request.unseen).take(history).table)
        nearest: Array = history[(ranked.index.items.take(chosen).table @ past.T).argmax(dim=1).numpy()]
        return nearest

    @cached_property
    def _reranker(self) -> Reranker | None:
        bundle = self._bundle
        log = replace(self._builder.log, positive=bundle.counted)
        return build_reranker(bundle.config, self._recommender, self._known, log, bundle.weights)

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
        return self._candidates_of(items)

    def _candidates_of(self, items: Sequence[Mapping[str, str]]) -> Candidates:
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
