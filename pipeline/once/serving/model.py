"""The Python API of a trained model."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np
import pyarrow as pa
import torch

from once.arrays.ragged import Array
from once.assembly import build_reranker, load_recommender
from once.errors import RequestError
from once.models.evidence.reranker import Reranker
from once.models.index import ItemIndex, ItemVectors
from once.models.recommender import Recommender
from once.serving.bundle import Bundle
from once.serving.catalogue import Catalogue
from once.serving.queries import Query, QueryBuilder
from once.serving.ranking import Picks, Ranker
from once.serving.requests import Fields, Id, Item, Items, Request, as_id, as_items, as_list
from once.serving.results import ExplainedRecommendation, Recommendation, Recommendations
from once.serving.staleness import retraining_due
from once.serving.visits import Visitors

if TYPE_CHECKING:
    from once.serving.item_encoder import ItemEncoder
    from once.serving.update import Summarize

logger = logging.getLogger(__name__)

USERS_PER_CALL = 512
Part = TypeVar("Part")


class Model:
    """A trained recommender, with the items and users of its training data. `once.load` gives one.

    Threads may share it. It computes on the CPU, but for the language model that reads an unseen item.
    """

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self._catalogue = Catalogue(bundle.items)
        self.item_ids = self._catalogue.ids
        self.titles = self._catalogue.titles
        self.user_ids: list[str] = bundle.users.ids.to_pylist()
        known = bundle.vectors
        real = len(self.item_ids)
        recommender = load_recommender(bundle.config, bundle.weights)
        self._encoder = _built_once(partial(_item_encoder, bundle))
        self._queries = QueryBuilder(
            catalogue=self._catalogue,
            users=dict(zip(self.user_ids, range(len(self.user_ids)), strict=True)),
            first_new=len(known),
            text_fields=list(bundle.config.text.fields),
            repeats=bundle.users.builder.repeats,
            encode=self._unseen_vectors,
        )
        self._ranker = Ranker(
            ItemIndex(recommender, ItemVectors(known.table[:real], known.categories[:real])),
            known,
            Visitors(bundle.users, range(real, len(known))),
            _built_once(partial(_reranker, bundle, recommender)),
        )

    def recommend(
        self,
        *,
        user: Id | None = None,
        history: Items | None = None,
        candidates: Items | None = None,
        exclude: Items | None = None,
        categories: str | Iterable[str] | None = None,
        k: int = 10,
        variety: float = 0.0,
        fallback: bool = False,
        explain: bool = False,
    ) -> Recommendations:
        """The best `k` items for a known user, a history (oldest first), or a user and then a history.

        An item is an id, a title or a mapping of fields. The result holds only `candidates`, only items in
        any of `categories`, and none of `exclude`. `variety`, from 0 to 1, favours items unlike those above
        them. `fallback` serves an unknown user as a new one, and skips unknown ids and categories. With
        `explain`, each item is an `ExplainedRecommendation`.
        """
        request = Request(
            user=user,
            history=history,
            candidates=candidates,
            exclude=exclude,
            categories=categories,
            k=k,
            variety=variety,
            fallback=fallback,
            explain=explain,
        )
        query = self._queries.build(request)
        return self._answer(query, self._ranker.rank([query])[0])

    def recommend_many(self, requests: Iterable[Request]) -> list[Recommendations | RequestError]:
        """The answers of `recommend`, several times as quickly. A bad request gets its error instead."""
        built: list[Query | RequestError] = []
        for request in requests:
            try:
                built.append(self._queries.build(request))
            except RequestError as error:
                built.append(error)
        picks = iter(self._ranker.rank([query for query in built if isinstance(query, Query)]))
        return [self._answer(query, next(picks)) if isinstance(query, Query) else query for query in built]

    def recommend_all(
        self,
        *,
        users: Iterable[Id] | None = None,
        candidates: Items | None = None,
        exclude: Items | None = None,
        categories: str | Iterable[str] | None = None,
        k: int = 10,
        variety: float = 0.0,
    ) -> Iterator[pa.Table]:
        """Blocks of `user_id`, `rank`, `item_id`, `title` and `score`, for all known users or for `users`."""
        request = Request(
            history=[], candidates=candidates, exclude=exclude, categories=categories, k=k, variety=variety
        )
        query = self._queries.build(request)
        for match in query.matches:
            if match.how != "new":
                logger.info("%s", match)
        for block in self._user_blocks(users):
            picks = self._ranker.rank_exactly([replace(query, user=row) for row in block.tolist()])
            counts = [len(each.rows) for each in picks]
            ids, titles = self._names(query, np.concatenate([each.rows for each in picks]))
            columns = {
                "user_id": self.bundle.users.ids.take(block.repeat(counts)),
                "rank": np.concatenate([np.arange(1, count + 1) for count in counts]),
                "item_id": pa.array(ids, pa.string()),
                "title": pa.array(titles, pa.string()),
                "score": np.concatenate([each.scores for each in picks]),
            }
            yield pa.table(columns)

    def similar(
        self,
        item: Item,
        *,
        k: int = 10,
        candidates: Items | None = None,
        exclude: Items | None = None,
        categories: str | Iterable[str] | None = None,
    ) -> Recommendations:
        """The `k` other items whose vectors have the highest cosine with this one's."""
        request = Request(candidates=candidates, exclude=exclude, categories=categories, k=k)
        query = self._queries.build_around(item, request)
        return self._answer(query, self._ranker.nearest(query))

    def score(self, user: Id, item_ids: Iterable[Id]) -> list[float]:
        """A known user's scores for any items of the catalogue, as of their latest impression or event."""
        names = [as_id(name, "item_ids") for name in as_list(item_ids, "item_ids")]
        if unknown := [name for name in names if name not in self._catalogue.rows]:
            raise self._catalogue.unknown(unknown[0], "item_ids")
        known = self.bundle.users
        row = np.array([self._queries.user_row(user)])
        if not names:
            return []
        users = known.builder.build(replace(known.served, end=known.scored_end).take(row))
        rows = np.array([self._catalogue.rows[name] for name in names])
        return self._ranker.scores(users, self._ranker.visitors.stored(row)[1], rows)[0].tolist()

    def history(self, user: Id) -> list[str]:
        """The titles by which a known user is scored, oldest first, less any generated ones."""
        users = self._ranker.visitors.stored(np.array([self._queries.user_row(user)]))[0]
        return [self.titles[row] for row in users.history[0] if row < len(self.titles)]

    def encode(self, items: Items) -> Array:
        """The content encoder's vector for each item's text, even where the catalogue has that item."""
        listed = as_items(items, "items", self._queries.text_fields)
        fields = [item if isinstance(item, dict) else {"title": str(item)} for item in listed]
        return (self._unseen_vectors(fields).table if fields else self.bundle.vectors.table[:0]).numpy()

    def item_vectors(self) -> Array:
        """A vector for each of `item_ids`, to be searched by inner product with a `user_vector`."""
        return self._ranker.item_vectors().numpy()

    def user_vector(
        self, *, user: Id | None = None, history: Items | None = None, fallback: bool = False
    ) -> Array:
        """The vector whose products with `item_vectors` are the dense part of this user's scores."""
        query = self._queries.build(Request(user=user, history=history, fallback=fallback))
        return self._ranker.user_vectors(self._ranker.visitors.of([query])[0], query.unseen)[0].numpy()

    def user_vectors(self, users: Iterable[Id] | None = None) -> Array:
        """The `user_vector` of each of `user_ids`, or of `users`."""
        batches = (self._ranker.visitors.stored(block)[0] for block in self._user_blocks(users))
        parts = [self._ranker.user_vectors(batch).numpy() for batch in batches]
        return np.concatenate(parts) if parts else self.user_vector(history=[])[None][:0]

    def rerank(self, items: Items, **request: Any) -> Recommendations:
        """`recommend`, with its arguments, among the items that a search by `user_vector` has found.

        It makes no pass over the catalogue, so its scores are close to those of `recommend`, and not equal.
        """
        query = self._queries.build(Request(candidates=items, **request))
        return self._answer(query, self._ranker.rerank(query))

    def warm_up(self) -> None:
        """Build now all that a first request would, so that none is slow and the folder may be deleted."""
        self._catalogue.warm_up()
        self._encoder().warm_up()
        self._category_numbers.get("")
        self._ranker.rank([self._queries.build(Request(history=[], k=1))])

    @property
    def metrics(self) -> dict[str, Any] | None:
        """The figures of metrics.json, taken before any final fit. None if it was never evaluated."""
        return self.bundle.metrics

    @property
    def retraining_due(self) -> str | None:
        """Why a full training is due after the updates so far, or None if it is not."""
        return retraining_due(self.bundle)

    def update(
        self,
        interactions: Any = None,
        *,
        items: Any = None,
        erase: Id | Iterable[Id] = (),
        summarize: "Summarize | Literal[False] | None" = None,
    ) -> "Model":
        """Another model, which also has these `interactions` and `items`, and not the users to `erase`.

        Each table is a DataFrame or a file's path, with the columns that it had in training. If an LLM
        summarised the items of training, pass `summarize=once.summarize` to ask it for the new ones, or False
        to do without. This model stays as it is.
        """
        from once.serving.update import update_bundle

        update = update_bundle(
            self.bundle, interactions, items=items, erase=erase, summarize=summarize, encoder=self._encoder()
        )
        return Model(update.bundle)

    def save(self, folder: str | PathLike[str], *, users: bool = True, replace: bool = False) -> None:
        """Write the folder that `once export` would, for `once.load` and `once serve`.

        Without `users` it holds none of their ids, events or profiles. With `replace` it takes the place of
        an export that is there.
        """
        from once.serving.anonymous import anonymous
        from once.serving.export import write_export

        write_export(self.bundle if users else anonymous(self.bundle), Path(folder), replace=replace)

    def _answer(self, query: Query, picks: Picks) -> Recommendations:
        columns = (*self._names(query, picks.rows), picks.scores.tolist())
        if picks.reasons is None:
            return Recommendations(map(Recommendation, *columns), query.matches, query.unknown_user)
        titles = self._names(query, picks.reasons)[1]
        reasons = [title if row >= 0 else None for title, row in zip(titles, picks.reasons, strict=True)]
        explained = map(ExplainedRecommendation, *columns, reasons)
        return Recommendations(explained, query.matches, query.unknown_user)

    def _names(self, query: Query, rows: Array) -> tuple[list[str], list[str]]:
        """The ids and the titles. A new item with no id goes by its title."""
        ids = []
        titles = []
        for row in rows.tolist():
            new = query.new[row - self._queries.first_new] if row >= self._queries.first_new else None
            titles.append(self.titles[row] if new is None else new.get("title", ""))
            ids.append(self.item_ids[row] if new is None else new.get("item_id", titles[-1]))
        return ids, titles

    def _user_blocks(self, users: Iterable[Id] | None) -> list[Array]:
        rows = np.arange(len(self.user_ids))
        if users is not None:
            rows = np.array([self._queries.user_row(user) for user in as_list(users, "users")], np.int64)
        return [rows[start : start + USERS_PER_CALL] for start in range(0, len(rows), USERS_PER_CALL)]

    def _unseen_vectors(self, items: Sequence[Fields]) -> ItemVectors:
        numbers = [self._category_numbers.get(item.get("category", ""), 0) for item in items]
        table = self._encoder().encode(items)
        return ItemVectors(table, torch.tensor(numbers, dtype=self.bundle.vectors.categories.dtype))

    @cached_property
    def _category_numbers(self) -> dict[str, int]:
        categories = self.bundle.items["category"].to_pylist()
        return dict(zip(categories, self.bundle.vectors.categories.tolist(), strict=False))


def _built_once(build: Callable[[], Part]) -> Callable[[], Part]:
    """Builds a costly part at its first use, while any other thread that needs it waits."""
    lock = threading.Lock()
    cached = cache(build)

    def part() -> Part:
        with lock:
            return cached()

    return part


def _item_encoder(bundle: Bundle) -> "ItemEncoder":
    from once.serving.item_encoder import ItemEncoder  # known items need none of its libraries

    return ItemEncoder(bundle)


def _reranker(bundle: Bundle, recommender: Recommender) -> Reranker | None:
    log = replace(bundle.users.builder.log, positive=bundle.counted)
    return build_reranker(bundle.config, recommender, bundle.vectors, log, bundle.weights)
