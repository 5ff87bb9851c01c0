"""A few gradient steps on the events that an update added."""

from dataclasses import replace

import torch
from torch import Tensor

from once.arrays.ragged import Array
from once.assembly import load_recommender
from once.data.examples import Cases
from once.encoders.base import ContentEncoder
from once.models.index import ItemVectors
from once.serving.bundle import Bundle
from once.training.fresh import FreshEvents, learn
from once.training.loop import require_finite
from once.training.network import Network


class _FixedContent(ContentEncoder):
    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.table = table

    def forward(self, items: Array, targets: Array | None = None) -> Tensor:
        return self.table[torch.from_numpy(items).long()]


def learnt_from(bundle: Bundle, fresh: Array) -> Bundle:
    """The model after learning from the rows of its log where `fresh` is True.

    The content encoder stays as it is, so the vectors of later items still fit.
    """
    learning = bundle.provenance.learning
    log = bundle.users.builder.log
    if learning is None or not fresh[log.positive].any():
        return bundle
    recommender = load_recommender(bundle.config, bundle.weights)
    recommender.text_interests = None  # which training never sees either
    content = recommender.content_vectors(bundle.vectors.table)
    categories = bundle.vectors.categories
    network = Network(content=_FixedContent(content), recommender=recommender, categories=categories.numpy())
    objective = FreshEvents(
        cases=Cases.of_positives(bundle.users.builder),
        fresh=fresh[log.positive],
        causal=recommender.causal,
        negatives=learning.negatives,
        seed=bundle.seed,
    )
    learn(network, objective, lr=learning.lr)
    table = recommender.item_table(content, torch.arange(len(content))).detach()
    require_finite(table.sum().item())
    weights = bundle.weights | recommender.state_dict(prefix="recommender.")
    return replace(bundle, weights=weights, vectors=ItemVectors(table, categories))
