"""Fit the combiner of a log's evidence on the validation cases."""

import numpy as np
import torch

from once.arrays.ragged import Array, split_by_cost
from once.data.examples import Cases
from once.evaluation.top_k import cases_per_call
from once.models.evidence.combiner import Combiner
from once.models.evidence.reranker import Reranker
from once.storage.hashing import derive_seed

# As many cases as these pairs of a case and an item allow, within these bounds.
PAIRS = 3_000_000_000
CASES = (6000, 30_000)
ENOUGH_FOUND = 10_000  # cases whose target is on the shortlist, which alone teach the combiner


def fit_combiner(reranker: Reranker, cases: Cases, catalogue: Array | None, seed: int) -> Combiner:
    """Neither the reranker's network nor its evidence may have seen these cases' targets."""
    items = len(reranker.index.items)
    count = np.clip(PAIRS // items, *CASES)
    order = np.random.default_rng(derive_seed(seed, "combiner")).permutation(len(cases))[:count]
    parts = []
    found = 0
    for run in split_by_cost(np.ones_like(order), cases_per_call(items)):
        block = cases.take(order[run])
        for first in reranker.first_stage(block.users, block.builder.excluded(block.at), catalogue):
            targets = torch.from_numpy(block.targets.values[first.rows])
            rows, places = torch.where((first.items == targets[:, None]) & (first.margins >= 0))
            users = torch.from_numpy(block.at.user[first.rows]).long()
            parts.append((first.features[rows], first.margins[rows], places, users[rows]))
            found += len(rows)
        if found >= ENOUGH_FOUND:
            break
    features, margins, places, users = map(torch.cat, zip(*parts, strict=True))
    parts.clear()
    torch.manual_seed(derive_seed(seed, "combiner"))
    combiner = Combiner(features.shape[2])
    combiner.fit(features, margins, places, users, reranker.evidence.popularity_feature)
    return combiner
