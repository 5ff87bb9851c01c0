"""How the model and its strongest baseline did on each test target."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from once.arrays.ragged import Array, Ragged
from once.data.examples import Cases
from once.evaluation.intervals import paired_difference
from once.evaluation.metrics import rankable, ranking_metrics

Figures = dict[str, Any]


@dataclass(frozen=True)
class Outcomes:
    """The main metric for each of T test targets: a log's nDCG@10, or a click's AUC against the non-clicks.

    A case's metric is the mean over its targets.
    """

    cases: Cases
    rows: Array  # [T] of `cases`
    items: Array  # [T]
    seeds: Array  # [seeds, T]
    baseline: Array  # [T]

    @staticmethod
    def of_log(cases: Cases, seeds: Sequence[Array], baseline: Array) -> "Outcomes":
        """From each case's nDCG@10."""
        return Outcomes(cases, np.arange(len(cases)), cases.targets.values, np.stack(seeds), baseline)

    @staticmethod
    def of_impressions(cases: Cases, seeds: Sequence[Array], baseline: Array) -> "Outcomes":
        """From the scores of the items that were shown."""
        labels = cases.labels
        slots = labels.with_values(np.arange(len(labels.values)))
        clicks = slots.where((labels.values == 1) & rankable(labels)[labels.rows])
        alone = Ragged(clicks.values, np.arange(len(clicks.values) + 1))
        lists = alone.extend(slots.where(labels.values == 0).take(clicks.rows))
        list_labels = lists.with_values(labels.values[lists.values])
        aucs = [ranking_metrics(list_labels, scores[lists.values])["auc"] for scores in (*seeds, baseline)]
        return Outcomes(cases, clicks.rows, cases.shown.values[clicks.values], np.stack(aucs[:-1]), aucs[-1])

    def figures(self, targets: Array | None = None) -> Figures | None:
        """Both sides' means and the model's gain, on the targets that are True. None if none is."""
        kept = np.ones(len(self.rows), bool) if targets is None else targets
        if not kept.any():
            return None
        rows, case, counts = np.unique(self.rows[kept], return_inverse=True, return_counts=True)
        seeds = np.stack([np.bincount(case, values[kept]) / counts for values in self.seeds])
        baseline = np.bincount(case, self.baseline[kept]) / counts
        users = self.cases.at.user[rows]
        model = seeds.mean(axis=0)
        gain = paired_difference(model - baseline, users, [seeds.mean(axis=1)])
        return {
            "cases": len(rows),
            "users": len(np.unique(users)),
            "model": float(model.mean()),
            "model_margin": paired_difference(model, users).margin,
            "baseline": float(baseline.mean()),
            "gain": gain.mean,
            "margin": gain.margin,
        }
