"""Two-stage ranking: the network and the evidence choose a shortlist, and a combiner orders it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from once.arrays.ragged import Array, Ragged
from once.data.users import UserBatch
from once.models.evidence.base import Directions, Evidence, Shortlist, Table
from once.models.evidence.combiner import Combiner
from once.models.evidence.shortlisting import BARRED, Columns
from once.models.index import ItemIndex, ItemVectors, WithUnseen
from once.models.largest import largest
from once.models.products import ProductTable, products
from once.models.recommender import Recommender

SHORTLIST = 100
LOOKALIKES = 10
SAMPLE = 2000  # items that stand for the catalogue in the softmax, when only a few are scored
USERS_PER_CALL = 64
GAP = 1e-3  # between the shortlist and the other items


@dataclass(frozen=True)
class FirstStage:
    """Some users' scores for all N items, and their shortlists with the combiner's features."""

    rows: Array  # of the users that were asked for
    scores: Tensor  # [B, N], from which `totals` are still to be taken
    totals: Tensor  # [B, 1], which turn the network's logits into log-probabilities
    items: Tensor  # [B, K] columns of those
    margins: Tensor  # [B, K] scores over the shortlist's lowest, and -BARRED where no item was left for it
    features: Tensor  # [B, K, F]


@dataclass(frozen=True)
class SecondStage:
    """Some users' final scores: those of their shortlists at once, and the others' on demand."""

    first: FirstStage
    listed: Tensor  # [B, K], of `first.items`
    floors: Tensor  # [B, 1]: a shortlisted item scores more, and any other at most so much

    def shortlist(self, user: int) -> tuple[Array, Array]:
        """One user's best items and their scores, in no order."""
        left = self.first.margins.numpy()[user] > -BARRED
        return self.first.items.numpy()[user][left], self.listed.numpy()[user][left]

    def scores(self, users: int | slice = slice(None)) -> Tensor:
        """`[N]` or `[users, N]`. They take the first stage's place, so ask once for each user."""
        scores = self.first.scores[users].sub_(self.first.totals[users]).clamp_(max=self.floors[users])
        return scores.scatter_(-1, self.first.items[users], self.listed[users])


