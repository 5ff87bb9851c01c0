"""Compare a grid's cells: each with its baseline on test data, and all with each other on validation data."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from once.experiments.grids import Grid
from once.experiments.runner import Result
from once.evaluation.intervals import Difference, Estimate
from once.experiments.statistics import holm, over_seeds, paired
from once.report.evaluations import Evaluation, is_log, main_evaluation


@dataclass(frozen=True)
class Comparison:
    """One cell's test figures, and how it stands among the cells of its group."""

    result: Result
    evaluation: Evaluation
    estimates: dict[str, Estimate]  # by metric
    difference: Difference | None  # from its baseline, in the evaluation's first metric
    remark: str  # why there is no difference, or no p-value
    best: bool = False  # on validation data

    @property
    def labels(self) -> list[str]:
        return list(self.result.cell.labels.values())

    @property
    def validation(self) -> float:
        return self.evaluation.validation[self.evaluation.key]

    @property
    def test(self) -> Estimate:
        return self.estimates[self.evaluation.key]


def compare(grid: Grid, results: Sequence[Result]) -> list[Comparison]:
    """A comparison for each result, by top-k nDCG@10 on a log and by AUC on impressions."""
    first = {grid.group(cell): cell.label for cell in reversed(grid.cells)}
    by_label = {result.cell.label: result for result in results}
    rows = [_against(result, by_label.get(first[grid.group(result.cell)])) for result in results]
    return _mark_best(grid, _correct_p_values(rows))


def _against(result: Result, baseline: Result | None) -> Comparison:
    evaluation = main_evaluation(result.summary)
    difference = None
    if baseline is None:
        remark = "its baseline failed"
    elif baseline is result:
        remark = "baseline"
    elif baseline.summary["test_set"] != result.summary["test_set"]:
        remark = "another test set"
    elif difference := _difference(result, baseline, evaluation.key):
        remark = "one seed" if difference.p is None else ""
    else:
        remark = "one user"
    estimates = {metric: over_seeds(result.cases, metric) for metric in evaluation.metrics}
    return Comparison(result, evaluation, estimates, difference, remark)


def _difference(result: Result, baseline: Result, metric: str) -> Difference | None:
    tables = [result.cases, baseline.cases]
    ours, theirs = _shared_cases(tables) if is_log(result.summary) else tables
    return paired(ours, theirs, metric)


def _correct_p_values(rows: Sequence[Comparison]) -> list[Comparison]:
    tested = {
        n: row.difference.p for n, row in enumerate(rows) if row.difference and row.difference.p is not None
    }
    corrected = dict(zip(tested, holm(list(tested.values())), strict=True))
    return [
        replace(row, difference=replace(row.difference, p=corrected.get(n))) if row.difference else row
        for n, row in enumerate(rows)
    ]


def _mark_best(grid: Grid, rows: Sequence[Comparison]) -> list[Comparison]:
    """Mark the best of each group, among cells whose held-out data is the same. The first wins a tie."""
    rivals = defaultdict(list)
    for row in rows:
        summary = row.result.summary
        held_out = summary["test_set"], summary["metrics"]["validation"]["impressions"]
        rivals[grid.group(row.result.cell), held_out].append(row)
    best = {_best(some).result.cell.label for some in rivals.values() if len(some) > 1}
    return [replace(row, best=row.result.cell.label in best) for row in rows]


def _best(rivals: Sequence[Comparison]) -> Comparison:
    tables = [row.result.validation_cases for row in rivals if row.result.validation_cases is not None]
    if not tables:
        return max(rivals, key=lambda row: row.validation)
    figures = [over_seeds(table, rivals[0].evaluation.key).mean for table in _shared_cases(tables)]
    return rivals[figures.index(max(figures))]


def _shared_cases(tables: Sequence[pl.DataFrame]) -> list[pl.DataFrame]:
    """Each table's rows for the cases of a log that all of them hold. Some models rank only a sample."""
    shared = set.intersection(*(set(table["case_id"]) for table in tables))
    return [table.filter(pl.col("case_id").is_in(list(shared))) for table in tables]
