"""Tune a language model on a log by passes over its items, whose cost does not grow with the events."""

import numpy as np
from torch import Tensor
from torch.nn.functional import normalize

from once.arrays.numbering import positions
from once.arrays.ragged import Ragged
from once.data.examples import Cases
from once.runtime.device import to_device
from once.storage.hashing import derive_seed
from once.training.network import Network
from once.training.objective import Objective
from once.training.softmax import NegativeSampler, softmax_loss

ITEMS_PER_STEP = 64
NEIGHBOURS = 8  # for each item
WINDOW = 3
SAMPLES = 2048
TEMPERATURE = 0.1


class NeighbouringItems(Objective):
    """Each item's text learns to pick the items that were chosen just before or after it.

    An epoch reads each item once. The content encoder remembers the others' vectors.
    """

    def __init__(self, *, cases: Cases, seed: int) -> None:
        self.seed = seed
        self.sequences = cases.builder.log.positives
        frequency = np.bincount(self.sequences.values)
        self.slots = Ragged.from_lengths(np.argsort(self.sequences.values, kind="stable"), frequency)
        self.sampler = NegativeSampler(self.sequences.values, SAMPLES)
        self.steps = -(-len(self.sampler.items) // ITEMS_PER_STEP)

    def loss(self, network: Network, epoch: int, step: int) -> Tensor:
        order = np.random.default_rng(derive_seed(self.seed, "items", epoch)).permutation(self.sampler.items)
        rng = np.random.default_rng(derive_seed(self.seed, "neighbours", epoch, step))
        read = np.sort(order[step * ITEMS_PER_STEP : (step + 1) * ITEMS_PER_STEP])
        anchors = np.repeat(read, NEIGHBOURS)
        slots = self.slots.values[self.slots.offsets[anchors] + rng.integers(self.slots.lengths[anchors])]
        users = self.sequences.rows[slots]
        near = slots + rng.integers(1, WINDOW + 1, len(slots)) * rng.choice([-1, 1], len(slots))
        found = (self.sequences.offsets[users] <= near) & (near < self.sequences.offsets[users + 1])
        anchors = anchors[found]
        neighbours = self.sequences.values[near[found]]
        negatives = self.sampler.draw(rng)

        wanted = np.concatenate([anchors, neighbours, negatives.items])
        items = np.union1d(wanted, read)
        vectors = normalize(network.content(items, read))
        queries, own, others = vectors.index_select(
            0, to_device(positions(wanted, items), network.device)
        ).split([len(anchors), len(anchors), len(negatives.items)])
        pairs = Ragged.from_lengths(np.column_stack([anchors, neighbours]).ravel(), np.full(len(anchors), 2))
        clashes, columns = negatives.columns(pairs)
        masked = Ragged(columns, np.searchsorted(clashes, pairs.offsets))
        loss = softmax_loss(queries / TEMPERATURE, own, others, negatives.log_weights, masked)
        return loss / max(1, len(anchors))
