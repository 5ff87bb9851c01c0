"""Compare a grid's cells: each with its baseline on test data, and all with each other on validation data."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import polars as pl

from once.evaluation.intervals import Difference, Estimate
from once.experiments.grids import Grid
from once.experiments.metrics import metric_labels, with_top_k
from once.experiments.own_scores import OwnScores
from once.experiments.runner import Result
from once.experiments.statistics import holm, over_seeds, paired
from once.report.evaluations import Evaluation, Judged, is_log, main_evaluation


@dataclass(frozen=True)
class Standing(Judged):
    """One model's test figures, and their differences from those of another."""

    estimates: dict[str, Estimate]  # by metric
    differences: dict[str, Difference]  # by metric; empty if the two were not compared
    remark: str  # why there is no difference, or no p-value

    @property
    def test(self) -> Estimate:
        return self.estimates[self.key]

    @property
    def difference(self) -> Difference | None:
        return self.differences.get(self.key)


@dataclass(frozen=True)
class Comparison(Standing):
    """How one cell stands against its baseline, and among the cells of its group."""

    result: Result
    best: bool = False  # on validation data

    @property
    def labels(self) -> list[str]:
        return list(self.result.cell.labels.values())

    @property
    def evaluation(self) -> Evaluation:
        return main_evaluation(self.result.summary)

    @property
    def validation(self) -> float:
        cases = self.result.validation_cases
        return self.evaluation.validation[self.key] if cases is None else over_seeds(cases, self.key).mean


@dataclass(frozen=True)
class OwnComparison(Standing):
    """How a user's own model stands against the cell that is best on validation data."""

    name: str
    against: Comparison


Row = TypeVar("Row", bound=Standing)


def compare(grid: Grid, results: Sequence[Result], metrics: Sequence[str] = ()) -> list[Comparison]:
    """A comparison for each result, in these metrics or else in the usual ones for its data."""
    first = {grid.group(cell): cell.label for cell in reversed(grid.cells)}
    by_label = {result.cell.label: _with_metrics(result, metrics) for result in results}
    rows = [
        _against(result, by_label.get(first[grid.group(result.cell)]), metrics)
        for result in by_label.values()
    ]
    return _mark_best(grid, _correct_p_values(rows))


def compare_own(rows: Sequence[Comparison], models: Sequence[OwnScores]) -> list[OwnComparison]:
    """A comparison for each of the user's models whose test cases some cell has."""
    compared = []
    for model in models:
        if rivals := [row for row in rows if row.result.summary["test_set"] == model.test_set]:
            best = _best([row for row in rivals if _held_out(row) == _held_out(rivals[0])])
            metrics = [metric for metric in best.metrics if metric in model.cases.columns]
            estimates = {metric: over_seeds(model.cases, metric) for metric in metrics}
            differences = _differences(model.cases, best.result, metrics)
            remark = "; ".join(filter(None, [_why_untested(differences), *model.remarks]))
            compared.append(OwnComparison(best.metrics, estimates, differences, remark, model.name, best))
    return _correct_p_values(compared)


def _with_metrics(result: Result, metrics: Sequence[str]) -> Result:
    if result.validation_cases is None:
        return result
    metrics = list(metric_labels(metrics, log=True))
    test, validation = (with_top_k(ranks, metrics) for ranks in (result.cases, result.validation_cases))
    return replace(result, cases=test, validation_cases=validation)


def _against(result: Result, baseline: Result | None, asked: Sequence[str]) -> Comparison:
    metrics = metric_labels(asked, log=is_log(result.summary))
    differences = {}
    if baseline is None:
        remark = "its baseline failed"
    elif baseline is result:
        remark = "baseline"
    elif baseline.summary["test_set"] != result.summary["test_set"]:
        remark = "another test set"
    else:
        differences = _differences(result.cases, baseline, list(metrics))
        remark = _why_untested(differences)
    estimates = {metric: over_seeds(result.cases, metric) for metric in metrics}
    return Comparison(metrics, estimates, differences, remark, result)


def _differences(cases: pl.DataFrame, baseline: Result, metrics: Sequence[str]) -> dict[str, Difference]:
    tables = [cases, baseline.cases]
    ours, theirs = _shared_cases(tables) if is_log(baseline.summary) else tables
    return {metric: difference for metric in metrics if (difference := paired(ours, theirs, metric))}


def _why_untested(differences: dict[str, Difference]) -> str:
    if not differences:
        return "one user"
    return "one seed" if any(difference.p is None for difference in differences.values()) else ""


def _correct_p_values(rows: Sequence[Row]) -> list[Row]:
    """Each metric's p-values are corrected together."""
    tested: dict[str, dict[int, float]] = defaultdict(dict)
    for n, row in enumerate(rows):
        for metric, difference in row.differences.items():
            if difference.p is not None:
                tested[metric][n] = difference.p
    corrected = [dict(row.differences) for row in rows]
    for metric, by_row in tested.items():
        for n, p in zip(by_row, holm(list(by_row.values())), strict=True):
            corrected[n][metric] = replace(corrected[n][metric], p=p)
    return [replace(row, differences=each) for row, each in zip(rows, corrected, strict=True)]


def _mark_best(grid: Grid, rows: Sequence[Comparison]) -> list[Comparison]:
    """Mark the best of each group, among cells whose held-out data is the same. The first wins a tie."""
    rivals = defaultdict(list)
    for row in rows:
        rivals[grid.group(row.result.cell), _held_out(row)].append(row)
    best = {_best(some).result.cell.label for some in rivals.values() if len(some) > 1}
    return [replace(row, best=row.result.cell.label in best) for row in rows]


def _held_out(row: Comparison) -> tuple[str, int]:
    summary = row.result.summary
    return summary["test_set"], summary["metrics"]["validation"]["impressions"]


def _best(rivals: Sequence[Comparison]) -> Comparison:
    tables = [row.result.validation_cases for row in rivals if row.result.validation_cases is not None]
    if not tables:
        return max(rivals, key=lambda row: row.validation)
    figures = [over_seeds(table, rivals[0].key).mean for table in _shared_cases(tables)]
    return rivals[figures.index(max(figures))]


def _shared_cases(tables: Sequence[pl.DataFrame]) -> list[pl.DataFrame]:
    """Each table's rows for the cases of a log that all of them hold. Some models rank only a sample."""
    shared = set.intersection(*(set(table["case_id"]) for table in tables))
    return [table.filter(pl.col("case_id").is_in(list(shared))) for table in tables]
