"""The objective of a log: next-item prediction by a softmax over the catalogue."""

import numpy as np
from torch import Tensor

from once.arrays.numbering import positions
from once.arrays.ragged import Array, Ragged, split_by_cost
from once.data.examples import Cases
from once.data.users import UserBatch
from once.errors import OnceError
from once.models.index import ItemVectors
from once.models.query import UserTensors
from once.runtime import distributed
from once.runtime.device import to_device
from once.storage.hashing import derive_seed
from once.training.network import Network
from once.training.objective import Objective
from once.training.shown_items import shown_loss
from once.training.softmax import Negatives, NegativeSampler, softmax_loss

FEWEST_STEPS = 32  # in an epoch, for which a small log gets smaller batches
SMALLEST_BATCH = 32
SAMPLES = (512, 2048)  # the bounds of the default
EPOCHS = (4, 2)  # the fewest for a sparse log, and for a huge one
MOST_TARGETS = 10_000_000  # over all epochs
MOST_ID_DROPOUT = 0.3
DROPPED_PER_NEW = 5
LONGEST_MASK = 1000  # of a user's newest earlier items


class CatalogueSoftmax(Objective):
    """Each positive of a log competes with every item of training that its user had not chosen before.

    A catalogue of more than `samples` items is sampled anew at each step, so a step's cost does not grow with
    it. A causal model learns from a whole window of a user's positives in one pass. A model that does not
    match by dot product also learns to tell each target from `negatives` of the samples.

    In each step, a share `id_dropout` of the items go without their own vectors, as a new item must. By
    default it follows `new_share`, since it costs a little where no item is new.
    """

    needs_user_vectors = True

    def __init__(
        self,
        *,
        cases: Cases,
        batch_size: int,
        negatives: int,
        seed: int,
        samples: int | None = None,
        id_dropout: float | None = None,
        new_share: float = 0.0,
    ) -> None:
        if id_dropout is None:
            id_dropout = min(MOST_ID_DROPOUT, DROPPED_PER_NEW * new_share)
        if len(cases.shown.values):
            raise OnceError("The objective catalogue_softmax is for a log. Choose in_batch or shown_items.")
        if not 0 <= id_dropout < 1:
            raise OnceError(
                f"recipe.objective.id_dropout is {id_dropout}. It must be at least 0 and below 1."
            )
        self.cases = cases
        self.id_dropout = id_dropout
        self.negatives = negatives
        self.seed = seed
        self.sequences = cases.builder.log.positives  # a slot of it is a case
        self.catalogue = np.count_nonzero(np.bincount(self.sequences.values))
        default = int(np.clip(10 * self.catalogue**0.5, *SAMPLES))
        self.sampler = NegativeSampler(self.sequences.values, samples or default)
        self.batch_size = min(batch_size, max(SMALLEST_BATCH, len(cases) // FEWEST_STEPS))
        self.steps = -(-len(cases) // self.batch_size)
        self._epoch = -1
        self._windows = self._batches = Ragged.empty(0)

    def epochs(self, most: int) -> int:
        """Fewer where items have few events, which a model soon knows by heart, and where the log is huge."""
        sparse, huge = EPOCHS
        by_density = max(sparse, round(1.1 * (len(self.cases) / self.catalogue) ** 0.5))
        return min(most, by_density, max(huge, MOST_TARGETS // len(self.cases)))

    def loss(self, network: Network, epoch: int, step: int) -> Tensor:
        rng = np.random.default_rng(derive_seed(self.seed, "negatives", epoch, step))
        recommender = network.recommender
        windows = self.windows(epoch, step, causal=recommender.causal)
        users = self.users(windows)
        negatives = self.sampler.draw(rng)
        candidates = np.union1d(self.sequences.values[windows.values], negatives.items)
        items = np.union1d(users.history.values, candidates)
        vectors = network.item_vectors(items, candidates, as_new=rng.random(len(items)) < self.id_dropout)
        share = 1 / len(windows.values)
        if len(windows) >= distributed.count() > 1:
            mine = np.arange(distributed.rank(), len(windows), distributed.count())
            windows = windows.take(mine)
            users = users.take(mine)
            share *= distributed.count()
            vectors = ItemVectors(distributed.with_mean_gradient(vectors.table), vectors.categories)

        targets = self.sequences.values[windows.values]
        keys = recommender.keys(vectors.table)
        if recommender.causal:
            tensors = UserTensors.of(users, items, network.device)
            ends = np.cumsum(users.history.lengths.clip(min=1))
            slots = Ragged.from_runs(np.arange(ends[-1]), ends - windows.lengths, ends).values
            queries = recommender.queries_at(keys, tensors, to_device(slots, network.device))
            loss: Tensor | float = 0.0
        else:
            drawn = rng.choice(negatives.items, (len(targets), 0 if recommender.matches else self.negatives))
            loss, scored = shown_loss(network, vectors, items, users, np.column_stack([targets, drawn]))
            assert scored.user_vectors is not None
            queries = recommender.queries(scored.user_vectors)
        rows = to_device(positions(np.concatenate([targets, negatives.items]), items), network.device)
        own, others = keys.index_select(0, rows).split([len(targets), len(negatives.items)])
        masked = self.masked(windows, negatives)
        return loss + share * softmax_loss(queries, own, others, negatives.log_weights, masked)

    def windows(self, epoch: int, step: int, *, causal: bool) -> Ragged:
        """One step's cases, in runs of one user's consecutive positives. An epoch has every case."""
        if epoch != self._epoch:
            rng = np.random.default_rng(derive_seed(self.seed, "order", epoch))
            starts = np.flatnonzero(self._window_starts(rng)) if causal else np.arange(len(self.cases))
            order = rng.permutation(len(starts))
            self._windows = Ragged(np.arange(len(self.cases)), np.append(starts, len(self.cases)))
            runs = split_by_cost(self._windows.lengths[order], self.batch_size)
            self._batches = Ragged.from_lengths(order, np.array([len(run) for run in runs]))
            self._epoch = epoch
        return self._windows.take(self._batches[step % len(self._batches)])

    def users(self, windows: Ragged) -> UserBatch:
        """Each window's user before its last case. The newest items of that history precede the others."""
        users = self.cases.builder.build(self.cases.at.take(windows.values[windows.offsets[1:] - 1]))
        # A window inside a long history reads only its own items, or each would be read twice an epoch.
        lengths = users.history.lengths
        inside = (windows.lengths > 1) & (lengths == self.cases.builder.history)
        return users.newest(np.where(inside, windows.lengths, lengths))

    def masked(self, windows: Ragged, negatives: Negatives) -> Ragged:
        """For each case, the negatives that are its target or, unless items repeat, were chosen before it."""
        first = windows.values[windows.offsets[:-1]]
        reach = 0 if self.cases.builder.repeats else LONGEST_MASK
        starts = np.maximum(self.sequences.offsets[self.cases.at.user[first]], first - reach)
        chosen = Ragged.from_runs(self.sequences.values, starts, first + windows.lengths)
        slots, columns = negatives.columns(chosen)
        stops = (chosen.offsets[:-1] - starts)[windows.rows] + windows.values + 1
        begins = chosen.offsets[windows.rows] if reach else stops - 1
        return Ragged.from_runs(columns, np.searchsorted(slots, begins), np.searchsorted(slots, stops))

    def _window_starts(self, rng: np.random.Generator) -> Array:
        """True for each case that does not share a pass with the case before it."""
        builder = self.cases.builder
        at = self.cases.at
        size = min(builder.history or self.batch_size, self.batch_size)
        earlier = self.sequences.columns
        shifts = rng.integers(size, size=len(self.sequences)) * (self.sequences.lengths > size + 1)
        starts: Array = (earlier <= 1) | ((earlier - 1 + shifts[at.user]) % size == 0)
        # A profile appears only after its snapshot, and generated items stand at the end of a history.
        added = builder.augmentations
        informed = builder.after_snapshot(at)
        profiled = informed & (added.topics.lengths + added.regions.lengths > 0)[at.user]
        extended = informed & builder.is_new(at) & (added.generated.lengths > 0)[at.user]
        starts[1:] |= (profiled[1:] != profiled[:-1]) | extended[1:] | extended[:-1]
        return starts
