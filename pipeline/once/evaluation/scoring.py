"""Score candidates from item vectors that were computed once."""

import numpy as np
import torch
from torch import Tensor

from once.arrays.numbering import distinct, positions
from once.arrays.ragged import Array, Ragged, split_by_cost
from once.errors import OnceError
from once.models.bags import Bags
from once.models.recommender import Recommender
from once.runtime import distributed
from once.runtime.device import to_device
from once.training.impressions import Impressions
from once.training.readers import UserBatch

VALUES_PER_CALL = 1 << 22  # in the largest tensor of a call


def score(recommender: Recommender, table: Tensor, items: Array, impressions: Impressions) -> Array:
    """A score for each candidate. `table` holds the vectors of `items`, which ascend."""
    categories = impressions.additions.categories[items]
    return score_readers(recommender, table, items, categories, impressions.readers, impressions.candidates)


@torch.no_grad()
def score_readers(
    recommender: Recommender,
    table: Tensor,
    items: Array,
    categories: Array,
    readers: UserBatch,
    candidates: Ragged,
) -> Array:
    """The ranks share the readers."""
    recommender.eval()
    device, scores = table.device, table.new_zeros(len(candidates.values))
    clicks = readers.history.lengths + 1
    # A history encoder that looks at the candidate holds a whole history for each.
    each = recommender.history_encoder.sees_candidate
    costs = candidates.lengths * clicks if each else candidates.lengths + clicks
    for rows in distributed.mine(split_by_cost(costs * table.shape[1], VALUES_PER_CALL)):
        some, own = readers.take(rows), candidates.take(rows)
        needed = distinct(some.history.values, own.values)
        held = positions(needed, items)
        scored = recommender(
            table.index_select(0, to_device(held, device)),
            to_device(categories[held], device),
            some.on(device, needed),
            Bags.of(own.with_values(positions(own.values, needed)), device),
        )
        scores[candidates.offsets[rows[0]] : candidates.offsets[rows[-1] + 1]] = scored.scores
    result = distributed.summed(scores).cpu().numpy()
    require_finite(result)
    return result


def require_finite(values: Array | float) -> None:
    if not np.isfinite(values).all():
        raise OnceError("Some scores are not finite: training diverged. Lower overrides.recipe.lr.")
