"""The items to rank in one call, and their scores with or without evidence."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from torch import Tensor

from once.arrays.ragged import Array, Ragged
from once.data.users import UserBatch
from once.models.evidence.reranker import Reranker
from once.models.index import ItemIndex, ItemVectors


@dataclass(frozen=True)
class Request:
    """Users to rank for. Their histories are rows of the known items, followed by the `unseen` ones."""

    users: UserBatch
    unseen: ItemVectors
    excluded: Ragged  # for each user, the rows that may not be recommended


@dataclass(frozen=True)
class Candidates:
    """The items to rank in one call: the catalogue, or the caller's list."""

    index: ItemIndex
    ids: list[str]
    titles: list[str]
    catalogue_rows: Ragged | None  # of each listed item, which has none if it is unseen

    def scores(self, request: Request, known: ItemVectors, reranker: Reranker | None, k: int) -> Tensor:
        """`[users, items]`. An item that cannot be among a user's best `k` may get -inf."""
        if reranker:
            scores = self.extended(reranker, request).scores(request.users, request.excluded)
            if self.catalogue_rows is None:
                return scores[:, : len(self.ids)]
            return scores[:, self.rows(len(known) + len(request.unseen))]
        known = known.followed_by(request.unseen) if len(request.unseen) else known
        if self.catalogue_rows is None:
            return self.index.top_scores(request.users, known, max(1, k) + request.excluded.lengths)
        return self.index.scores(request.users, known)

    def exclude(self, scores: Tensor, excluded: Ragged) -> Tensor:
        """Set each user's `excluded` rows of the catalogue to -inf, in place."""
        if (rows := self.catalogue_rows) is None:
            excluded = excluded.where(excluded.values < len(self.ids))
            scores.numpy()[excluded.rows, excluded.values] = -np.inf
            return scores
        for user in range(len(scores)):
            scores.numpy()[user, rows.rows[np.isin(rows.values, excluded[user])]] = -np.inf
        return scores

    def extended(self, reranker: Reranker, request: Request) -> Reranker:
        """The reranker with the request's unseen items, and then these."""
        return reranker.with_unseen(request.unseen).with_unseen(self.index.items.take(self._unseen))

    def rows(self, first_unseen: int) -> Array:
        """Each item's row, where those that the catalogue lacks are numbered from `first_unseen`."""
        if (matches := self.catalogue_rows) is None:
            return np.arange(len(self.ids))
        rows = np.append(matches.values, 0)[matches.offsets[:-1]]
        rows[self._unseen] = first_unseen + np.arange(len(self._unseen))
        return rows

    @cached_property
    def _unseen(self) -> Array:
        rows = self.catalogue_rows
        return np.zeros(0, np.int64) if rows is None else np.flatnonzero(rows.lengths == 0)
