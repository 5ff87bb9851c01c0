"""Two-stage ranking: the network and the evidence choose a shortlist, and a combiner orders it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from once.arrays.ragged import Array, Ragged
from once.data.users import UserBatch
from once.models.evidence.base import Directions, Evidence, Shortlist
from once.models.evidence.combiner import Combiner
from once.models.index import ItemIndex, ItemVectors
from once.models.recommender import Recommender

SHORTLIST = 100
USERS_PER_CALL = 64
GAP = 1e-3  # between the shortlist and the other items
BARRED = 1e4  # is taken from the score of an item that may not be recommended


@dataclass(frozen=True)
class FirstStage:
    """Some users' scores for all N items, and their shortlists with the combiner's features."""

    rows: Array  # of the users that were asked for
    scores: Tensor  # [B, N]
    items: Tensor  # [B, K]
    margins: Tensor  # [B, K] scores over the shortlist's lowest, and -BARRED where no item was left for it
    features: Tensor  # [B, K, F]


@dataclass(frozen=True)
class Reranker:
    """Scores every item for a user by a matching model and by evidence together.

    A first score is the network's log-probability plus the evidence's own. The best `SHORTLIST` items are
    then put in the combiner's order, above all the others.
    """

    index: ItemIndex
    directions: Directions
    centre: Tensor  # of the catalogue's content vectors
    generated: range  # the rows of the items that GENRE made up
    evidence: Evidence
    combiner: Combiner | None = None

    @staticmethod
    @torch.no_grad()
    def of(
        recommender: Recommender, items: ItemVectors, real: int, evidence: Evidence, combiner: Combiner | None
    ) -> "Reranker":
        """`items` holds the `real` items of the catalogue, and then the generated ones."""
        content = recommender.content_vectors(items.table).cpu()
        centre = content[:real].mean(dim=0)
        directions = Directions(normalize(content - centre), normalize(items.table).cpu())
        index = ItemIndex(recommender.eval(), items)
        return Reranker(index, directions, centre, range(real, len(items)), evidence, combiner)

    def with_unseen(self, unseen: ItemVectors) -> "Reranker":
        """The same, with further items that have only their text. Their rows follow all the others."""
        if not len(unseen):
            return self
        text = torch.cat([self.directions.text, normalize(unseen.table - self.centre)])
        learnt = torch.cat([self.directions.learnt, normalize(unseen.table)])
        index = ItemIndex(self.index.recommender, self.index.items.followed_by(unseen))
        return replace(self, index=index, directions=Directions(text, learnt))

    @torch.no_grad()
    def scores(
        self, users: UserBatch, excluded: Ragged, *, among: Array | None = None, fitted_on: bool = False
    ) -> Tensor:
        """`[users, items]`, all finite. The shortlist is taken from `among`, less each user's `excluded`.

        `fitted_on` says that these are the cases from which the combiner learnt.
        """
        assert self.combiner is not None
        scores = torch.empty(len(users), len(self.index.items))
        for first in self.first_stage(users, excluded, among):
            numbers = torch.from_numpy(users.user[first.rows]).long() if fitted_on else None
            left = first.margins > -BARRED
            combined = first.margins + self.combiner(first.features, numbers)
            lifts = combined - combined.masked_fill(~left, torch.inf).amin(dim=1, keepdim=True)
            listed = first.scores.gather(1, first.items)
            floor = listed.masked_fill(~left, torch.inf).amin(dim=1, keepdim=True)
            listed = torch.where(left, floor + GAP + lifts, listed.minimum(floor))
            scores[first.rows] = first.scores.clamp_(max=floor).scatter_(1, first.items, listed)
        return scores

    @torch.no_grad()
    def first_stage(self, users: UserBatch, excluded: Ragged, among: Array | None) -> Iterator[FirstStage]:
        """In blocks of users whose histories are about equally long."""
        barred = torch.zeros(len(self.index.items))
        barred[self.generated.start : self.generated.stop] = BARRED
        if among is not None:
            barred.fill_(BARRED)[torch.from_numpy(among).long()] = 0
        order = np.argsort(users.history.lengths, kind="stable")
        for start in range(0, len(order), USERS_PER_CALL):
            rows = order[start : start + USERS_PER_CALL]
            block = users.take(rows)
            network = self.index.scores(block, self.index.items).cpu()
            allowed = network - barred
            own = excluded.take(rows)
            allowed.numpy()[own.rows, own.values] -= BARRED
            total = allowed.logsumexp(dim=1, keepdim=True)
            network -= total.where(total > -BARRED / 2, 0)
            block = self._without_generated(block)
            evidence = self.evidence.first_scores(block, self.directions)
            best, items = allowed.add_(evidence).topk(min(SHORTLIST, len(barred)), sorted=False)
            items, places = items.sort(dim=1)  # which makes the look-up of counts quicker
            left = best.gather(1, places) > -BARRED / 2
            logs = network.gather(1, items)
            scores = network.add_(evidence)
            listed = scores.gather(1, items)
            margins = (listed - listed.masked_fill(~left, torch.inf).amin(dim=1, keepdim=True)).where(left, 0)
            top = logs.masked_fill(~left, -BARRED).amax(dim=1, keepdim=True).expand_as(logs)
            features = self.evidence.features(Shortlist(block, items, margins), self.directions)
            features = torch.cat([torch.stack([margins, logs, top], dim=2), features], dim=2)
            yield FirstStage(rows, scores, items, margins.where(left, -BARRED), features)

    def reasons(self, user: UserBatch, items: Array) -> Array:
        """For each of these items, the row of the item in one user's history that most led to it."""
        support = self.evidence.support(user, torch.from_numpy(items).long()[None], self.directions)
        reasons: Array = user.history.values[::-1][support[0].argmax(dim=0).numpy()]
        return reasons

    def _without_generated(self, users: UserBatch) -> UserBatch:
        rows = users.history.values
        return users.with_history((rows < self.generated.start) | (rows >= self.generated.stop))
