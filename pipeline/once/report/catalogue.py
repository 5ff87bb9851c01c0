"""What a model recommends from the whole catalogue, for a fixed sample of the test cases."""

import numpy as np
import torch

from once.data.examples import Cases
from once.report.breakdown import Exposure
from once.report.evaluated import EvaluatedModel
from once.report.outcomes import Figures

TOP = 10
LISTS = (4, 1000)  # the fewest and the most
COSTLY_SCORES = 50_000  # for a model that cannot score by one matrix product


def top_lists(model: EvaluatedModel, test: Cases) -> Exposure:
    costly = np.clip(COSTLY_SCORES // len(model.data.items), *LISTS)
    cases = test.take(test.sample(LISTS[1] if model.recommender.matches else int(costly)))
    return Exposure(cases, model.top(cases, TOP))


def survey(model: EvaluatedModel, lists: Exposure, candidates: int) -> Figures:
    """How much of the `candidates` the lists cover, and how they differ from and within each other."""
    rows = lists.items
    shown = np.bincount(rows.values)
    vectors = [model.items.take(rows[n]) for n in range(len(rows))]
    return {
        "lists": len(rows),
        "top": TOP,
        "coverage": np.count_nonzero(shown) / candidates,
        "most_coverage": min(1.0, len(rows.values) / candidates),
        # The share of one list that is on another too.
        "overlap": float((shown * (shown - 1)).sum() / max(1, len(rows.values) * (len(rows) - 1))),
        "diversity": float(np.mean([_diversity(each.table) for each in vectors])),
        "categories": float(np.mean([len(set(each.categories.tolist()) - {0}) for each in vectors])),
    }


def _diversity(vectors: torch.Tensor) -> float:
    """One less the mean cosine between two items of a list."""
    distances = torch.pdist(torch.nn.functional.normalize(vectors))
    return float(distances.square().mean() / 2) if len(distances) else 0.0
