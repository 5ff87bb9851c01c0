"""Going on from a trained model with the newest events of its log."""

from math import ceil

import numpy as np
import torch
from torch import Tensor

from once.arrays.ragged import Array, Ragged, split_by_cost
from once.data.examples import Cases
from once.data.users import UserBatch
from once.storage.hashing import derive_seed
from once.training.catalogue import CatalogueSoftmax
from once.training.network import Network

BATCH = 1024
PASSES = 2
MOST_TARGETS = 50_000  # in a pass
NETWORK_RATE = 0.15  # of the recipe's
ITEM_RATE = 0.03
PRIOR_EVENTS = 5.0  # that an item's text is worth
LARGEST_TURN = 0.5  # of an item's vector in one step, as a share of its length


class FreshEvents(CatalogueSoftmax):
    """The softmax over the catalogue, for only the cases that are `fresh`."""

    def __init__(self, *, cases: Cases, fresh: Array, causal: bool, negatives: int, seed: int) -> None:
        seed = derive_seed(seed, "update", len(cases))
        super().__init__(cases=cases, batch_size=BATCH, negatives=negatives, seed=seed)
        rng = np.random.default_rng(seed)
        starts = self._window_starts(rng) if causal else np.ones(len(cases), bool)
        starts[1:] |= fresh[1:] != fresh[:-1]
        self.runs = Ragged(np.arange(len(cases)), np.append(np.flatnonzero(starts), len(cases)))
        self.batches: list[Array] = []
        for _ in range(PASSES):
            order = rng.permutation(np.flatnonzero(fresh[starts]))
            order = order[np.cumsum(self.runs.lengths[order]) <= MOST_TARGETS]
            lengths = self.runs.lengths[order]
            size = ceil(lengths.sum() / ceil(lengths.sum() / self.batch_size))  # so that the last is no stub
            self.batches += [order[run] for run in split_by_cost(lengths, size)]
        self.steps = len(self.batches)
        self.earlier_events = torch.from_numpy(np.bincount(self.sequences.values, ~fresh)).float()

    def windows(self, epoch: int, step: int, *, causal: bool) -> Ragged:
        return self.runs.take(self.batches[step])

    def users(self, windows: Ragged) -> UserBatch:
        """With their whole history, since the new events of a user are often few."""
        return self.cases.builder.build(self.cases.at.take(windows.values[windows.offsets[1:] - 1]))


@torch.enable_grad()
def learn(network: Network, objective: FreshEvents, *, lr: float) -> None:
    """Take the objective's steps, with no dropout, so that the same rows always give the same model."""
    recommender = network.eval().recommender.requires_grad_()
    recommender.sparse_gradients = True
    own = recommender.item_embedding
    shared = [parameter for parameter in recommender.parameters() if parameter is not own]
    optimizer = torch.optim.Adam(shared, fused=True)
    for step, batch in enumerate(objective.batches):
        targets = int(objective.runs.lengths[batch].sum())
        (targets * objective.loss(network, 0, step)).backward()
        fullness = min(1, targets / objective.batch_size)  # or Adam would take a whole step for one event
        optimizer.param_groups[0]["lr"] = NETWORK_RATE * lr * fullness * (1 - step / objective.steps)
        optimizer.step()
        if own is not None:
            _step_items(network, own, objective.earlier_events)
        recommender.zero_grad()


@torch.no_grad()
def _step_items(network: Network, own: Tensor, events: Tensor) -> None:
    """An item's vector turns less, the more `events` it has learnt from. Its length does not matter."""
    assert own.grad is not None
    gradient = own.grad.coalesce()
    rows = gradient.indices()[0]
    lengths = network.item_vectors(rows.numpy()).table.norm(dim=1, keepdim=True)
    turns = (
        ITEM_RATE
        * lengths
        * gradient.values()
        / (events[rows.clamp(max=len(events) - 1), None] + PRIOR_EVENTS)
    )
    own.index_add_(0, rows, -lengths * turns.renorm(2, 0, LARGEST_TURN))
