"""The metrics that a grid can be tabulated by. A log's are worked out from its ranks, at any cutoff."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from once.arrays.ragged import Array
from once.errors import OnceError
from once.evaluation.top_k import Ranks
from once.report.evaluations import IMPRESSION_METRICS, TOP_K_METRICS

# Each one's label, and what the one target earns at each of the ranks from 1 to the cutoff.
TOP_K: dict[str, tuple[str, Callable[[Array], Array]]] = {
    "ndcg": ("nDCG", lambda ranks: 1 / np.log2(1 + ranks)),
    "recall": ("Recall", np.ones_like),
    "hr": ("HR", np.ones_like),
    "mrr": ("MRR", lambda ranks: 1 / ranks),
    "precision": ("Precision", lambda ranks: np.ones_like(ranks) / len(ranks)),
}
TOP_K_NAME = re.compile(rf"({'|'.join(TOP_K)})@[1-9][0-9]{{0,3}}")


def metric_labels(asked: Sequence[str], *, log: bool) -> dict[str, str]:
    """The label of each metric that was asked for, or else of the usual ones for that kind of data."""
    if not asked:
        return TOP_K_METRICS if log else IMPRESSION_METRICS
    for name in asked:
        if log and not TOP_K_NAME.fullmatch(name):
            known = ", ".join(f"{kind}@K" for kind in TOP_K)
            raise OnceError(f"--metric {name} is not one of a log's: {known}.")
        if not log and name not in IMPRESSION_METRICS:
            raise OnceError(f"--metric {name} is not one for impressions: {', '.join(IMPRESSION_METRICS)}.")
    return {
        name: f"{TOP_K[_kind(name)][0]}@{cutoff(name)}" if log else IMPRESSION_METRICS[name] for name in asked
    }


def cutoff(metric: str) -> int:
    return int(metric.partition("@")[2])


def with_top_k(ranks: pl.DataFrame, metrics: Sequence[str]) -> pl.DataFrame:
    """A table with the `above` and `last` of `Ranks`, and a column for each of these metrics."""
    ranked = Ranks(ranks["above"].to_numpy(), ranks["last"].to_numpy())
    return ranks.with_columns(
        pl.Series(name, ranked.earned(TOP_K[_kind(name)][1](np.arange(1, cutoff(name) + 1))))
        for name in metrics
        if name not in ranks.columns
    )


def _kind(metric: str) -> str:
    return metric.partition("@")[0]
