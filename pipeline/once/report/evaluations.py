"""The ways in which a run is evaluated, and the names under which reports show their figures."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

IMPRESSION_METRICS = {
    "auc": "AUC",
    "mrr": "MRR",
    "lrap": "LRAP",
    "ndcg@1": "nDCG@1",
    "ndcg@5": "nDCG@5",
    "ndcg@10": "nDCG@10",
}
TOP_K_METRICS = {
    "ndcg@10": "nDCG@10",
    "recall@10": "Recall@10",
    "ndcg@20": "nDCG@20",
    "recall@20": "Recall@20",
}
GROUPS = {
    "new_users": "New users",
    "warm_users": "Warm users",
    "seen_items": "Seen items",
    "unseen_items": "Unseen items",
    "untied": "Untied targets",
}
BASELINES = {
    "random": "Random",
    "popularity": "Popularity",
    "item_knn": "Item-kNN",
    "text_similarity": "Text similarity",
    "ease": "EASE",
    "transitions": "Transitions",
}
MODELS = {"sasrec": "SASRec", "fastformer": "Fastformer", "plmnr": "PLM-NR"} | {
    name: name.upper() for name in ("naml", "nrms", "miner", "lstur", "bst", "dcn", "pnn", "din")
}
Figures = Mapping[str, Any]  # by metric, with the number of cases


@dataclass(frozen=True)
class Judged:
    """Something that is judged by the first of several metrics."""

    metrics: Mapping[str, str]  # each key's label; the first is the one that models are chosen by

    @property
    def key(self) -> str:
        return next(iter(self.metrics))

    @property
    def label(self) -> str:
        return self.metrics[self.key]


@dataclass(frozen=True)
class Evaluation(Judged):
    """One way of evaluating a run, with its figures from metrics.json."""

    scope: str  # what a target was ranked against, such as "over the whole catalogue"
    unit: str  # the key that counts what was evaluated
    figures: Mapping[str, Any]

    @property
    def name(self) -> str:
        """The first metric's label with its scope."""
        return f"{self.label} {self.scope}".strip()

    @property
    def test(self) -> Figures:
        return self._complete(self.figures["test"])

    @property
    def validation(self) -> Figures:
        return self._complete(self.figures["validation"])

    @property
    def by_seed(self) -> list[float]:
        return list(self.figures[f"{self.key}_by_seed"].values())

    @property
    def groups(self) -> dict[str, Figures]:
        """The test figures of each group of users or items, by its key."""
        return {key: self._complete(self.figures[key]) for key in GROUPS if key in self.figures}

    @property
    def baselines(self) -> dict[str, Figures]:
        """The test figures of each baseline, by its key."""
        return {key: self._complete(figures) for key, figures in self.figures["baselines"].items()}

    @property
    def group_rows(self) -> list[tuple[str, Figures]]:
        return [(GROUPS[key], figures) for key, figures in self.groups.items()]

    @property
    def baseline_rows(self) -> list[tuple[str, Figures]]:
        """Each baseline's label and figures, the strongest first."""
        rows = [(BASELINES[key], figures) for key, figures in self.baselines.items()]
        return sorted(rows, key=lambda row: row[1][self.key] or 0, reverse=True)

    @property
    def largest(self) -> float:
        """The highest test figure of the first metric, or 1 if all are zero."""
        parts = [self.test, *self.groups.values(), *self.baselines.values()]
        return max(part[self.key] or 0 for part in parts) or 1

    @property
    def unbeaten(self) -> list[str]:
        """The keys of the baselines that the model does not beat."""
        return [key for key, beaten in self.figures["beats"].items() if not beaten]

    def _complete(self, figures: Figures | None) -> Figures:
        """A group with no case has None for each metric."""
        return figures or {**dict.fromkeys(self.metrics), self.unit: 0}


def is_log(summary: Mapping[str, Any]) -> bool:
    return "top_k" in summary["metrics"]


def model_name(summary: Mapping[str, Any]) -> str:
    name: str = summary["settings"]["model"]["name"]
    return MODELS.get(name, name)


def strongest_baseline(metrics: Mapping[str, Any]) -> str:
    """The key of the baseline that does best on the test split, by the metric that a run is judged by."""
    figures, key = (metrics["top_k"], "ndcg@10") if "top_k" in metrics else (metrics, "auc")
    return max(figures["baselines"], key=lambda name: figures["baselines"][name][key])


def percent(fraction: float | None) -> str:
    return "" if fraction is None else f"{100 * fraction:.2f}"


def signed(fraction: float) -> str:
    """A difference in points of percent, with its sign."""
    return f"{100 * fraction:+.2f}"


def is_sampled(summary: Mapping[str, Any]) -> bool:
    """Whether the top-k figures are of only some of the test cases, as for a model that is slow to rank."""
    metrics = summary["metrics"]
    return is_log(summary) and metrics["top_k"]["test"]["cases"] < metrics["test"]["impressions"]


def stopping_curve(summary: Mapping[str, Any]) -> tuple[str, dict[str, dict[str, float]]]:
    """The name of the validation metric that chose each seed's epoch, and its values by seed and epoch."""
    if not is_log(summary):
        return "AUC", summary["curves"]["validation_auc"]
    evaluation = main_evaluation(summary) if summary["matches"] else short_list_evaluation(summary)
    return f"nDCG@10 {evaluation.scope}", summary["curves"]["validation_ndcg"]


def main_evaluation(summary: Mapping[str, Any]) -> Evaluation:
    """What a run is judged by: top-k metrics for a log, and AUC for impressions."""
    if not is_log(summary):
        return short_list_evaluation(summary)
    figures = summary["metrics"]["top_k"]
    scope = "among the hidden items" if summary["split"] == "cold-items" else "over the whole catalogue"
    return Evaluation(TOP_K_METRICS, scope, "cases", figures)


def short_list_evaluation(summary: Mapping[str, Any]) -> Evaluation:
    """How a run orders short lists: the items that were shown, or for a log a target and drawn negatives."""
    scope = f"among {summary['settings']['dataset']['negatives']} drawn negatives" if is_log(summary) else ""
    return Evaluation(IMPRESSION_METRICS, scope, "impressions", summary["metrics"])
