"""From scores and ranks to the figures of metrics.json, and the tables behind them."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from once.arrays.ragged import Array, Ragged
from once.data.examples import Cases
from once.data.ingested import Ingested
from once.evaluation.metrics import ranking_metrics
from once.evaluation.scoring import Measured
from once.evaluation.top_k import Ranks
from once.storage.hashing import digest

Figures = dict[str, float | int | None]
ByCase = Mapping[str, Array]  # one run's metrics for each case
BySeed = Mapping[int, Measured]


def shown_figures(
    data: Ingested, test: Cases, runs: BySeed, by_seed: Mapping[int, ByCase], baselines: Mapping[str, Array]
) -> dict[str, Any]:
    """The figures among the items that were shown, or on a log among the drawn negatives.

    `by_seed` holds the `ranking_metrics` of each of the runs.
    """
    scores = [run.shown_scores for run in runs.values()]
    metrics = list(by_seed.values())
    seen = np.isin(test.shown.values, data.chosen_in_training.values)
    figures: dict[str, Any] = {
        "test": average(metrics),
        "auc_by_seed": {seed: average([run])["auc"] for seed, run in by_seed.items()},
        "new_users": average(metrics, test.new),
        "warm_users": average(metrics, ~test.new),
        "seen_items": for_some_clicks(test.labels, scores, seen),
        "unseen_items": for_some_clicks(test.labels, scores, ~seen),
        "baselines": {
            name: average([ranking_metrics(test.labels, values)]) for name, values in baselines.items()
        },
    }
    return figures | {"beats": _beats(figures, "auc")}


def top_k_figures(
    data: Ingested, test: Cases, runs: BySeed, validation: BySeed, baselines: Mapping[str, Ranks]
) -> dict[str, Any]:
    """The figures against the whole catalogue. The baselines' are over the same cases as the model's."""
    ranked = next(iter(runs.values())).ranked
    cases = test.take(ranked)
    ranks = [run.ranks for run in runs.values()]
    figures: dict[str, Any] = {
        "test": _top_k(ranks),
        "validation": _top_k([run.ranks for run in validation.values()]),
        "ndcg@10_by_seed": {seed: _top_k([run.ranks])["ndcg@10"] for seed, run in runs.items()},
        "new_users": _top_k(ranks, cases.new),
        "unseen_items": _top_k(ranks, ~np.isin(cases.targets.values, data.chosen_in_training.values)),
        "untied": _top_k(ranks, ~cases.tied),
        "tied_cases": int(cases.tied.sum()),
        "baselines": {name: _top_k([theirs.take(ranked)]) for name, theirs in baselines.items()},
    }
    return figures | {"beats": _beats(figures, "ndcg@10")}


def judging_figures(metrics: Mapping[str, Any]) -> tuple[Mapping[str, Any], str]:
    """The part of metrics.json that judges a model, and its main metric: top-k for a log, else AUC."""
    return (metrics["top_k"], "ndcg@10") if "top_k" in metrics else (metrics, "auc")


def comparison(metrics: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The test's main metric for the model and each baseline, as the rows of a bar chart."""
    figures, metric = judging_figures(metrics)
    recommenders = {"model": figures["test"], **figures["baselines"]}
    return [
        {"recommender": name, "metric": metric, "value": own[metric]} for name, own in recommenders.items()
    ]


def headline(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """The few figures that fit on one line of `dvc metrics show`, under the keys that metrics.json has."""
    figures, metric = judging_figures(metrics)
    names = ("ndcg@10", "recall@10") if "top_k" in metrics else ("auc", "mrr", "ndcg@5", "ndcg@10")
    short = {
        "test": {name: figures["test"][name] for name in names},
        "validation": {metric: figures["validation"][metric]},
        "best_baseline": {metric: max(own[metric] for own in figures["baselines"].values())},
    }
    return {"top_k": short} if "top_k" in metrics else short


def average(runs: Sequence[ByCase], group: Array | bool = True) -> Figures:
    """Each metric's mean over the runs and over a group of impressions."""
    ranked = ~np.isnan(runs[0]["auc"])
    used = group & ranked
    return _means(runs, used) | {"impressions": int(used.sum()), "one_class": int((group & ~ranked).sum())}


def for_some_clicks(labels: Ragged, runs: Sequence[Array], counted: Array) -> Figures:
    """The figures if the only clicks were those of the slots where `counted` is True."""
    clicked = labels.values == 1
    having = labels.with_values(clicked & counted).sums() > 0
    kept = (counted | ~clicked) & having[labels.rows]
    return average([ranking_metrics(labels.where(kept), scores[kept]) for scores in runs], having)


def predictions_table(data: Ingested, test: Cases, runs: BySeed) -> pa.Table:
    """Each seed's score for each item that was shown."""
    columns = {
        "impression_id": test.ids.take(test.shown.rows),
        "item_id": data.items["item_id"].take(test.shown.values),
        "label": test.labels.values,
    }
    return pa.concat_tables(
        pa.table({"seed": np.full(len(run.shown_scores), seed), **columns, "score": run.shown_scores})
        for seed, run in runs.items()
    )


def impressions_table(data: Ingested, test: Cases, by_seed: Mapping[int, ByCase]) -> pa.Table:
    """Each seed's metrics for each impression that has them."""
    columns = {"impression_id": test.ids, "user_id": data.user_ids.take(test.at.user), "new": test.new}
    return pa.concat_tables(
        pa.table({"seed": np.full(len(test), seed), **columns, **run}).filter(~np.isnan(run["auc"]))
        for seed, run in by_seed.items()
    )


def ranks_table(data: Ingested, split: str, cases: Cases, runs: BySeed) -> pa.Table:
    """Each seed's rank for each target. Items that tie share their mean rank."""
    cases = cases.take(next(iter(runs.values())).ranked)
    columns = {
        "split": np.full(len(cases), split),
        "case_id": cases.ids,
        "user_id": data.user_ids.take(cases.at.user),
        "item_id": data.items["item_id"].take(cases.targets.values),
        "new": cases.new,
    }
    return pa.concat_tables(
        pa.table(
            {"seed": np.full(len(cases), seed), **columns, "rank": run.ranks.mean}
            | {"above": run.ranks.above, "last": run.ranks.last, **run.ranks.metrics()}
        )
        for seed, run in runs.items()
    )


def fingerprint(data: Ingested, test: Cases) -> str:
    """Equal for runs that put the same candidates, with the same labels, before the same users."""
    columns = (test.ids, data.user_ids.take(test.at.user), data.items["item_id"])
    arrays = (test.shown.offsets, test.shown.values, test.labels.values)
    hashes = [hashlib.sha256(array.astype("<i8").tobytes()).hexdigest() for array in arrays]
    return digest(digest(*(column.to_pylist() for column in columns)), hashes)


def _top_k(runs: Sequence[Ranks], group: Array | None = None) -> Figures:
    used = np.ones(len(runs[0].above), bool) if group is None else group
    return _means([run.metrics() for run in runs], used) | {"cases": int(used.sum())}


def _means(runs: Sequence[ByCase], used: Array) -> Figures:
    return {
        name: float(np.mean([run[name][used].mean() for run in runs])) if used.any() else None
        for name in runs[0]
    }


def _beats(figures: Mapping[str, Any], metric: str) -> dict[str, bool]:
    return {name: figures["test"][metric] > other[metric] for name, other in figures["baselines"].items()}
