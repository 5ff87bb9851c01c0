"""Score impressions from item vectors that were computed once."""

import numpy as np
import torch
from torch import Tensor

from once.errors import OnceError
from once.models.bags import Bags
from once.models.recommender import Recommender
from once.ragged import Array, split_by_cost
from once.training.impressions import Impressions

SLOTS_PER_CALL = 16384


@torch.no_grad()
def score(recommender: Recommender, table: Tensor, items: Array, impressions: Impressions) -> Array:
    """A score for each candidate. `table` holds the vectors of `items`, which ascend."""
    recommender.eval()
    scores = []
    for rows in split_by_cost(impressions.candidates.lengths, SLOTS_PER_CALL):
        candidates = impressions.candidates.take(rows)
        needed = np.union1d(impressions.history.take(rows).values, candidates.values)
        part = table.index_select(0, torch.as_tensor(np.searchsorted(items, needed), device=table.device))
        users = recommender.user_vectors(part, impressions.users(rows, needed, table.device))
        own = Bags.of(candidates.with_values(np.searchsorted(needed, candidates.values)), table.device)
        scores.append(recommender.interaction(users, part, own))
    result = torch.cat(scores).cpu().numpy()
    if not np.isfinite(result).all():
        raise OnceError("Some scores are not finite: training diverged. Lower overrides.recipe.lr.")
    return result
