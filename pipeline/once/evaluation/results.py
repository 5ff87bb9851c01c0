"""From scores to the figures of metrics.json, and the tables behind them."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from once.arrays.ragged import Array, Ragged
from once.evaluation.metrics import ranking_metrics
from once.storage.hashing import digest
from once.training.impressions import Impressions

Figures = dict[str, float | int | None]
Measured = Mapping[str, Array]  # one run's metrics for each impression


def average(runs: Sequence[Measured], group: Array | bool = True) -> Figures:
    """Each metric's mean over the runs and over a group of impressions."""
    ranked = ~np.isnan(runs[0]["auc"])
    used = group & ranked
    means: Figures = {
        name: float(np.mean([run[name][used].mean() for run in runs])) if used.any() else None
        for name in runs[0]
    }
    return means | {"impressions": int(used.sum()), "one_class": int((group & ~ranked).sum())}


def for_some_clicks(labels: Ragged, runs: Sequence[Array], counted: Array) -> Figures:
    """The figures if the only clicks were those of the slots where `counted` is True."""
    clicked = labels.values == 1
    having = labels.with_values(clicked & counted).sums() > 0
    kept = (counted | ~clicked) & having[labels.rows]
    return average([ranking_metrics(labels.where(kept), scores[kept]) for scores in runs], having)


def predictions(
    test: Impressions, item_ids: pa.ChunkedArray, scores: Mapping[int, Array]
) -> Iterator[pa.Table]:
    """A table for each seed."""
    columns = {
        "impression_id": test.ids.take(test.candidates.rows),
        "item_id": item_ids.take(test.candidates.values),
        "label": test.labels.values,
    }
    for seed, values in scores.items():
        yield pa.table({"seed": np.full(len(values), seed), **columns, "score": values})


def by_impression(test: Impressions, user_ids: pa.ChunkedArray, runs: Mapping[int, Measured]) -> pa.Table:
    """Each seed's metrics for each impression that has them."""
    columns = {"impression_id": test.ids, "user_id": user_ids.take(test.user), "new": test.new}
    return pa.concat_tables(
        pa.table({"seed": np.full(len(test), seed), **columns, **run}).filter(~np.isnan(run["auc"]))
        for seed, run in runs.items()
    )


def fingerprint(test: Impressions, item_ids: pa.ChunkedArray, user_ids: pa.ChunkedArray) -> str:
    """Equal for runs that put the same candidates, with the same labels, before the same users."""
    names = digest(test.ids.to_pylist(), user_ids.take(test.user).to_pylist(), item_ids.to_pylist())
    arrays = (test.candidates.offsets, test.candidates.values, test.labels.values)
    return digest(names, [hashlib.sha256(array.astype("<i8").tobytes()).hexdigest() for array in arrays])
