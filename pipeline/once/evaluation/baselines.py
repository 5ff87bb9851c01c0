"""Scores that need no model. Each gives one for every candidate of `test`."""

import numpy as np

from once.hashing import derive_seed
from once.ragged import Array
from once.training.impressions import Impressions


def random_scores(test: Impressions) -> Array:
    return np.random.default_rng(derive_seed("random baseline")).random(len(test.candidates.values))


def popularity_scores(train: Impressions, test: Impressions) -> Array:
    """How often the item was clicked in the training impressions."""
    clicked = train.candidates.values[train.labels.values == 1]
    return np.bincount(clicked, minlength=test.candidates.values.max() + 1)[test.candidates.values]
