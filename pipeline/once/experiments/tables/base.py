"""A table, and the columns that several tables share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from once.evaluation.intervals import Difference, Estimate
from once.experiments.comparison import Comparison, Standing
from once.report.evaluations import percent

Rows = Sequence[Comparison]


@dataclass(frozen=True)
class Table:
    """A titled table of text, with a note that explains it."""

    title: str
    header: list[str]
    rows: list[list[str]]
    note: str
    rules: Sequence[int] = ()  # the rows that start a new block


def describe_data(summary: Mapping[str, Any]) -> str:
    reader = summary["settings"]["dataset"]["reader"]
    name = "the synthetic sample, whose scores prove nothing" if reader == "sample" else reader
    return f"{name} ({summary['statistics']['items']:,} items, {summary['metrics']['protocol']} protocol)"


def figure_columns(rows: Sequence[Standing]) -> tuple[list[str], list[list[str]]]:
    """The header and the rows of the test figures. There is a column for p only if some row has one."""
    first = rows[0]
    columns = {
        f"Test {first.label}": [_with_margin(row.test) for row in rows],
        f"Δ {first.label}": [_with_margin(row.difference, "+") if row.difference else "" for row in rows],
    }
    if has_p_values(rows):
        columns["p"] = [_p_value(row.difference) for row in rows]
    for metric, label in list(first.metrics.items())[1:]:
        columns[label] = [
            percent(row.estimates[metric].mean) if metric in row.estimates else "" for row in rows
        ]
    return list(columns), [list(cells) for cells in zip(*columns.values(), strict=True)]


def has_p_values(rows: Sequence[Standing]) -> bool:
    return any(_p_value(row.difference) for row in rows)


def _p_value(difference: Difference | None) -> str:
    if difference is None or difference.p is None:
        return ""
    return "<0.001" if difference.p < 1e-3 else f"{difference.p:.3f}"


def _with_margin(estimate: Estimate, sign: str = "") -> str:
    mean = f"{100 * estimate.mean:{sign}.2f}"
    return mean if estimate.margin is None else f"{mean} ± {percent(estimate.margin)}"
