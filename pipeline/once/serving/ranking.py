"""Answer queries: build their users, score the items, and pick the best that each allows."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from once.arrays.ragged import Array, Ragged
from once.data.users import UserBatch
from once.errors import OnceError
from once.models.evidence.reranker import Reranker, SecondStage
from once.models.index import ItemIndex, ItemVectors, WithUnseen
from once.models.largest import largest
from once.serving.queries import Query
from once.serving.variety import depth_for, varied
from once.serving.visits import Visitors

SCORES_PER_CALL = 1 << 22
FEWEST_PER_CALL = 32  # with fewer, reading the item vectors takes longer than multiplying by them
EXACT_ITEMS = 250_000  # in a larger catalogue, a query scores only the items that rough estimates favour
SEARCHED = 1000  # how many of those, beyond the number that it asks for


@dataclass(frozen=True)
class Picks:
    """The answer to one query, in its rows."""

    rows: Array
    scores: Array
    reasons: Array | None = None  # the row of the history that most led to each, or -1


@dataclass(frozen=True)
class Ranker:
    """Scores and picks items for queries. A filter changes which items are picked, and no item's score."""

    index: ItemIndex  # of the catalogue
    known: ItemVectors  # those items, and then the generated ones
    visitors: Visitors
    reranker: Callable[[], Reranker | None]

    @torch.inference_mode()
    def rank(self, queries: Sequence[Query]) -> list[Picks]:
        if len(self.index.items) > EXACT_ITEMS and self.index.recommender.matches:
            return list(map(self._search, queries))
        return self.rank_exactly(queries)

    @torch.inference_mode()
    def rank_exactly(self, queries: Sequence[Query]) -> list[Picks]:
        """Queries that score the same items share each pass over them."""
        groups = defaultdict(list)
        for n, query in enumerate(queries):
            groups[id(query.unseen), id(self._only_scored(query))].append(n)
        picks: dict[int, Picks] = {}
        size = self._block_size
        for group in groups.values():
            for block in (group[start : start + size] for start in range(0, len(group), size)):
                picks |= zip(block, self._rank_block([queries[n] for n in block]), strict=True)
        return [picks[n] for n in range(len(queries))]

    @torch.inference_mode()
    def rerank(self, query: Query) -> Picks:
        """Like `rank` for the query's candidates, but with no pass over the catalogue."""
        rows = query.allowed
        reranker = self.reranker()
        if reranker is None or rows is None or not len(rows):
            return self.rank([query])[0]
        users, read = self.visitors.of([query])
        vector = self.index.queries(users, self._items(query))
        scores = reranker.with_unseen(query.unseen).scores_of(users, read, rows, vector)
        return self._among(query, users, scores, read.values, rows)

    def nearest(self, query: Query) -> Picks:
        """By the cosine with the one item of the query's visit."""
        items = self._items(query)
        direction = normalize(items.take(query.visit).table)[0]
        if query.listed and (rows := query.allowed) is not None:
            return self._among(query, None, normalize(items.take(rows).table) @ direction, query.read, rows)
        return self._filtered(query, None, self.index.items.table @ direction / self._norms, query.read)

    def scores(self, users: UserBatch, read: Ragged, rows: Array) -> Tensor:
        """`[users, rows]`, for any items of the catalogue."""
        if reranker := self.reranker():
            return reranker.scores(users, read)[:, rows]
        return ItemIndex(self.index.recommender, self.known.take(rows)).scores(users, self.known)

    def user_vectors(self, users: UserBatch, unseen: ItemVectors | None = None) -> Tensor:
        if reranker := self._searchable():
            return reranker.with_unseen(unseen).user_vectors(users)
        return self.index.queries(users, WithUnseen(self.known, unseen) if unseen else self.known)

    def item_vectors(self) -> Tensor:
        reranker = self._searchable()
        return reranker.item_vectors() if reranker else self.index.keys.vectors.clone()

    @property
    def _block_size(self) -> int:
        scores = len(self.index.items) * self.index.recommender.history_encoder.vectors
        return max(FEWEST_PER_CALL if self.index.recommender.matches else 1, SCORES_PER_CALL // scores)

    def _searchable(self) -> Reranker | None:
        if not self.index.recommender.has_user_vectors:
            raise OnceError(
                "This model scores each pair of a user and an item by a network, so it has no vectors to "
                "search by. Train it with `recipe: best`, or choose a matching model."
            )
        return self.reranker()

    def _search(self, query: Query) -> Picks:
        if self._only_scored(query) is not None:
            return self.rank_exactly([query])[0]
        user, read = self.visitors.of([query])
        items = self._items(query)
        vector = self.index.queries(user, items)
        if (reranker := self.reranker()) is None:
            rows = self._favoured(query, self.index.keys.estimates(vector[0]), read.values)
            return self._among(query, user, self.index.keys.vectors[rows] @ vector[0], read.values, rows)
        reranker = reranker.with_unseen(query.unseen)
        estimates, lookalikes = reranker.estimates(user, vector)
        rows = self._favoured(query, estimates, read.values)
        # The shortlist comes from the whole catalogue, whatever the filter.
        rivals = largest(estimates, SEARCHED)
        scored = np.unique(np.concatenate([rows, rivals, lookalikes]))
        scores = reranker.scores_of(user, read, scored, vector)
        return self._among(query, user, scores[np.searchsorted(scored, rows)], read.values, rows)

    def _favoured(self, query: Query, estimates: Array, read: Array) -> Array:
        """The allowed rows with the highest estimates, and any new ones."""
        count = SEARCHED + depth_for(query.k, query.variety) + len(query.barred(read))
        if query.allowed is None:
            return largest(estimates, count)
        known, new = np.split(query.allowed, [np.searchsorted(query.allowed, len(estimates))])
        return np.concatenate([known[largest(estimates.take(known), count)], new])

    def _only_scored(self, query: Query) -> Array | None:
        """The rows to score, if not all are worth it. With evidence, a score depends on all the others."""
        few = query.listed or not self.index.recommender.matches
        return query.allowed if few and self.reranker() is None else None

    def _rank_block(self, queries: Sequence[Query]) -> Iterator[Picks]:
        users, read = self.visitors.of(queries)
        items = self._items(queries[0])
        rows = self._only_scored(queries[0])
        if reranker := self.reranker():
            ranked = reranker.with_unseen(queries[0].unseen).rank(users, read)
            for n, query in enumerate(queries):
                yield self._from_stages(
                    query, users.take(np.array([n])) if query.explain else None, ranked, n, read[n]
                )
            return
        if rows is not None and not len(rows):
            scores = torch.zeros(len(users), 0)
        else:
            index = self.index if rows is None else ItemIndex(self.index.recommender, items.take(rows))
            counts = [depth_for(q.k, q.variety) + len(q.barred(read[n])) for n, q in enumerate(queries)]
            scores = index.top_scores(users, items, np.array(counts))
        for n, query in enumerate(queries):
            user = users.take(np.array([n])) if query.explain else None
            if rows is None:
                yield self._filtered(query, user, scores[n], read[n])
            else:
                yield self._among(query, user, scores[n], read[n], rows)

    def _from_stages(
        self, query: Query, user: UserBatch | None, ranked: SecondStage, n: int, read: Array
    ) -> Picks:
        """From the shortlist alone, if it has enough items that the query allows."""
        rows, scores = ranked.shortlist(n)
        keep = query.admits(rows, read)
        if np.count_nonzero(keep) < depth_for(query.k, query.variety):
            return self._filtered(query, user, ranked.scores(n), read)
        return self._picks(query, user, scores[keep], rows[keep])

    def _among(self, query: Query, user: UserBatch | None, scores: Tensor, read: Array, rows: Array) -> Picks:
        """From the scores of some rows, which are used up."""
        scores.numpy()[np.isin(rows, query.barred(read))] = -np.inf
        return self._picks(query, user, scores.numpy(), rows)

    def _filtered(self, query: Query, user: UserBatch | None, scores: Tensor, read: Array) -> Picks:
        """From the scores of all rows, which are used up."""
        barred = query.barred(read)
        cells = scores.numpy()
        cells[barred[barred < len(cells)]] = -np.inf
        if query.allowed is None:
            return self._picks(query, user, cells[: len(self.index.items)], None)
        return self._picks(query, user, cells.take(query.allowed), query.allowed)

    def _picks(self, query: Query, user: UserBatch | None, scores: Array, rows: Array | None) -> Picks:
        places = largest(scores, depth_for(query.k, query.variety))
        places = places[scores[places] > -np.inf]
        values = scores[places]
        chosen = places if rows is None else rows[places]
        if query.variety:
            order = varied(values, self._items(query).take(chosen).table.numpy(), query.k, query.variety)
            values = values[order]
            chosen = chosen[order]
        return Picks(chosen, values, self._reasons(query, user, chosen) if user and query.explain else None)

    def _reasons(self, query: Query, user: UserBatch, chosen: Array) -> Array:
        """With no evidence, the reason is the nearest item of the history."""
        history = user.history.values
        user = user.with_history((history < len(self.index.items)) | (history >= len(self.known)))
        history = user.history.values
        if not (len(history) and len(chosen)):
            return np.full(len(chosen), -1)
        if reranker := self.reranker():
            return reranker.with_unseen(query.unseen).reasons(user, chosen)
        items = self._items(query)
        cosines = items.take(chosen).table @ normalize(items.take(history).table).T
        nearest: Array = history[cosines.argmax(dim=1).numpy()]
        return nearest

    def _items(self, query: Query) -> ItemVectors | WithUnseen:
        return WithUnseen(self.known, query.unseen) if query.unseen else self.known

    @cached_property
    def _norms(self) -> Tensor:
        return self.index.items.table.norm(dim=1).clamp(min=1e-12)
