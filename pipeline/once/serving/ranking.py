"""Score a whole shelf of items for some readers, in the quickest way that the model allows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from once.arrays.numbering import distinct, positions
from once.arrays.ragged import Array, Ragged
from once.evaluation.scoring import score_readers
from once.models.bags import Bags
from once.models.history import PolyAttention
from once.models.interaction import TargetAware
from once.models.recommender import Recommender, Scored
from once.training.readers import UserBatch

CPU = torch.device("cpu")
ITEMS_PER_CALL = 1024


@dataclass(frozen=True)
class Vectors:
    """Items as the recommender sees them."""

    table: Tensor
    categories: Tensor

    def take(self, rows: Array) -> "Vectors":
        index = torch.tensor(rows, dtype=torch.long)
        return Vectors(self.table.index_select(0, index), self.categories.index_select(0, index))

    def followed_by(self, others: "Vectors") -> "Vectors":
        return Vectors(torch.cat([self.table, others.table]), torch.cat([self.categories, others.categories]))


@dataclass(frozen=True)
class ItemIndex:
    """Items to rank, with what can be worked out before any reader comes."""

    recommender: Recommender
    items: Vectors

    @torch.no_grad()
    def scores(self, readers: UserBatch, read: Vectors) -> Tensor:
        """`[readers, items]`. The histories are rows of `read`."""
        recommender, (readers, read) = self.recommender, _narrowed(readers, read)
        if recommender.matches:
            return self._by_product(self._call(readers, read, np.zeros(0, np.int64)))
        poly = isinstance(recommender.history_encoder, PolyAttention)
        if poly and isinstance(recommender.interaction, TargetAware):
            return self._by_category(readers, read, recommender.interaction)
        parts = np.split(
            np.arange(len(self.items.table)), range(ITEMS_PER_CALL, len(self.items.table), ITEMS_PER_CALL)
        )
        return torch.cat([self._pair_by_pair(readers, read, part) for part in parts], dim=1)

    @torch.no_grad()
    def top_scores(self, readers: UserBatch, read: Vectors, counts: Array) -> Tensor:
        """The same, except that an item which cannot be among a reader's best `counts` may get -inf.

        A model moves a score away from the similarity by its gate at most. So it need not score the items
        whose similarity is too far behind.
        """
        similarity = self.recommender.similarity
        if similarity is None or self.recommender.matches:
            return self.scores(readers, read)
        scores = self._by_product(self._call(*_narrowed(readers, read), np.zeros(1, np.int64)))
        for n, row in enumerate(scores):
            floor = row.topk(min(int(counts[n]), len(row))).values[-1] - 2 * similarity.gate.abs() - 1e-4
            close = torch.where(row >= floor)[0]
            if len(close) > len(row) / 4:  # then picking them out would cost more than it saves
                close, shelf = torch.arange(len(row)), self
            else:
                shelf = ItemIndex(self.recommender, self.items.take(close.numpy()))
            row.fill_(-torch.inf).index_copy_(0, close, shelf.scores(readers.take(np.array([n])), read)[0])
        return scores

    @cached_property
    def _keys(self) -> Tensor:
        """`[D, items]`. One user's product with it is twice as quick as with its transpose."""
        return self.recommender.keys(self.items.table).T.contiguous()

    @cached_property
    def _categories(self) -> list[tuple[Tensor, Tensor]]:
        """Each category's rows, and their vectors."""
        kinds = self.items.categories
        return [(rows := torch.where(kinds == kind)[0], self.items.table[rows]) for kind in kinds.unique()]

    def _call(self, readers: UserBatch, read: Vectors, rows: Array) -> Scored:
        both, candidates = self._with_candidates(readers, read, rows)
        users = readers.on(CPU, np.arange(len(both.table)))
        return self.recommender(both.table, both.categories, users, Bags.of(candidates, CPU))

    def _with_candidates(self, readers: UserBatch, read: Vectors, rows: Array) -> tuple[Vectors, Ragged]:
        count, places = len(readers.user), len(read.table) + np.arange(len(rows))
        candidates = Ragged.from_lengths(np.tile(places, count), np.full(count, len(rows)))
        return read.followed_by(self.items.take(rows)), candidates

    def _by_product(self, scored: Scored) -> Tensor:
        similarity, vectors = self.recommender.similarity, scored.vectors
        assert vectors is not None
        return (vectors + similarity.appeal if similarity else vectors) @ self._keys

    def _by_category(self, readers: UserBatch, read: Vectors, interaction: TargetAware) -> Tensor:
        """MINER's interests depend on a candidate only through its category, so one of each will do."""
        scored = self._call(readers, read, np.array([int(rows[0]) for rows, _ in self._categories]))
        interests = scored.encoded.unflatten(0, (len(readers.user), -1))
        scores = torch.empty(len(readers.user), len(self.items.table))
        for n, (rows, table) in enumerate(self._categories):
            scores.index_copy_(1, rows, interaction.all_pairs(interests[:, n], table))
        similarity = self.recommender.similarity
        return similarity.add(self._by_product(scored), scores) if similarity else scores

    def _pair_by_pair(self, readers: UserBatch, read: Vectors, rows: Array) -> Tensor:
        both, candidates = self._with_candidates(readers, read, rows)
        items, categories = np.arange(len(both.table)), both.categories.numpy()
        scores = score_readers(self.recommender, both.table, items, categories, readers, candidates)
        return torch.from_numpy(scores).view(len(readers.user), -1)


def _narrowed(readers: UserBatch, read: Vectors) -> tuple[UserBatch, Vectors]:
    """The same readers, over only the items of their histories."""
    needed = distinct(readers.history.values)
    history = readers.history.with_values(positions(readers.history.values, needed))
    return replace(readers, history=history), read.take(needed)
