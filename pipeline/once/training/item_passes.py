"""Tune a language model on a log by passes over its items, whose cost does not grow with the events."""

import numpy as np
import torch
from torch import Tensor

from once.arrays.ragged import Array, Ragged
from once.data.examples import Cases
from once.models.index import ItemIndex, ItemVectors
from once.runtime.device import to_device
from once.storage.hashing import derive_seed
from once.training.network import Network
from once.training.objective import Objective

ITEMS_PER_STEP = 64
USERS_PER_ITEM = 32  # at most, of those who chose it
RIVAL_USERS = 32768
RIVALS_PER_STEP = 8192
RIVAL_ITEMS = 4096
USERS_PER_CALL = 1024


class ItemPasses(Objective):
    """Each item's text learns to appeal to the users who chose it, and to as many users as did.

    The users are those of a trained network, just before their choice, and they stay fixed. So an epoch reads
    each item once, and a step needs no other item. An item has no vector of its own here, like a new one.
    """

    @torch.no_grad()
    def __init__(self, *, cases: Cases, network: Network, items: ItemVectors, seed: int) -> None:
        self.seed = seed
        rng = np.random.default_rng(derive_seed(seed, "item passes"))
        device = network.device
        index = ItemIndex(network.recommender, items)
        targets = cases.targets.values
        counts = np.bincount(targets, minlength=len(items))
        self.items = np.flatnonzero(counts)
        self.steps = -(-len(self.items) // ITEMS_PER_STEP)
        self.counts = to_device(counts, device).float()

        def queries(rows: Array) -> Tensor:
            return index.queries(cases.take(rows).users, items)

        def in_calls(rows: Array) -> list[Array]:
            return np.split(rows, range(USERS_PER_CALL, len(rows), USERS_PER_CALL))

        shuffled = rng.permutation(len(cases))
        by_item = Ragged.by_row(targets[shuffled], shuffled, len(items))
        chosen = by_item.where(by_item.columns < USERS_PER_ITEM)
        self.mean_users = torch.zeros_like(items.table)
        for rows in in_calls(chosen.values):
            self.mean_users.index_add_(0, to_device(targets[rows], device), queries(rows))
        self.mean_users /= self.counts.clamp(1, USERS_PER_ITEM)[:, None]

        # A user's softmax over the catalogue is estimated from some of its items.
        some = rng.permutation(self.items)[:RIVAL_ITEMS]
        keys = network.recommender.keys(network.recommender.content_vectors(items.table)[some])
        self.rivals = torch.cat([queries(rows) for rows in in_calls(shuffled[:RIVAL_USERS])])
        totals = [(part @ keys.T).logsumexp(dim=1) for part in self.rivals.split(USERS_PER_CALL)]
        self.log_totals = torch.cat(totals) + np.log(len(self.items) / len(some))
        self.events = len(cases)

    def loss(self, network: Network, epoch: int, step: int) -> Tensor:
        order = np.random.default_rng(derive_seed(self.seed, "items", epoch)).permutation(self.items)
        read = np.sort(order[step * ITEMS_PER_STEP : (step + 1) * ITEMS_PER_STEP])
        rng = np.random.default_rng(derive_seed(self.seed, "rivals", epoch, step))
        drawn = to_device(rng.permutation(len(self.rivals))[:RIVALS_PER_STEP], network.device)
        rows = to_device(read, network.device)
        counts = self.counts[rows]

        keys = network.recommender.keys(network.eval().content(read))  # a few passes need no dropout
        log_chances = keys @ self.rivals[drawn].T - self.log_totals[drawn]
        log_expected = log_chances.logsumexp(dim=1) + np.log(self.events / len(drawn))
        wrong_users = log_expected - (keys * self.mean_users[rows]).sum(dim=1)
        wrong_count = (log_expected - counts.log()).square() / 2
        return (counts.sqrt() * (wrong_users + wrong_count)).mean()
