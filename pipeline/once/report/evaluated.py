"""One seed's model as it stood when it was evaluated, to be asked about the test cases."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import normalize

from once.arrays.ragged import Array, Ragged, split_by_cost
from once.data.examples import Cases
from once.data.ingested import Ingested
from once.evaluation.metrics import ranking_metrics
from once.evaluation.scoring import measure, measure_reranked, score_shown
from once.evaluation.top_k import cases_per_call
from once.models.evidence.reranker import Reranker
from once.models.index import ItemIndex, ItemVectors
from once.models.recommender import Recommender


@dataclass(frozen=True)
class EvaluatedModel:
    """A network, its item vectors and any second stage, none of which has seen a test target."""

    data: Ingested
    recommender: Recommender
    items: ItemVectors  # the real ones, and then the generated ones
    reranker: Reranker | None

    @property
    def ranks_catalogue(self) -> bool:
        """Whether `metric` is a top-k one. A model that scores pair by pair would take too long for that."""
        return self.data.is_log and (self.recommender.matches or self.reranker is not None)

    @property
    def ignores_written_text(self) -> bool:
        """Whether it was offered profiles or generated items as text, and gave them no weight."""
        interests = self.recommender.text_interests
        return bool(self.data.written) and interests is not None and not interests.vectors.any()

    def metric(self, cases: Cases) -> Array:
        """Each case's nDCG@10 over the catalogue, or else its AUC among the items shown, which may be NaN."""
        if not self.ranks_catalogue:
            return ranking_metrics(cases.labels, score_shown(self.recommender, self.items, cases))["auc"]
        if self.reranker:
            return measure_reranked(self.reranker, self.data, cases, "test").ranks.metrics()["ndcg@10"]
        return measure(self.recommender, self.items, self.data, cases, "test").ranks.metrics()["ndcg@10"]

    def top(self, cases: Cases, k: int) -> Ragged:
        """Each case's best `k` of the items that its user could be offered, the best first."""
        real = len(self.data.items)
        catalogue = self.data.catalogue("test")
        index = ItemIndex(self.recommender, self.items.take(np.arange(real)))
        lists = []
        for rows in split_by_cost(np.ones(len(cases), np.int64), cases_per_call(real)):
            block = cases.take(rows)
            excluded = block.builder.excluded(block.at)
            if self.reranker:
                scores = self.reranker.scores(block.users, excluded, among=catalogue)[:, :real]
            else:
                scores = index.scores(block.users, self.items)
            scores.numpy()[excluded.rows, excluded.values] = -np.inf
            if catalogue is not None:
                scores.numpy()[:, np.setdiff1d(np.arange(real), catalogue)] = -np.inf
            values, items = scores.topk(min(k, real))
            offered = values.isfinite()
            lists.append(Ragged.from_lengths(items[offered].numpy(), offered.sum(dim=1).numpy()))
        return Ragged.stack(lists)

    @torch.no_grad()
    def reasons(self, case: Cases, picks: Array) -> Array:
        """For each of one case's picks, the item of its history that most led to it. It must have one."""
        user = case.users.with_history(case.users.history.values < len(self.data.items))
        if self.reranker:
            return self.reranker.reasons(user, picks)
        history = user.history.values
        cosines = self.items.take(picks).table @ normalize(self.items.take(history).table).T
        nearest: Array = history[cosines.argmax(dim=1).numpy()]
        return nearest
