"""A grid's results as records of fractions. As in metrics.json, a log's top-k figures are under `top_k.`."""

from collections.abc import Sequence

from once.experiments.comparison import Comparison, OwnComparison, Standing
from once.experiments.grids import Grid
from once.experiments.published import published
from once.experiments.statistics import over_seeds
from once.report.evaluations import is_log, short_list_evaluation

Record = dict[str, str | float | None]


def records(grid: Grid, rows: Sequence[Comparison], own: Sequence[OwnComparison]) -> list[Record]:
    """A record for each cell, and then for each of the user's own models."""
    return [*(_record(grid, row) for row in rows), *map(_own_record, own)]


def _record(grid: Grid, row: Comparison) -> Record:
    result = row.result
    short_list = short_list_evaluation(result.summary)
    record: Record = {**result.cell.labels, "experiment": result.experiment}
    record["seed_count"] = len(short_list.by_seed)
    parts = [("", short_list, result.impressions)]
    if is_log(result.summary):
        parts.insert(0, ("top_k.", row.evaluation, result.cases))
        record["drawn_negatives"] = result.summary["settings"]["dataset"]["negatives"]
    for prefix, evaluation, cases in parts:
        key = evaluation.key
        figures = {
            evaluation.unit: evaluation.test[evaluation.unit],
            f"validation_{key}": evaluation.validation[key],
        }
        for metric in evaluation.metrics:
            estimate = over_seeds(cases, metric)
            figures |= {metric: estimate.mean, f"{metric}_margin": estimate.margin}
        figures |= {
            f"{name}_{key}": part[key] for name, part in (evaluation.groups | evaluation.baselines).items()
        }
        record |= {prefix + name: value for name, value in figures.items()}
    record[f"{parts[0][0]}validation_{row.key}"] = row.validation
    record |= _standing(row, parts[0][0])
    paper = published(grid, result).get("all", {})
    return record | {
        "best": int(row.best),
        "usd": result.usd,
        "paper_auc": paper.get("auc"),
    }


def _own_record(row: OwnComparison) -> Record:
    names: Record = {"own_model": row.name, "against": row.against.result.experiment}
    return names | _standing(row, "top_k." if is_log(row.against.result.summary) else "")


def _standing(row: Standing, prefix: str) -> Record:
    record: Record = {}
    for metric, estimate in row.estimates.items():
        record |= {prefix + metric: estimate.mean, f"{prefix}{metric}_margin": estimate.margin}
    record["compared_by"] = prefix + row.key
    record |= {f"difference_{name}": getattr(row.difference, name, None) for name in ("mean", "margin", "p")}
    return record | {"remark": row.remark}
