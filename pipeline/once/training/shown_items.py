"""The paper's objective: a click against other items of its impression."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from once.arrays.numbering import distinct, positions
from once.arrays.ragged import Array, Ragged
from once.data.examples import Cases
from once.data.users import UserBatch
from once.models.bags import Bags
from once.models.index import ItemVectors
from once.models.query import UserTensors
from once.models.recommender import Scored
from once.storage.hashing import derive_seed
from once.training.network import Network
from once.training.objective import Objective

REDRAWS = 4  # of a log's negative that the user has chosen


@dataclass(frozen=True)
class Batch:
    """One step's clicks."""

    rows: Array  # the case of each
    users: UserBatch
    candidates: Array  # [clicks, 1 + negatives] item numbers, the click first


class ShownItems(Objective):
    """Each click competes with `negatives` items that were shown beside it and not clicked.

    A log shows nothing, so there the negatives are drawn uniformly from the items of training. A matching
    model learns by softmax cross-entropy, and a ranking model by binary cross-entropy on each label.
    """

    def __init__(self, *, cases: Cases, batch_size: int, negatives: int, seed: int) -> None:
        self.cases = cases
        self.batch_size = batch_size
        self.negatives = negatives
        self.seed = seed
        self.steps = -(-len(cases.targets.values) // batch_size)
        self._not_clicked = cases.shown.where(cases.labels.values == 0)
        self._pool = self._not_clicked.values if len(cases.shown.values) else distinct(cases.targets.values)
        self._epoch = -1
        self._order = np.zeros(0, np.int64)

    def loss(self, network: Network, epoch: int, step: int) -> Tensor:
        batch = self.batch(epoch, step, self.generator(epoch, step))
        targets = distinct(batch.candidates)
        items = distinct(batch.users.history.values, targets)
        return shown_loss(
            network, network.item_vectors(items, targets), items, batch.users, batch.candidates
        )[0]

    def generator(self, epoch: int, step: int) -> np.random.Generator:
        return np.random.default_rng(derive_seed(self.seed, "negatives", epoch, step))

    def batch(self, epoch: int, step: int, rng: np.random.Generator) -> Batch:
        clicks = self.cases.targets
        if epoch != self._epoch:
            shuffler = np.random.default_rng(derive_seed(self.seed, "order", epoch))
            self._order = shuffler.permutation(len(clicks.values))
            self._epoch = epoch
        examples = self._order[step * self.batch_size : (step + 1) * self.batch_size]
        rows = clicks.rows[examples]
        candidates = np.column_stack([clicks.values[examples], self._draw(rows, rng)])
        return Batch(rows, self.cases.builder.build(self.cases.at.take(rows)), candidates)

    def histories(self, rows: Array) -> Ragged:
        """These cases' histories, without any generated items."""
        builder = self.cases.builder
        return builder.log.histories(self.cases.at.take(rows), builder.history)

    def _draw(self, rows: Array, rng: np.random.Generator) -> Array:
        """No negative repeats until the impression has run out. One with none borrows from the others."""
        drawn = rng.choice(self._pool, (len(rows), self.negatives))
        if not len(self.cases.shown.values):
            chosen = self.histories(rows).extend(self.cases.targets.take(rows))
            flat = Ragged.from_lengths(drawn.reshape(-1), np.full(len(rows), self.negatives))
            for _ in range(REDRAWS):
                clashes = flat.isin(chosen)
                flat.values[clashes] = rng.choice(self._pool, clashes.sum())
            return drawn
        own = self._not_clicked.take(rows).shuffled(rng)
        some = own.lengths > 0
        columns = np.arange(self.negatives) % own.lengths[some, None]
        drawn[some] = own.values[own.offsets[:-1][some, None] + columns]
        return drawn


def shown_loss(
    network: Network, vectors: ItemVectors, items: Array, users: UserBatch, candidates: Array
) -> tuple[Tensor, Scored]:
    """`vectors` are those of `items`. Any users beyond the rows of `candidates` are only encoded."""
    counts = np.zeros(len(users), int)
    counts[: len(candidates)] = candidates.shape[1]
    bags = Bags.of(Ragged.from_lengths(positions(candidates, items).ravel(), counts), network.device)
    tensors = UserTensors.of(users, items, network.device)
    scored: Scored = network.recommender(vectors.table, vectors.categories, tensors, bags)
    logits = scored.scores.view(candidates.shape)
    if network.recommender.pointwise:
        clicked = (torch.arange(logits.shape[1], device=network.device) == 0).float().expand_as(logits)
        loss = binary_cross_entropy_with_logits(logits, clicked)
    else:
        loss = -logits.log_softmax(dim=1)[:, 0].mean()
    return loss + scored.penalty, scored
