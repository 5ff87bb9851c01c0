"""Measure a trained recommender on one split, from item vectors that were computed once."""

from dataclasses import dataclass

import numpy as np
import torch

from once.arrays.ragged import Array
from once.data.examples import Cases
from once.data.ingested import Ingested
from once.evaluation.metrics import ranking_metrics
from once.evaluation.top_k import CUTOFFS, Ranks, rank_targets
from once.models.evidence.reranker import Reranker
from once.models.index import ItemIndex, ItemVectors, blocks_of_pairs, score_pairs
from once.models.recommender import Recommender
from once.runtime import distributed
from once.training.loop import require_finite
from once.training.network import Network

# After each epoch on a log: as many cases as these pairs of a case and an item allow, within these bounds.
VALIDATION_PAIRS = 500_000_000
VALIDATION_CASES = (3000, 10_000)
# A model that runs a network for each pair of a user and an item ranks as many cases as these allow.
COSTLY_PAIRS = 5_000_000
FEWEST_CASES = 100


@dataclass(frozen=True)
class Measured:
    """One model's results on one split."""

    shown_scores: Array  # one for each item of `Cases.shown`
    ranked: Array  # the cases whose targets were ranked against the catalogue; none for impressions
    ranks: Ranks


def measure(
    recommender: Recommender, items: ItemVectors, data: Ingested, cases: Cases, split: str
) -> Measured:
    """`items` holds every real item, and then every generated one."""
    if not data.is_log:
        nothing = np.zeros(0, np.int64)
        return Measured(score_shown(recommender, items, cases), nothing, Ranks(nothing, nothing))
    require_finite(items.table.sum().item())
    real = len(data.items)
    index = ItemIndex(recommender.eval(), items.take(np.arange(real)))
    catalogue = data.catalogue(split)
    if recommender.matches:
        ranks, shown = rank_targets(
            lambda block: index.scores(block.users, items).cpu().numpy(), cases, real, catalogue
        )
        require_finite(shown)
        return Measured(shown, np.arange(len(cases)), ranks)
    shown = score_shown(recommender, items, cases)
    ranked = cases.sample(max(FEWEST_CASES, COSTLY_PAIRS // real))
    ranks, _ = rank_targets(
        lambda block: index.scores(block.users, items).cpu().numpy(), cases.take(ranked), real, catalogue
    )
    return Measured(shown, ranked, ranks)


def measure_reranked(reranker: Reranker, data: Ingested, cases: Cases, split: str) -> Measured:
    """The same for a model with evidence, whose combiner learnt from the validation cases."""
    real = len(data.items)
    catalogue = data.catalogue(split)

    def ranker(block: Cases) -> Array:
        excluded = block.builder.excluded(block.at)
        scores = reranker.scores(block.users, excluded, among=catalogue, fitted_on=split == "validation")
        return scores[:, :real].numpy()

    ranks, shown = rank_targets(ranker, cases, real, catalogue)
    require_finite(shown)
    return Measured(shown, np.arange(len(cases)), ranks)


def score_shown(recommender: Recommender, items: ItemVectors, cases: Cases) -> Array:
    """A score for each item that was shown. Several processes share the cases."""
    recommender.eval()
    shown = cases.shown
    scores = items.table.new_zeros(len(shown.values))
    for rows in distributed.mine(blocks_of_pairs(recommender, items.table.shape[1], cases.users, shown)):
        scored = score_pairs(recommender, items, cases.users.take(rows), shown.take(rows))
        scores[shown.offsets[rows[0]] : shown.offsets[rows[-1] + 1]] = scored.scores
    result = distributed.summed(scores).cpu().numpy()
    require_finite(result)
    return result


class Validation:
    """Measures a network after each epoch: by AUC on impressions, and by top-k nDCG@10 on a log."""

    def __init__(self, data: Ingested, network: Network) -> None:
        self.data = data
        self.cases = data.cases("validation")
        # Ranking the catalogue pair by pair would take longer than the epoch, so such a model is judged
        # among the drawn negatives.
        self.ranks_catalogue = data.is_log and network.recommender.matches
        self.monitor = "validation_ndcg" if data.is_log else "validation_auc"
        if data.is_log:
            count = np.clip(VALIDATION_PAIRS // len(data.items), *VALIDATION_CASES)
            self.cases = self.cases.take(self.cases.sample(int(count)))
            self.items = np.arange(len(data.categories))
        elif network.content.item_buffers:  # reading the training items also renews the memory of them
            self.items = np.union1d(self.cases.items(), data.training_items())
        else:
            self.items = self.cases.items()

    def __call__(self, network: Network) -> dict[str, float]:
        encoded = network.encode(self.items)
        table = encoded.table.new_zeros(len(self.data.categories), encoded.table.shape[1])
        table[self.items] = encoded.table
        items = ItemVectors(table, torch.as_tensor(self.data.categories, device=table.device))
        if self.ranks_catalogue:
            measured = measure(network.recommender, items, self.data, self.cases, "validation")
            metrics = ranking_metrics(self.cases.labels, measured.shown_scores) | measured.ranks.metrics()
        else:
            metrics = ranking_metrics(self.cases.labels, score_shown(network.recommender, items, self.cases))
        return {
            "validation_auc": float(np.nanmean(metrics["auc"])),
            "validation_ndcg": float(np.nanmean(metrics[f"ndcg@{CUTOFFS[0]}"])),
        }
