"""Read profiles and generated items as text, and weigh them on the validation cases."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from once.arrays.numbering import distinct, positions
from once.arrays.ragged import Array, Ragged
from once.data.examples import Cases
from once.data.ingested import Ingested
from once.evaluation.metrics import ranking_metrics
from once.evaluation.scoring import measure
from once.evaluation.top_k import CUTOFFS, Ranks
from once.models.bags import Bags
from once.models.evidence.reranker import Reranker
from once.models.index import ItemVectors
from once.models.interests import TextInterests
from once.training.network import ITEMS_PER_CALL, Network

logger = logging.getLogger(__name__)

WEIGHTS = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4)  # each is the spread of the logits that it adds
LEAST_Z = 2.0  # standard errors, by which a weight must beat none
MOST_CASES = 10_000
SAMPLE = 2000  # users and items, on which that spread is measured

Weights = Mapping[str, float]  # by the names in `Ingested.written`


def weigh_texts(network: Network, items: ItemVectors, data: Ingested, reranker: Reranker | None) -> Weights:
    """The weight of each kind of text, which is 0 unless it clearly helps. Each is added to those before it.

    A model with a `reranker` is judged with its evidence, so that what the counts know earns nothing.
    """
    vectors = _user_vectors(network, items, data)
    weights = dict.fromkeys(vectors, 0.0)
    for name in vectors:
        cases = _informed_cases(data, name)

        def judge(weight: float, name: str = name, cases: Cases = cases) -> tuple[Array, Array]:
            with _attached(network, vectors, weights | {name: weight}):
                return _figures(network, items, data, cases, reranker)

        weights[name], gain, error = _best_weight(judge) if len(cases) else (0.0, 0.0, 0.0)
        logger.info(
            "train: the %s get the weight %g. At best they add %+.4f (standard error %.4f) to the %s of the "
            "%s validation cases that have them.",
            *(name, weights[name], gain, error, "nDCG@10" if data.is_log else "AUC", f"{len(cases):,}"),
        )
    return weights


@contextmanager
def reading_texts(network: Network, items: ItemVectors, data: Ingested, weights: Weights) -> Iterator[None]:
    """Within this, the recommender has `text_interests` from the content encoder as it now stands."""
    with _attached(network, _user_vectors(network, items, data), weights):
        yield


def _best_weight(judge: Callable[[float], tuple[Array, Array]]) -> tuple[float, float, float]:
    """The weight to use, and the best one's gain and standard error. `judge` gives users and figures."""
    users, plain = judge(0.0)
    tried = []
    for weight in WEIGHTS:
        gain, error = paired_gain(judge(weight)[1] - plain, users)
        tried.append((gain, error, weight))
        if gain + LEAST_Z * error < max(0, max(tried)[0]):  # it is clearly too much, and so is any more
            break
    gain, error, weight = max(tried, key=lambda trial: trial[0])
    return (weight if gain > LEAST_Z * error else 0.0), gain, error


def paired_gain(differences: Array, users: Array) -> tuple[float, float]:
    """Their mean, and its standard error with users as the units, since one user's cases are alike."""
    known = ~np.isnan(differences)
    owners = np.unique(users[known], return_inverse=True)[1]
    if not owners.any():
        return 0.0, 0.0
    mean = differences[known].mean()
    sums = np.bincount(owners, differences[known] - mean)
    return float(mean), float(np.sqrt(np.square(sums).sum() * len(sums) / (len(sums) - 1)) / known.sum())


def _informed_cases(data: Ingested, name: str) -> Cases:
    cases = data.cases("validation")
    has_text = data.written[name].lengths[cases.at.user] > 0
    cases = cases.take(np.flatnonzero(has_text & cases.builder.after_snapshot(cases.at)))
    return cases.take(cases.sample(MOST_CASES))


def _figures(
    network: Network, items: ItemVectors, data: Ingested, cases: Cases, reranker: Reranker | None
) -> tuple[Array, Array]:
    """The user of each case that was ranked, and its nDCG@10 on a log or its AUC on impressions."""
    metric = f"ndcg@{CUTOFFS[0]}"
    if reranker:
        return cases.at.user, _first_ranks(reranker, cases, data.catalogue("validation")).metrics()[metric]
    measured = measure(network.recommender, items, data, cases, "validation")
    if data.is_log:
        return cases.at.user[measured.ranked], measured.ranks.metrics()[metric]
    return cases.at.user, ranking_metrics(cases.labels, measured.shown_scores)["auc"]


def _first_ranks(reranker: Reranker, cases: Cases, catalogue: Array | None) -> Ranks:
    """Each target's rank on its shortlist before the combiner, or one past every cutoff."""
    above = np.full(len(cases), CUTOFFS[-1])
    for first in reranker.first_stage(cases.users, cases.builder.excluded(cases.at), catalogue):
        targets = torch.from_numpy(cases.targets.values[first.rows])
        rows, places = torch.where((first.items == targets[:, None]) & (first.margins >= 0))
        ahead = first.margins[rows] > first.margins[rows, places, None]
        above[first.rows[rows.numpy()]] = ahead.sum(dim=1).numpy()
    return Ranks(above, above + 1)


@torch.no_grad()
def _user_vectors(network: Network, items: ItemVectors, data: Ingested) -> dict[str, Tensor]:
    """For each kind of text, `[users, D]`: what sets a user's apart, scaled to add logits of spread 1."""
    if not data.written:
        return {}
    keys = network.recommender.keys(items.table[:: max(1, len(items) // SAMPLE)])
    vectors = {}
    for name, rows in data.written.items():
        # Only these users set the centre and the scale, since the others' text may come from test events.
        known = distinct(_informed_cases(data, name).at.user)
        means = _mean_directions(network, rows)
        if len(known) < 2:
            vectors[name] = torch.zeros_like(means)
            continue
        has_text = means.any(dim=1, keepdim=True)
        directions = normalize(means - means[known].mean(dim=0), eps=1e-3) * has_text
        spread = (directions[known[:SAMPLE]] @ keys.T).std(dim=1).mean()
        vectors[name] = directions / spread if spread > 1e-3 else torch.zeros_like(means)
    return vectors


def _mean_directions(network: Network, rows: Ragged) -> Tensor:
    """For each user, the mean of the unit content vectors of their rows."""
    network.eval()
    needed = distinct(rows.values)
    runs = np.split(needed, range(ITEMS_PER_CALL, len(needed), ITEMS_PER_CALL))
    table = normalize(torch.cat([network.content(run) for run in runs]).float())
    return Bags.of(rows.with_values(positions(rows.values, needed)), table.device).mean(table)


@contextmanager
def _attached(network: Network, vectors: Mapping[str, Tensor], weights: Weights) -> Iterator[None]:
    recommender = network.recommender
    if vectors:
        total = torch.stack([weights[name] * each for name, each in vectors.items()]).sum(dim=0)
        recommender.text_interests = TextInterests(users=len(total), width=total.shape[1]).to(total.device)
        recommender.text_interests.vectors[:-1] = total
    try:
        yield
    finally:
        recommender.text_interests = None
