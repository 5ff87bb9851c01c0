"""Measure a user's own model from its scores, on the same test cases and by the same rules as ours."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from once.arrays.ragged import Array, Ragged
from once.data.examples import Cases
from once.data.ingested import Ingested
from once.errors import OnceError
from once.evaluation.metrics import ranking_metrics
from once.evaluation.results import fingerprint
from once.experiments.metrics import cutoff, metric_labels, with_top_k
from once.experiments.score_files import read_scores

# Lists this much shorter than the catalogue cannot hold every one of so many targets, unless they were told.
SHORT_LISTS = 0.1
MANY_CASES = 30


@dataclass(frozen=True)
class OwnScores:
    """What a user's own model scored on the test cases."""

    name: str
    test_set: str  # as in a run's summary
    cases: pl.DataFrame  # each seed's metrics for each case; the seed is null for one fixed set of scores
    remarks: list[str]


def measure_scores(name: str, path: Path, data: Ingested, metrics: Sequence[str]) -> OwnScores:
    """A log's metrics whose cutoff lies beyond all of the file's lists are left out."""
    test = data.cases("test")
    seeds = read_scores(path, data, test)
    remarks = [] if seeds[0]["seed"].count() else ["its scores count as fixed"]
    if data.is_log:
        asked = list(metric_labels(metrics, log=True))
        tables = [_rank_targets(path, rows, data, test) for rows in seeds]
        ranks = pl.concat(tables)
        depth = np.inf if (ranks["listed"] == ranks["candidates"]).all() else ranks["listed"].to_numpy().max()
        if cutoff(asked[0]) > depth:
            raise OnceError(
                f"{path} lists at most {depth} items for a case, which is too few for {asked[0]}."
            )
        asked = [metric for metric in asked if cutoff(metric) <= depth]
        needed = max(map(cutoff, asked))
        if short := (ranks["listed"] < ranks["candidates"].clip(upper_bound=needed)).sum():
            remarks.append(f"{short:,} lists have under {needed} items")
        tables = [with_top_k(table, asked) for table in tables]
    else:
        tables = [_measure_impressions(path, rows, data, test) for rows in seeds]
    ids = {"case_id": pl.Series(test.ids), "user_id": pl.Series(data.user_ids.take(test.at.user))}
    cases = pl.concat(
        table.with_columns(seed=pl.lit(rows["seed"][0], pl.String), **ids)
        for table, rows in zip(tables, seeds, strict=True)
    )
    return OwnScores(name, fingerprint(data, test), cases.drop_nans(), remarks)


def _measure_impressions(path: Path, rows: pl.DataFrame, data: Ingested, test: Cases) -> pl.DataFrame:
    slots = pl.DataFrame({"case": test.shown.rows, "item": test.shown.values}).cast(pl.Int64)
    slots = slots.join(rows, on=["case", "item"], how="left", maintain_order="left")
    if (missing := slots.filter(pl.col("score").is_null())).height:
        raise OnceError(
            f"{path} has no score for {missing.height:,} of the candidates, such as item "
            f"{data.items['item_id'][missing['item'][0]]} in case {test.ids[missing['case'][0]]}."
        )
    return pl.DataFrame(ranking_metrics(test.labels, slots["score"].to_numpy()))


def _rank_targets(path: Path, rows: pl.DataFrame, data: Ingested, test: Cases) -> pl.DataFrame:
    """Each target's `above` and `last` among its `candidates`. Those that are not `listed` tie for last."""
    hidden = data.catalogue("test")
    in_catalogue = (
        np.isin(np.arange(len(data.items)), hidden) if hidden is not None else np.ones(len(data.items), bool)
    )
    excluded = test.builder.excluded(test.at).unique()
    excluded = excluded.where(in_catalogue[excluded.values] & ~excluded.isin(test.targets))
    candidates = in_catalogue.sum() - excluded.lengths

    rows = rows.sort("case")
    lists = Ragged.by_row(rows["case"].to_numpy(), rows["item"].to_numpy(), len(test))
    allowed = in_catalogue[lists.values] & ~lists.isin(excluded)
    lists = lists.where(allowed)
    scores = rows["score"].to_numpy()[allowed]
    is_target = lists.isin(test.targets)
    found = lists.with_values(is_target).sums() > 0
    if found.all() and len(test) >= MANY_CASES and (lists.lengths < SHORT_LISTS * candidates).all():
        raise OnceError(
            f"{path} lists every test target, among only {lists.lengths.max()} items at most. It seems to "
            "score each target with drawn negatives. Give each case's best items of the whole catalogue."
        )
    own = np.full(len(test), -np.inf)
    own[lists.rows[is_target]] = scores[is_target]

    def count(slots: Array) -> Array:
        return np.bincount(lists.rows[slots], minlength=len(test))

    above = count(scores > own[lists.rows])
    last = np.where(found, count(scores >= own[lists.rows]), candidates)
    return pl.DataFrame({"above": above, "last": last, "listed": lists.lengths, "candidates": candidates})