@dataclass(frozen=True)
class Reranker:
    """Scores every item for a user by a matching model and by evidence together.

    A first score is the network's log-probability plus the evidence's own. The best `SHORTLIST` items are
    then put in the combiner's order, above all the others.
    """

    index: ItemIndex
    directions: Directions
    text: ProductTable  # the known items' text directions
    centre: Tensor  # of the catalogue's content vectors
    generated: range  # the rows of the items that GENRE made up
    evidence: Evidence
    combiner: Combiner | None = None
    unseen: ItemIndex | None = None  # further items that have only their text

    @staticmethod
    @torch.no_grad()
    def of(
        recommender: Recommender, items: ItemVectors, real: int, evidence: Evidence, combiner: Combiner | None
    ) -> "Reranker":
        """`items` holds the `real` items of the catalogue, and then the generated ones."""
        content = recommender.content_vectors(items.table).cpu()
        centre = content[:real].mean(dim=0)
        text = normalize(content - centre)
        directions = Directions(Table(text), Table(normalize(items.table).cpu()))
        index = ItemIndex(recommender.eval(), items)
        generated = range(real, len(items))
        return Reranker(index, directions, ProductTable(text), centre, generated, evidence, combiner)

    def with_unseen(self, unseen: ItemVectors | None) -> "Reranker":
        """The same, with these as its unseen items. Their rows follow all the others."""
        if not unseen:
            return self
        text = replace(self.directions.text, unseen=normalize(unseen.table - self.centre))
        learnt = replace(self.directions.learnt, unseen=normalize(unseen.table))
        directions = replace(self.directions, text=text, learnt=learnt)
        return replace(self, directions=directions, unseen=ItemIndex(self.index.recommender, unseen))

    @torch.no_grad()
    def scores(
        self, users: UserBatch, excluded: Ragged, *, among: Array | None = None, fitted_on: bool = False
    ) -> Tensor:
        """`[users, items]`, all finite. The shortlist is taken from `among`, less each user's `excluded`.

        `fitted_on` says that these are the cases from which the combiner learnt.
        """
        if 0 < len(users) <= USERS_PER_CALL:  # as with a large catalogue, whose scores are costly to copy
            return self.rank(users, excluded, among=among, fitted_on=fitted_on).scores()
        scores = torch.empty(len(users), len(self._items))
        for rows in _blocks(users):
            ranked = self.rank(users.take(rows), excluded.take(rows), among=among, fitted_on=fitted_on)
            scores[rows] = ranked.scores()
        return scores

    @torch.no_grad()
    def rank(
        self, users: UserBatch, excluded: Ragged, *, among: Array | None = None, fitted_on: bool = False
    ) -> SecondStage:
        """The same scores for a few users, with no work on those that nobody asks for."""
        queries = self.index.queries(users, self._items)
        first = self._first_stage(users, queries, np.arange(len(users)), excluded, self._all_columns(among))
        return self._second_stage(first, torch.from_numpy(users.user).long() if fitted_on else None)

    @torch.no_grad()
    def scores_of(self, user: UserBatch, excluded: Ragged, items: Array, query: Tensor) -> Tensor:
        """One user's scores for some distinct items, from the network's `query`, with no pass over all.

        They are close to those of `scores` if the items hold the shortlist and the lookalikes.
        """
        real = self.generated.start
        sample = np.arange(0, real, max(1, real // SAMPLE))
        rows = np.union1d(items, sample)
        listed = np.searchsorted(rows, items)
        barred = np.full(len(rows), BARRED, np.float32)
        barred[listed] = 0
        log_weights = (barred > 0) * np.float32(np.log(real / len(sample)))
        keys = Table(self.index.keys.vectors, self.unseen.keys.vectors if self.unseen else None)
        tables = ([ProductTable(table[torch.from_numpy(rows)])] for table in (keys, self.directions.text))
        columns = Columns(next(tables), next(tables), int((rows < real).sum()), barred, rows, log_weights)
        first = self._first_stage(user, query, np.arange(1), excluded, columns)
        return self._second_stage(first, None).scores(0)[listed]

    @torch.no_grad()
    def estimates(self, user: UserBatch, query: Tensor) -> tuple[Array, Array]:
        """One user's first scores for the catalogue, roughly; and the rows that may be their lookalikes."""
        user = self._without_generated(user)
        real = self.generated.start
        text_query = self.evidence.text_queries(user, self.directions)[0]
        scores = self.text.estimates(text_query, share=1 / 4)[:real]  # it moves a score less than the network
        lookalikes = largest(scores, 30 * LOOKALIKES)
        boosts = self.evidence.boosts(user)
        scores[boosts.indices] += boosts.data
        scores += self.index.keys.estimates(query[0])[:real]
        return scores, lookalikes

    @torch.no_grad()
    def first_stage(self, users: UserBatch, excluded: Ragged, among: Array | None) -> Iterator[FirstStage]:
        columns = self._all_columns(among)
        for rows in _blocks(users):
            block = users.take(rows)
            queries = self.index.queries(block, self._items)
            yield self._first_stage(block, queries, rows, excluded.take(rows), columns)

    @torch.no_grad()
    def user_vectors(self, users: UserBatch) -> Tensor:
        """`[B, 2D]`. Their products with `item_vectors` are the first scores, less boosts and a constant."""
        text = self.evidence.text_queries(self._without_generated(users), self.directions)
        return torch.cat([self.index.queries(users, self._items), text], dim=1)

    def item_vectors(self) -> Tensor:
        """`[items, 2D]`, of the catalogue."""
        real = self.generated.start
        return torch.cat([self.index.keys.vectors[:real], self.directions.text.known[:real]], dim=1)

    def reasons(self, user: UserBatch, items: Array) -> Array:
        """For each of these items, the row of the item in one user's history that most led to it."""
        support = self.evidence.support(user, torch.from_numpy(items).long()[None], self.directions)
        reasons: Array = user.history.values[::-1][support[0].argmax(dim=0).numpy()]
        return reasons

    @property
    def _items(self) -> ItemVectors | WithUnseen:
        return WithUnseen(self.index.items, self.unseen.items) if self.unseen else self.index.items

    def _all_columns(self, among: Array | None) -> Columns:
        barred = None
        if among is not None:
            barred = np.full(len(self._items), BARRED, np.float32)
            barred[among] = 0
        elif self.generated:
            barred = np.zeros(len(self._items), np.float32)
            barred[self.generated.start : self.generated.stop] = BARRED
        keys = [index.keys for index in (self.index, self.unseen) if index]
        unseen = self.directions.text.unseen
        text = [self.text] if unseen is None else [self.text, ProductTable(unseen)]
        return Columns(keys, text, self.generated.start, barred)

    def _first_stage(
        self, users: UserBatch, queries: Tensor, rows: Array, excluded: Ragged, columns: Columns
    ) -> FirstStage:
        users = self._without_generated(users)
        boosts = self.evidence.boosts(users)
        text_queries = self.evidence.text_queries(users, self.directions)
        network = products(queries, *columns.keys).cpu()
        scores = products(text_queries, *columns.text)
        found = []
        for n, (logits, own) in enumerate(zip(network.numpy(), scores.numpy(), strict=True)):
            similar = columns.lookalikes(own, users.history[n], LOOKALIKES)
            likeness = own[similar]
            slots = slice(boosts.indptr[n], boosts.indptr[n + 1])
            columns.boost(own, boosts.indices[slots], boosts.data[slots])
            own += logits
            total = np.array([columns.log_total(logits, excluded[n])], np.float32)
            found.append(
                (columns.rows_of(similar), likeness, total, *columns.shortlist(own, excluded[n], SHORTLIST))
            )
        lookalikes, likenesses, totals, items, left = (
            torch.from_numpy(np.array(part)) for part in zip(*found, strict=True)
        )
        listed = scores.gather(1, items)
        margins = (listed - _lowest(listed, left)).where(left, 0)
        logs = network.gather(1, items) - totals
        top = logs.masked_fill(~left, -BARRED).amax(dim=1, keepdim=True).expand_as(logs)
        listed_rows = torch.from_numpy(columns.rows_of(items.numpy()))
        shortlist = Shortlist(users, listed_rows, margins, boosts, lookalikes, likenesses)
        features = self.evidence.features(shortlist, self.directions)
        features = torch.cat([torch.stack([margins, logs, top], dim=2), features], dim=2)
        return FirstStage(rows, scores, totals, items, margins.where(left, -BARRED), features)

    def _second_stage(self, first: FirstStage, users: Tensor | None) -> SecondStage:
        assert self.combiner is not None
        left = first.margins > -BARRED
        combined = first.margins + self.combiner(first.features, users)
        listed = first.scores.gather(1, first.items) - first.totals
        floors = _lowest(listed, left)
        lifted = floors + GAP + (combined - _lowest(combined, left))
        return SecondStage(first, torch.where(left, lifted, listed.minimum(floors)), floors)

    def _without_generated(self, users: UserBatch) -> UserBatch:
        if not self.generated:
            return users
        rows = users.history.values
        return users.with_history((rows < self.generated.start) | (rows >= self.generated.stop))


def _blocks(users: UserBatch) -> list[Array]:
    """Of users whose histories are about equally long."""
    order = np.argsort(users.history.lengths, kind="stable")
    return [order[start : start + USERS_PER_CALL] for start in range(0, len(order), USERS_PER_CALL)]


def _lowest(scores: Tensor, left: Tensor) -> Tensor:
    return scores.masked_fill(~left, torch.inf).amin(dim=1, keepdim=True)
