"""Score users against item vectors that were computed once, in the quickest way that the model allows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from once.arrays.numbering import distinct, positions
from once.arrays.ragged import Array, Ragged, split_by_cost
from once.data.users import UserBatch
from once.models.bags import Bags
from once.models.products import ProductTable
from once.models.query import UserTensors
from once.models.recommender import Recommender, Scored
from once.runtime.device import to_device

VALUES_PER_CALL = 1 << 22  # in the largest tensor of a call
ITEMS_PER_CALL = 1024


@dataclass(frozen=True)
class ItemVectors:
    """Items as a recommender sees them: a vector and a category number for each."""

    table: Tensor
    categories: Tensor

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: Array) -> "ItemVectors":
        index = to_device(rows.astype(np.int64), self.table.device)
        return ItemVectors(self.table.index_select(0, index), self.categories.index_select(0, index))

    def followed_by(self, others: "ItemVectors") -> "ItemVectors":
        return ItemVectors(
            torch.cat([self.table, others.table]), torch.cat([self.categories, others.categories])
        )


@dataclass(frozen=True)
class WithUnseen:
    """The known items followed by those of one request, with no copy of the former."""

    known: ItemVectors
    unseen: ItemVectors

    def __len__(self) -> int:
        return len(self.known) + len(self.unseen)

    def take(self, rows: Array) -> ItemVectors:
        beyond = rows >= len(self.known)
        taken = self.known.take(np.where(beyond, 0, rows))
        if beyond.any():
            unseen = self.unseen.take(rows[beyond] - len(self.known))
            places = torch.from_numpy(beyond)
            taken.table[places] = unseen.table
            taken.categories[places] = unseen.categories.to(taken.categories.dtype)
        return taken


def blocks_of_pairs(
    recommender: Recommender, width: int, users: UserBatch, candidates: Ragged
) -> list[Array]:
    """Runs of users that `score_pairs` can take in one call."""
    clicks = users.history.lengths + 1
    # A history encoder that looks at the candidate holds a whole history for each.
    sees_candidate = recommender.history_encoder.sees_candidate
    rows = candidates.lengths * clicks if sees_candidate else candidates.lengths + clicks
    return split_by_cost(rows * width, VALUES_PER_CALL)


@torch.no_grad()
def score_pairs(recommender: Recommender, items: ItemVectors, users: UserBatch, candidates: Ragged) -> Scored:
    """Score each user's own candidates. Those and the histories are rows of `items`."""
    needed = distinct(users.history.values, candidates.values)
    held = items.take(needed)
    device = held.table.device
    bags = Bags.of(candidates.with_values(positions(candidates.values, needed)), device)
    return recommender(held.table, held.categories, UserTensors.of(users, needed, device), bags)


@dataclass(frozen=True)
class ItemIndex:
    """Items to rank for any user, with what can be worked out before a user comes."""

    recommender: Recommender
    items: ItemVectors

    @torch.no_grad()
    def queries(self, users: UserBatch, known: ItemVectors | WithUnseen) -> Tensor:
        """`[users, D]`, to multiply with `keys`, for a model that `has_user_vectors`."""
        candidates = np.zeros(0 if self.recommender.matches else 1, np.int64)
        return self._queries(self._call(*_narrowed(users, known), candidates))

    @torch.no_grad()
    def scores(self, users: UserBatch, known: ItemVectors | WithUnseen) -> Tensor:
        """`[users, items]`. The histories are rows of `known`."""
        recommender = self.recommender
        if recommender.matches:
            return self.keys.products(self.queries(users, known))
        users, known = _narrowed(users, known)
        if recommender.history_encoder.sees_only_category and recommender.interaction.scores_all_pairs:
            return self._by_category(users, known)
        parts = split_by_cost(np.ones(len(self.items), np.int64), ITEMS_PER_CALL)
        return torch.cat([self._pair_by_pair(users, known, part) for part in parts], dim=1)

    @torch.no_grad()
    def top_scores(self, users: UserBatch, known: ItemVectors | WithUnseen, counts: Array) -> Tensor:
        """Like `scores`, but an item that cannot be among a user's best `counts` may get -inf.

        A model moves a score away from its product by its reach at most, up or down. So it need not score
        the items whose product is more than twice that behind.
        """
        if self.recommender.matches or not self.recommender.has_user_vectors:
            return self.scores(users, known)
        margin = 2 * self.recommender.reach() + 1e-4
        scores = self.keys.products(self.queries(users, known))
        for n, row in enumerate(scores):
            close = torch.where(row >= row.topk(min(int(counts[n]), len(row))).values[-1] - margin)[0]
            user = users.take(np.array([n]))
            if len(close) > len(row) / 4:  # then picking them out would cost more than it saves
                row.copy_(self.scores(user, known)[0])
            else:
                index = ItemIndex(self.recommender, self.items.take(close.cpu().numpy()))
                row.fill_(-torch.inf).index_copy_(0, close, index.scores(user, known)[0])
        return scores

    @cached_property
    def keys(self) -> ProductTable:
        return ProductTable(self.recommender.keys(self.items.table))

    @cached_property
    def _categories(self) -> list[tuple[Tensor, Tensor]]:
        """Each category's rows, and their vectors."""
        numbers = self.items.categories
        groups = [torch.where(numbers == number)[0] for number in numbers.unique()]
        return [(rows, self.items.table[rows]) for rows in groups]

    def _call(self, users: UserBatch, known: ItemVectors, rows: Array) -> Scored:
        both, candidates = self._with_candidates(users, known, rows)
        return score_pairs(self.recommender, both, users, candidates)

    def _with_candidates(
        self, users: UserBatch, known: ItemVectors, rows: Array
    ) -> tuple[ItemVectors, Ragged]:
        places = len(known) + np.arange(len(rows))
        candidates = Ragged.from_lengths(np.tile(places, len(users)), np.full(len(users), len(rows)))
        return known.followed_by(self.items.take(rows)), candidates

    def _queries(self, scored: Scored) -> Tensor:
        assert scored.user_vectors is not None
        return self.recommender.queries(scored.user_vectors)

    def _by_category(self, users: UserBatch, known: ItemVectors) -> Tensor:
        """The user's vectors depend on a candidate only through its category, so one of each will do."""
        scored = self._call(users, known, np.array([int(rows[0]) for rows, _ in self._categories]))
        encoded = scored.encoded.unflatten(0, (len(users), -1))
        scores = encoded.new_empty(len(users), len(self.items))
        for n, (rows, table) in enumerate(self._categories):
            scores.index_copy_(1, rows, self.recommender.interaction.all_pairs(encoded[:, n], table))
        if scored.user_vectors is None:
            return scores
        return self.recommender.combine(self.keys.products(self._queries(scored)), scores)

    def _pair_by_pair(self, users: UserBatch, known: ItemVectors, rows: Array) -> Tensor:
        both, candidates = self._with_candidates(users, known, rows)
        scores = [
            score_pairs(self.recommender, both, users.take(block), candidates.take(block)).scores
            for block in blocks_of_pairs(self.recommender, both.table.shape[1], users, candidates)
        ]
        return torch.cat(scores).view(len(users), -1)


def _narrowed(users: UserBatch, known: ItemVectors | WithUnseen) -> tuple[UserBatch, ItemVectors]:
    """The same users, over only the items of their histories."""
    needed, places = np.unique(users.history.values, return_inverse=True)
    return replace(users, history=users.history.with_values(places)), known.take(needed)
