"""From scores to the figures of metrics.json and the table of predictions."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from once.evaluation.metrics import rankable, ranking_metrics
from once.ragged import Array
from once.training.impressions import Impressions

Figures = dict[str, float | int | None]


def summarize(impressions: Impressions, runs: Sequence[Array]) -> dict[str, Figures]:
    """For all, new and warm users: each metric's mean over impressions and runs."""
    each = [ranking_metrics(impressions.labels, scores) for scores in runs]
    metrics = {name: np.mean([run[name] for run in each], axis=0) for name in each[0]}
    ranked = rankable(impressions.labels)

    def figures(group: Array) -> Figures:
        used = group & ranked
        means: Figures = {
            name: float(values[used].mean()) if used.any() else None for name, values in metrics.items()
        }
        return means | {"impressions": int(used.sum()), "one_class": int((group & ~ranked).sum())}

    return {
        "all": figures(np.ones_like(ranked)),
        "new": figures(impressions.new),
        "warm": figures(~impressions.new),
    }


def predictions(test: Impressions, item_ids: pa.ChunkedArray, scores: Mapping[int, Array]) -> pa.Table:
    columns = {
        "impression_id": test.ids.take(test.candidates.rows),
        "item_id": item_ids.take(test.candidates.values),
        "label": test.labels.values,
    }
    return pa.concat_tables(
        pa.table({"seed": np.full(len(values), seed), **columns, "score": values})
        for seed, values in scores.items()
    )
