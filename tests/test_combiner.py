"""The combiner's discount of popular items."""

import numpy as np
import pytest
import torch

from once.arrays.ragged import Ragged
from once.data.log import Log
from once.data.users import UserBatch
from once.models.evidence import combiner
from once.models.evidence.base import Directions, Shortlist, Table
from once.models.evidence.counts import CountEvidence


@pytest.mark.parametrize("counts_matter", [False, True])
def test_popularity_is_discounted_only_where_that_costs_nothing(monkeypatch, counts_matter):
    monkeypatch.setattr(combiner, "MOST_STEPS", 60)
    torch.manual_seed(0)
    features = torch.randn(900, 20, 2)
    targets = torch.zeros(900, dtype=torch.long)
    if counts_matter:
        targets = torch.distributions.Categorical(logits=features @ torch.tensor([0.3, 0.2])).sample()
    else:
        features[:, 0, 0] = 7
    corrections = []
    for popularity in (None, -1):
        torch.manual_seed(0)
        fitted = combiner.Combiner(2)
        fitted.fit(features, torch.zeros(900, 20), targets, torch.arange(900), popularity)
        corrections.append(fitted(features).detach())
    slope = float(((corrections[0] - corrections[1]) * features[..., 1]).mean())
    assert slope < 0.11 if counts_matter else slope == pytest.approx(max(combiner.DISCOUNTS), rel=0.05)


def test_the_discounted_feature_is_the_log_count():
    events = Ragged.from_lists([[0, 1, 2], [2, 1], [2]] * 9)
    every = np.ones(len(events.values), bool)
    evidence = CountEvidence(log=Log(events, every, np.arange(len(every)), 0 * every), items=4)
    users = UserBatch.without_profiles(np.arange(1), events.take(np.arange(1)))
    items = torch.arange(4)[None]
    shortlist = Shortlist(users, items, torch.zeros(1, 4), evidence.boosts(users), items, torch.zeros(1, 4))
    features = evidence.features(shortlist, Directions(Table(torch.eye(4)), Table(torch.eye(4))))
    np.testing.assert_allclose(features[0, :, evidence.popularity_feature].expm1(), [9, 18, 27, 0], rtol=1e-5)
