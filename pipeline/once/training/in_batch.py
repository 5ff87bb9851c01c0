"""In-batch negatives: each user's target also competes with the other users' targets."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from once.arrays.numbering import distinct, positions
from once.arrays.ragged import Array, Ragged
from once.data.examples import Cases
from once.data.users import UserBatch
from once.runtime.device import to_device
from once.training.network import Network
from once.training.shown_items import Batch, ShownItems, shown_loss


@dataclass(frozen=True)
class TargetGroup:
    """Users who must each pick their own target from among the targets of all of them."""

    users: UserBatch
    targets: Array
    false_negative_mask: Array  # [users, targets], True where this user also chose another's target


class InBatchNegatives(ShownItems):
    """The loss of `ShownItems`, plus softmax cross-entropy over the batch's clicks.

    With `prefixes`, each example also predicts one item of its history from those before it.
    """

    needs_user_vectors = True

    def __init__(self, *, cases: Cases, batch_size: int, negatives: int, seed: int, prefixes: bool) -> None:
        super().__init__(cases=cases, batch_size=batch_size, negatives=negatives, seed=seed)
        self.prefixes = prefixes

    def loss(self, network: Network, epoch: int, step: int) -> Tensor:
        rng = self.generator(epoch, step)
        batch = self.batch(epoch, step, rng)
        groups = self.groups(batch, rng)
        users = batch.users if len(groups) == 1 else batch.users.followed_by(groups[1].users)
        targets = distinct(batch.candidates, *(group.targets for group in groups))
        items = distinct(users.history.values, targets)
        vectors = network.item_vectors(items, targets)
        loss, scored = shown_loss(network, vectors, items, users, batch.candidates)
        assert scored.user_vectors is not None
        sizes = [len(group.targets) for group in groups]
        for group, user_vectors in zip(groups, scored.user_vectors.split(sizes), strict=True):
            keys = network.recommender.keys(vectors.take(positions(group.targets, items)).table)
            mask = to_device(group.false_negative_mask, network.device)
            logits = (user_vectors @ keys.T).masked_fill(mask, -torch.inf)
            loss = loss + cross_entropy(logits, torch.arange(len(logits), device=network.device))
        return loss

    def groups(self, batch: Batch, rng: np.random.Generator) -> list[TargetGroup]:
        """The batch's clicks, and then any prefixes of its histories."""
        history = self.histories(batch.rows)
        chosen = history.extend(self.cases.targets.take(batch.rows))
        groups = [_group(batch.users, batch.candidates[:, 0], chosen)]
        if self.prefixes and len(long := np.flatnonzero(history.lengths > 1)):
            starts = history.offsets[long]
            stops = starts + rng.integers(1, history.lengths[long])
            earlier = Ragged.from_runs(history.values, starts, stops)
            # A profile or a generated item was written from the whole history, so a prefix has neither.
            users = UserBatch.without_profiles(batch.users.user[long], earlier)
            groups.append(_group(users, history.values[stops], chosen.take(long)))
        return groups


def _group(users: UserBatch, targets: Array, chosen: Ragged) -> TargetGroup:
    items, column = np.unique(targets, return_inverse=True)
    chosen = chosen.where(np.isin(chosen.values, items))
    liked = np.zeros((len(targets), len(items)), bool)
    liked[chosen.rows, np.searchsorted(items, chosen.values)] = True
    mask = liked[:, column]
    np.fill_diagonal(mask, False)
    return TargetGroup(users, targets, mask)
